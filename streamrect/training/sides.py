"""Learns the lessons of `face.sides` from the London Set's pairs of side and front."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.boxes import transform
from streamrect.errors import UsageError
from streamrect.face import chart as charts
from streamrect.face import sides
from streamrect.face.chart import GRID, Chart
from streamrect.face.head import HeadModel
from streamrect.face.landmarks import SCHEME
from streamrect.face.sides import PATCH, PATCHES, Lesson
from streamrect.face.templates import TEMPLATES, marks_of
from streamrect.face.tone import to_pixels
from streamrect.face.unwarp import Unwarped, capture, unwarp
from streamrect.picture import Picture
from streamrect.training.head import Progress
from streamrect.training.london import matte
from streamrect.training.photos import FaceFinder, read_picture

_VIEWS = "3quarter", "profile"
_RANK = 16
_PATCH_RIDGE, _LAYOUT_RIDGE = 0.7, 1.0


@dataclass(frozen=True, eq=False)
class _Pair:
    """Flipped as a lesson is."""

    turn_deg: float
    side: Floats
    front: Floats
    places_cm: Floats
    moves_cm: Floats


@dataclass(frozen=True)
class Teacher:
    model: HeadModel
    relighter: dict[str, Floats]
    find: FaceFinder

    def train(self, people: list[list[Path]], progress: Progress) -> list[Lesson]:
        pairs: dict[str, list[_Pair]] = {view: [] for view in _VIEWS}
        for paths in progress(people, description="London people", total=len(people)):
            for expression in ("neutral", "smiling"):
                named = {p: f"{p.parent.name}/{p.name}" for p in paths}
                sitting = {name: path for path, name in named.items() if expression in name}
                for view, pair in self._pairs(sitting):
                    pairs[view].append(pair)
        for view, found in pairs.items():
            if len(found) <= _RANK:
                raise UsageError(
                    f"found {len(found)} {view} views with a front, and need more than {_RANK}"
                )
        return [_learn(self.model.chart, found) for found in pairs.values()]

    def _pairs(self, sitting: dict[str, Path]) -> Iterator[tuple[str, _Pair]]:
        chart = self.model.chart
        fronts = (self._read(path) for name, path in sitting.items() if "front" in name)
        if not (seen := next(fronts, None)):
            return
        front, opacity = seen
        wanted, _ = sides.relative(chart, charts.weigh(front.colour, 1 / chart.creases))
        for view, path in ((v, p) for v in _VIEWS for name, p in sitting.items() if v in name):
            if seen := self._read(path):
                turned, _ = seen
                levels, _ = sides.relative(chart, turned.colour)
                side = 1 if turned.yaw_deg > 0 else -1
                # The studio's backdrop is no part of the lesson.
                true = charts.mix(levels, wanted, opacity), _laid_over(front, turned)
                had, places_cm = sides.facing_right(levels, turned.places_cm, side)
                target, true_cm = sides.facing_right(*true, side)
                yield view, _Pair(abs(turned.yaw_deg), had, target, places_cm, true_cm - places_cm)

    def _read(self, path: Path) -> tuple[Unwarped, Floats] | None:
        """The view, and on the grid, where it shows the person."""
        picture = read_picture(path)
        face = self.find(picture)
        if not (face and face.landmarks and face.head):
            return None
        chart, scheme = self.model.chart, self.model.scheme(SCHEME)
        taken = capture(picture, face.landmarks, face.head, face.light)
        outline = Picture.from_rgb(to_pixels(np.dstack([matte(picture.to_rgb())] * 3)))
        cut_out = replace(taken, rgb=capture(outline, face.landmarks, face.head, None).rgb)
        opacity = charts.from_texture(unwarp(chart, scheme, cut_out).unfilled)[..., 0]
        return unwarp(chart, scheme, taken, self.relighter), np.clip(opacity, 0, 1)


def _laid_over(front: Unwarped, turned: Unwarped) -> Floats:
    """The front's places, moved so that a template would cut both alike."""
    template = TEMPLATES["dlib150"]
    source, target = (marks_of(template.marks, SCHEME, each.points_cm) for each in (front, turned))
    return transform(replace(template, points_px=target).to_output(source), front.places_cm)


