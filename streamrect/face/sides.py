"""What a side view says about the front, as learnt from people photographed from both.

Seen from the side, eyes, lips and nostrils are squeezed, and highlights lie elsewhere. Locally
linear regression (after Chai et al. 2007) corrects that, in overlapping patches, so that it cannot
reproduce any one face that it learnt from. Detail finer than the grid is left as it was.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.errors import UsageError
from streamrect.face import chart as charts
from streamrect.face.chart import GRID, Chart
from streamrect.face.tone import GAMMA, LUMA, as_colourful_as
from streamrect.face.unwarp import Unwarped
from streamrect.storage import SHIPPED, load_arrays, save_arrays

_KIND, _VERSION = "sides", 1
PATCH, LAYOUT_SIDE = 24, 12
PATCHES = [
    np.s_[top : top + PATCH, left : left + PATCH]
    for top in range(0, GRID - PATCH + 1, PATCH // 2)
    for left in range(0, GRID // 2 - PATCH // 2, PATCH // 2)
]
"""Of a `folded` grid."""
_FRONTAL_DEG = 15
_FINE_SHARE, _COLOUR_SHARE = 0.55, 0.35
"""Of the change in fine features, and in colour. With more, a deep recognizer sees a stranger."""
_FAMILIAR = 2.0
_CONTRAST, _UNTOUCHED = 1.5, 0.4
"""A regression shrinks toward the average face. These give back what sets a person apart."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """For views at one turn, flipped so that they show the right of the chart."""

    turn_deg: Floats
    side: Floats
    """The mean of such views, as `relative` gives them."""
    front: Floats
    gains: Floats
    """For each of the `bands`: how much of a view's own departure from the mean is true."""
    readers: Floats
    """For each patch, from what it shows to a few scores, which are about 1 in the studio."""
    writers: Floats
    """For each patch, from those to what the gains leave unexplained."""
    layout: Floats
    """From all scores, and a view's places, to how far the front's places lie from those."""

    def scores(self, departure: Floats) -> Floats:
        scores: Floats = (patches_of(departure)[:, None] @ self.readers)[:, 0]
        return scores

    def change(self, levels: Floats, places_cm: Floats) -> tuple[Floats, Floats]:
        """What to add to both."""
        departure = levels - self.side
        scores = self.scores(departure)
        # Far from what was learnt, as in the sun, only the mean correction can be trusted.
        strangeness = np.square(scores).mean(axis=1, keepdims=True)
        scores *= np.minimum(_FAMILIAR / (strangeness + 1e-6), 1)
        familiar = min(_FAMILIAR / (float(strangeness.mean()) + 1e-6), 1) ** 2
        written = np.zeros((GRID, GRID // 2, 6), np.float32)
        for patch, values in zip(PATCHES, scores[:, None] @ self.writers, strict=True):
            written[patch] += values.reshape(PATCH, PATCH, 6)
        own = gained(bands(departure), self.gains) + unfolded(written)
        moves_cm = layout_inputs(scores, places_cm) @ self.layout
        return (
            self.front - self.side + familiar * (_CONTRAST * own + (_UNTOUCHED - 1) * departure),
            cv2.resize(
                moves_cm.reshape(LAYOUT_SIDE, -1, 2), (GRID, GRID), interpolation=cv2.INTER_CUBIC
            ),
        )


def corrected(file: str | None, chart: Chart, cells: Floats, view: Unwarped) -> Unwarped:
    """Given the lessons' file, and the cell of each landmark. A frontal view stays as it is."""
    if abs(view.yaw_deg) <= _FRONTAL_DEG:
        return view
    lessons = load_sides(file)
    turns_deg = [_FRONTAL_DEG, *(float(lesson.turn_deg) for lesson in lessons)]
    levels, tone = relative(chart, view.colour)
    side = int(math.copysign(1, view.yaw_deg))
    seen = facing_right(levels, view.places_cm, side)
    change, moves_cm = np.zeros_like(levels), np.zeros_like(view.places_cm)
    for lesson, peak in zip(lessons, np.eye(len(turns_deg))[1:], strict=True):
        if share := float(np.interp(abs(view.yaw_deg), turns_deg, peak)):
            more, further_cm = facing_right(*lesson.change(*seen), side)
            change += share * more
            moves_cm += share * further_cm
    change = cv2.addWeighted(change, _FINE_SHARE, _blurred(change, 2.5), 1 - _FINE_SHARE, 0)
    change = cv2.transform(change, as_colourful_as(tone, _COLOUR_SHARE))
    # A highlight is dimmed in its own hue. Taking skin's colour out of it would leave a bruise.
    hue = charts.weigh(levels, 1 / (levels @ LUMA + 0.02))
    change = cv2.transform(np.maximum(change, 0) + np.minimum(change, 0) * hue, np.diag(tone))
    # What differs on the forehead is mostly the studio's gloss.
    change = charts.weigh(change, chart.reach * charts.ramp(charts.HEIGHTS_CM, 7, 5))
    levels = _levels(view.colour) + charts.to_texture(change)
    return replace(
        view,
        colour=cv2.pow(np.maximum(levels, 0), GAMMA),
        places_cm=view.places_cm + moves_cm,
        points_cm=view.points_cm + charts.sample(moves_cm, cells[None].astype(np.float32))[0],
    )


def relative(chart: Chart, colour: Floats) -> tuple[Floats, Floats]:
    """A texture's levels on the grid, as shares of the skin's, and those of the skin."""
    levels = charts.from_texture(_levels(colour))
    tone = np.tensordot(chart.skin, levels, 2) / chart.skin.sum() + 1e-3
    return cv2.transform(levels, np.diag(1 / tone)), tone


def facing_right(levels: Floats, places_cm: Floats, side: int) -> tuple[Floats, Floats]:
    """Mirror both if the side is -1."""
    return levels[:, ::side].copy(), places_cm[:, ::side] * np.array([side, 1], np.float32)


def bands(levels: Floats) -> list[Floats]:
    """From fine to broad. They add up to the whole."""
    fine, middle, broad = (_blurred(levels, cells) for cells in (0.8, 2.2, 6))
    return [levels - fine, fine - middle, middle - broad, broad]


def gained(parts: Sequence[Floats], gains: Floats) -> Floats:
    return np.asarray(np.sum(list(map(charts.weigh, parts, gains)), axis=0))


def folded(levels: Floats) -> Floats:
    """From the middle outward, with each cell's mirror as three more channels."""
    middle = levels.shape[1] // 2
    return np.dstack([levels[:, middle:], levels[:, middle - 1 :: -1]])


def unfolded(halves: Floats) -> Floats:
    return np.hstack([halves[:, ::-1, 3:], halves[..., :3]])


def patches_of(levels: Floats) -> Floats:
    """Each at half size, as a row."""
    small = folded(cv2.resize(levels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    spans = ([slice(span.start // 2, span.stop // 2) for span in patch] for patch in PATCHES)
    return np.array([small[rows, columns].ravel() for rows, columns in spans])


def coarse(places_cm: Floats) -> Floats:
    return cv2.resize(places_cm, (LAYOUT_SIDE, LAYOUT_SIDE), interpolation=cv2.INTER_AREA).ravel()


def layout_inputs(scores: Floats, places_cm: Floats) -> Floats:
    return np.concatenate([scores.ravel(), coarse(places_cm), [1]], dtype=np.float32)


def _blurred(levels: Floats, cells: float) -> Floats:
    return cv2.GaussianBlur(levels, (0, 0), cells)


def _levels(colour: Floats) -> Floats:
    return cv2.pow(np.maximum(colour, 0), 1 / GAMMA)


def save_sides(path: Path, lessons: Sequence[Lesson]) -> None:
    arrays = {name: np.array([vars(each)[name] for each in lessons]) for name in vars(lessons[0])}
    halved = {k: a.astype(np.float32 if k == "layout" else np.float16) for k, a in arrays.items()}
    save_arrays(path, _KIND, _VERSION, halved)


@cache
def load_sides(path: str | None = None) -> list[Lesson]:
    """The shipped lessons, by rising turn, unless a file is named."""
    file = Path(path) if path else SHIPPED / "sides.npz"
    arrays = load_arrays(file, _KIND, _VERSION)
    names = [field.name for field in fields(Lesson)]
    if missing := set(names) - set(arrays):
        raise UsageError(f"{file}: the model of side views has no {min(missing)!r}")
    shapes = [arrays[name].shape[1:] for name in ("side", "front", "gains")]
    if shapes != [(GRID, GRID, 3), (GRID, GRID, 3), (4, GRID, GRID)]:
        raise UsageError(f"{file}: the model of side views has no arrays of the chart's size")
    return [Lesson(*parts) for parts in zip(*(arrays[name] for name in names), strict=True)]
