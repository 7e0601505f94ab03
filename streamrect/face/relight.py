"""Moves the lamp of a face in the chart to the front."""

import math

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.face import chart as charts
from streamrect.face.chart import GRID, Chart
from streamrect.face.layers import convolve
from streamrect.face.relighter import WINDOW, blend, evidence, forward
from streamrect.face.tone import LUMA

_SOFT, _HARD = 0.14, 0.28
"""The lamp's strength across the face, from where it is left alone to where it is all moved."""
_FROM_ABOVE = 0.3
"""Portraits are lit a little from above, so that much counts as even."""
_HARSH_LOG_GAINS = 0.45, 0.8
"""Their deviation over the skin, from a room's soft light to a lamp with hard shadows."""


def evenly_lit(
    weights: dict[str, Floats],
    chart: Chart,
    colour: Floats,
    seen: Floats,
    lamp: Floats,
    view: Floats,
) -> tuple[Floats, Floats]:
    """Relight a chart's linear colour, given the lamp's direction times its strength.

    Lit skin keeps its tone, be it light or dark. Also gives how legible each cell is: 0 in a
    shadow too deep to lift.
    """
    x, y, z = lamp.tolist()
    effect = float(
        charts.ramp(
            np.array(math.hypot(x, y - min(max(y, 0), _FROM_ABOVE), min(z, 0))), _SOFT, _HARD
        )
    )
    # In profile, the shading says too little of what the front would show.
    effect *= float(np.interp(abs(view[0]), (0.7, 0.95), (1, 0.35)))
    skin = seen * chart.skin > 0.5
    if not effect or skin.sum() < 30:
        return colour, np.ones_like(seen)
    small = charts.from_texture(colour)
    luma = np.maximum(small @ LUMA, 0) + 1e-5
    level = lit_level(luma[skin])
    own, other, mean, legible = _factors(weights, chart, luma / level, seen, lamp, view, level)
    relit = own * luma + other * luma[:, ::-1] + mean * level * chart.mean_luma
    # Soft shading holds the face's shape, which recognizers read. So only its broad part goes.
    log_gain = np.log(relit / luma)
    harshness = float(charts.ramp(log_gain[skin].std(), *_HARSH_LOG_GAINS))
    broad = np.exp(charts.spread(log_gain, seen * chart.face, 5))
    own = broad + harshness * (own - broad)
    other, mean, legible = harshness * other, harshness * mean, 1 + harshness * (legible - 1)
    relit += (1 - harshness) * (broad * luma - relit)
    exposure = lit_level(luma[skin], 0.9) / lit_level(relit[skin], 0.9)

    # Hair, ears and background are not lit as the face is, and are left alone.
    reach = effect * chart.reach
    own = 1 + reach * (exposure * own - 1)
    other, mean = (np.float32(exposure) * reach * each for each in (other, mean))
    tone = small[skin].mean(axis=0)
    made_up = (mean * chart.mean_luma)[..., None] * (tone * level / (tone @ LUMA + 1e-5))
    relit = charts.weigh(colour, charts.to_texture(own)) + charts.to_texture(made_up)
    relit += charts.weigh(cv2.flip(colour, 1), charts.to_texture(other))
    return relit, 1 + reach * (legible - 1)


def lit_level(luma: Floats, share: float = 0.8) -> float:
    """Of skin that the lamp reaches, short of its highlights."""
    rank = int(share * len(luma))
    return float(np.partition(luma, rank)[rank])


def _factors(
    weights: dict[str, Floats],
    chart: Chart,
    luma: Floats,
    seen: Floats,
    lamp: Floats,
    view: Floats,
    level: float,
) -> Floats:
    """The planes of `blend`, on the whole grid. The network knows lamps on the right only."""
    side = 1 if lamp[0] >= 0 else -1
    flip = np.array([side, 1, 1], np.float32)
    luma, seen = luma[WINDOW][:, ::side], seen[WINDOW][:, ::side]
    cells, setting = evidence(luma, seen, chart.normals[WINDOW], lamp * flip, view * flip, level)
    answer = forward(convolve, weights, cells[None], setting[None])
    planes = np.zeros((4, GRID, GRID), np.float32)
    planes[[0, 3]] = 1
    planes[:, *WINDOW] = np.concatenate(blend(np.exp, answer, seen[None]))[..., ::side]
    return planes