def _learn(chart: Chart, pairs: Sequence[_Pair]) -> Lesson:
    had, wanted = np.array([p.side for p in pairs]), np.array([p.front for p in pairs])
    side, front = had.mean(axis=0), wanted.mean(axis=0)
    front = (front + front[:, ::-1]) / 2
    had, wanted = had - side, wanted - front
    gains = _gains(had, wanted)
    left = wanted - [sides.gained(sides.bands(each), gains) for each in had]
    readers, writers = _regress_patches(chart, had, left)
    turn_deg = np.array(np.median([pair.turn_deg for pair in pairs]))
    lesson = Lesson(turn_deg, side, front, gains, readers, writers, np.empty(0))
    scores = [lesson.scores(each) for each in had]
    return replace(lesson, layout=_regress_layout(chart, scores, pairs))


def _gains(had: Floats, wanted: Floats) -> Floats:
    """By least squares on the green channel, pooled over neighbouring cells."""
    own, true = (np.array([sides.bands(x) for x in each[..., 1]]) for each in (had, wanted))
    agreed, total = (
        np.array([cv2.GaussianBlur(band, (0, 0), 2) for band in (own * each).mean(axis=0)])
        for each in (true, own)
    )
    gains: Floats = agreed / (1.05 * total + 1e-6)
    return gains


def _regress_patches(chart: Chart, had: Floats, left: Floats) -> tuple[Floats, Floats]:
    """Ridge regression on each patch's principal components."""
    taper = np.hanning(PATCH + 2)[1:-1]
    windows = np.zeros((len(PATCHES), GRID, GRID // 2, 1), np.float32)
    for window, patch in zip(windows, PATCHES, strict=True):
        across = np.maximum.accumulate(taper[::-1])[::-1] if patch[1].start == 0 else taper
        window[patch] = np.outer(taper, across)[..., None]
    windows /= windows.sum(axis=0) + 1e-9
    heed = charts.from_texture(chart.figure) * (0.3 + 0.7 * chart.face)
    inputs = np.array([sides.patches_of(each) for each in had])
    targets = np.array([sides.folded(each) for each in left])
    readers, writers = [], []
    for index, (window, patch) in enumerate(zip(windows, PATCHES, strict=True)):
        weights = sides.patches_of(sides.unfolded(window.repeat(6, 2)) * heed[..., None])[index]
        u, spread, vt = np.linalg.svd(inputs[:, index] * weights, full_matrices=False)
        ridge = _PATCH_RIDGE * np.mean(spread**2) * len(spread) / len(u) + 1e-9
        u, spread, vt = u[:, :_RANK], spread[:_RANK], vt[:_RANK]
        outputs = (targets[:, *patch] * window[patch]).reshape(len(u), -1)
        deviation = spread / len(u) ** 0.5 + 1e-3
        readers.append((vt * weights).T / deviation)
        writers.append((u * deviation * spread / (spread**2 + ridge)).T @ outputs)
    return np.array(readers), np.array(writers)


def _regress_layout(chart: Chart, scores: Sequence[Floats], pairs: Sequence[_Pair]) -> Floats:
    """The last input is a constant, which takes up the means."""
    rows = [sides.layout_inputs(each, p.places_cm) for each, p in zip(scores, pairs, strict=True)]
    inputs = np.array(rows, float)[:, :-1]
    moves_cm = np.array([sides.coarse(pair.moves_cm) for pair in pairs], float)
    middle, usual_cm = inputs.mean(axis=0), moves_cm.mean(axis=0)
    inputs -= middle
    leading = np.tile(1 / np.arange(1, _RANK + 1) ** 0.7, len(PATCHES))
    weights = np.append(leading, sides.coarse(np.dstack([chart.face] * 2)))
    for part in np.s_[: scores[0].size], np.s_[scores[0].size :]:
        weights[part] /= np.sqrt(np.square(inputs * weights)[:, part].sum(axis=1).mean())
    inputs *= weights
    gram = inputs @ inputs.T
    gram += _LAYOUT_RIDGE * np.trace(gram) / len(gram) * np.eye(len(gram))
    solution = (inputs * weights).T @ np.linalg.solve(gram, moves_cm - usual_cm)
    return np.vstack([solution, usual_cm - middle @ solution]).astype(np.float32)
