"""Faces in the chart under any lamp, each with the same face lit from the front.

The colouring is real people's, mixed and disguised. The shading is that of invented heads.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.face import chart as charts
from streamrect.face import rotation
from streamrect.face.chart import GRID, Chart, ramp
from streamrect.face.relight import lit_level
from streamrect.face.relighter import WINDOW, evidence
from streamrect.face.tone import GAMMA, LUMA
from streamrect.face.unwarp import visibility
from streamrect.training.calibrate import PARTED
from streamrect.training.ict import EYEBALLS, SKIN, IctHead
from streamrect.training.raster import exposed, rasterize, vertex_normals
from streamrect.training.reflectance import directions_around, lit
from streamrect.training.trials import random_expression

_LAMPS, _LAMPS_PER_FACE = 40, 4
_FRONT = np.array([0, 0, 1], np.float32)
_FLIP = np.array([-1, 1, 1], np.float32)


@dataclass(frozen=True, eq=False)
class Relief:
    """One invented head, in the window."""

    normals: Floats
    lamps: Floats
    free: Floats
    """For each lamp, 0 in its cast shadows."""


def invent_relief(ict: IctHead, rng: np.random.Generator) -> Relief:
    expression = random_expression(rng) if rng.random() < 0.4 else {}
    vertices = ict.shape(1.25 * rng.normal(size=len(ict.identity)), expression)
    vertices = (vertices * (1, 1, rng.uniform(0.85, 1.3))).astype(np.float32)
    tris = ict.tris_within(SKIN, *EYEBALLS)
    normals = vertex_normals(vertices, tris)
    lamps = directions_around((0, 0.05, 0.3), rng, _LAMPS)
    lamps[:, 2] = np.where(lamps[:, 2] < -0.3, -lamps[:, 2], lamps[:, 2])
    free = np.column_stack([exposed(vertices, normals, tris, lamp) for lamp in lamps])
    parted = ict.shape(np.zeros(0), PARTED)
    # Landmarks place a real face's relief only roughly.
    parted = parted + 0.5 * (vertices - ict.shape(np.zeros(0), expression)) * (1, 0.5, 0)
    points = 2 * np.column_stack([charts.to_grid(parted), parted[:, 2]])
    front = tris[(ict.mean[tris, 2] > 2.5).all(axis=1)]
    planes, depth = rasterize(points, front, np.hstack([normals, free]), (2 * GRID, 2 * GRID))
    planes[np.isinf(depth), 2:] = 1
    planes = planes.reshape(GRID, 2, GRID, 2, -1).mean(axis=(1, 3))[WINDOW]
    return Relief(planes[..., :3].copy(), lamps, planes[..., 3:].transpose(2, 0, 1).copy())


class Simulator:
    def __init__(
        self,
        chart: Chart,
        fronts: Sequence[Floats],
        reliefs: Sequence[Relief],
        rng: np.random.Generator,
    ) -> None:
        self._chart, self._reliefs, self._rng = chart, reliefs, rng
        logs = np.log([np.maximum(charts.from_texture(f) @ LUMA, 0)[WINDOW] + 3e-3 for f in fronts])
        self._skin = chart.skin[WINDOW] > 0.5
        logs -= np.median(logs[:, self._skin], axis=1)[:, None, None]
        self._logs, self._mean_log = logs.astype(np.float32), logs.mean(axis=0, dtype=np.float32)
        self._studio = charts.spread(self._mean_log, chart.skin[WINDOW].copy(), 4)
        self._x_cm, self._y_cm = chart.mean[WINDOW].transpose(2, 0, 1)[:2]
        rows, columns = self._x_cm.shape
        self._cells = np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))).astype("f") + 0.5
        self._views = [self._random_view() for _ in range(300)]
        self._grain = rng.standard_normal((64, rows, columns), np.float32)

    def examples(self) -> list[dict[str, Floats]]:
        """One face under a few lamps."""
        rng = self._rng
        relief = self._reliefs[int(rng.integers(len(self._reliefs)))]
        view, seen = self._views[int(rng.integers(len(self._views)))]
        log = self._colouring()
        normals = self._roughened(relief.normals, log)
        chances = np.exp(np.minimum(relief.lamps @ view, 0.7) * (1 + 4 * abs(view[0])))
        used = rng.choice(_LAMPS, _LAMPS_PER_FACE, p=chances / chances.sum())
        lamps, free, albedo = relief.lamps[used], relief.free[used], 0.35 * np.exp(log)

        def under(lamps: Floats, free: Floats, view: Floats, seed: int) -> tuple[Floats, Floats]:
            """One seed is one skin in one room."""
            return lit(
                normals, free, lamps, view, albedo, np.random.default_rng(seed), (1, 0.2, 3.5)
            )

        seed = int(rng.integers(2**32))
        had, strengths = under(lamps, free, view, seed)
        wanted, _ = under(np.tile(_FRONT, (len(used), 1)), np.ones_like(free), _FRONT, seed)
        # The fit that places a real face in the chart is a little off.
        at = self._cells + np.dstack([self._noise(5), self._noise(5)]) * rng.uniform(0.1, 0.6)
        at += rng.normal(0, 0.5, 2).astype(np.float32)
        moved = np.array([charts.sample(np.dstack(list(each)), at) for each in (had, wanted)])
        pairs = np.maximum(moved, 1e-6).transpose(0, 3, 1, 2)
        return [
            self._example(pairs[:, i], seen, lamps[i], float(strengths[i]), view)
            for i in range(len(used))
        ]

    def _random_view(self) -> tuple[Floats, Floats]:
        """Its direction, and what it shows of the window."""
        rng = self._rng
        yaw_deg = rng.normal(0, 6) if rng.random() < 0.65 else rng.uniform(-90, 90)
        view = rotation.direction(yaw_deg, rng.normal(0, 8)).astype(np.float32)
        seen = visibility(self._chart.mean[..., 2].copy(), view)[0][WINDOW]
        if rng.random() < 0.5:  # The frame cuts the face.
            left, right, top, bottom = rng.uniform((5.5, 5.5, 6, 6), (8.5, 8.5, 11, 9))
            x, y = self._x_cm, self._y_cm
            inside_cm = np.min([x + left, right - x, top - y, y + bottom], axis=0)
            seen = seen * ramp(inside_cm, 0, 0.5)
        return view, seen.astype(np.float32)

    def _noise(self, cells: int) -> Floats:
        coarse = self._rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, self._x_cm.shape[::-1], interpolation=cv2.INTER_CUBIC)

    def _colouring(self) -> Floats:
        """Log albedo: two people's, with more or less of their studio's light, and of hair."""
        rng, x, y = self._rng, self._x_cm, self._y_cm
        first, second = self._logs[rng.integers(len(self._logs), size=2)] - self._mean_log
        share = self._noise(4)
        share = ramp(share + share[:, ::-1], -1, 1)
        own = (first + share * (second - first))[:, :: rng.choice((-1, 1))] * rng.uniform(0.8, 1.4)
        log = own + rng.uniform(0.8, 1.4) * (self._mean_log - rng.uniform(0.3, 1) * self._studio)
        broad, hairs = self._noise(7), self._noise(50)
        log += 0.05 * (broad + broad[:, ::-1]) + rng.uniform(0, 0.05) * hairs
        lips = ramp(np.hypot(x / 2.7, (y + 3.5) / 0.95), 1.2, 0.9)
        jaw = ramp(y - 0.45 * np.maximum(np.abs(x) - 3, 0) + 0.2 * broad, -1.2, -2.2) * (1 - lips)
        beard = jaw * ramp(np.abs(x), rng.uniform(3, 12), 2.5) * ramp(y, -rng.uniform(3, 20), -2.5)
        fringe = ramp(y + 0.4 * (broad + hairs) + rng.normal(0, 0.2) * x - rng.normal(7.5, 1), 0, 1)
        for place, chance in ((beard, 0.2), (fringe, 0.2)):
            if rng.random() < chance:
                log -= place * rng.uniform(0.3, 2) * (1 + 0.25 * hairs)
        capped: Floats = np.minimum(log, 0.9).astype(np.float32)
        return capped

    def _roughened(self, normals: Floats, log: Floats) -> Floats:
        """Invented heads are smooth. On a real one, the fine dark lines are mostly folds."""
        rng = self._rng
        folds = np.clip(log - cv2.GaussianBlur(log, (0, 0), 2.5), -0.25, 0.25)
        swells = self._noise(12)
        height_cm = rng.uniform(0, 0.35) * folds + 0.03 * (swells + swells[:, ::-1])
        height_cm += rng.uniform(0, 0.012) * self._noise(36)
        rough: Floats = normals + charts.normals(height_cm.astype(np.float32)) - _FRONT
        rough /= np.sqrt(np.einsum("ijk,ijk->ij", rough, rough))[..., None]
        return rough

    def _example(
        self, pair: Floats, seen: Floats, lamp: Floats, strength: float, view: Floats
    ) -> dict[str, Floats]:
        """Film both pictures with one camera, and guess the lamp as a run would."""
        rng, skin = self._rng, self._skin & (seen > 0.5)
        gamma = rng.uniform(0.9, 1.8) if rng.random() < 0.45 else rng.normal(2.15, 0.2)
        brightness = min(np.exp(rng.normal(-0.5, 0.45)), 1.25)
        had, wanted = (cv2.pow(each / lit_level(each[skin]), 1 / gamma) for each in pair)
        grain = self._grain[rng.integers(len(self._grain))] * (0.0008 + 0.008 * rng.random() ** 2)
        had = cv2.pow(np.clip(brightness * had + rng.normal(0.003, 0.007) + grain, 0, 1), GAMMA)
        level = lit_level(had[skin]) + 1e-5
        guess = directions_around(lamp * rng.uniform(2.5, 7), rng, 1)[0]
        guess *= np.clip(strength + rng.normal(0, 0.1), 0.1, 1)
        had = (had / level).astype(np.float32)
        if guess[0] < 0:
            had, wanted, seen = (each[:, ::-1] for each in (had, wanted, seen))
            guess, view = guess * _FLIP, view * _FLIP
        cells, setting = evidence(had, seen, self._chart.normals[WINDOW], guess, view, level)
        return {"cells": cells, "setting": setting, "had": had, "wanted": wanted, "seen": seen}
