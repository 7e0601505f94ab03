"""Fuses unwarped views into one texture, and fills only what none of them saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.face.chart import GRID, Chart, from_texture, mix, ramp, spread, to_texture, weigh
from streamrect.face.unwarp import Unwarped

_BACKDROP = 0.3
"""A plain grey, in linear light."""
_NECK = 0.45 * ramp(np.arange(GRID, dtype=np.float32), 0.55 * GRID, 0.7 * GRID)[:, None]
_SELECTIVITY = 6
"""Views never line up exactly, and a mean of several is a blur. So the best one leads."""


@dataclass(frozen=True, eq=False)
class Fused:
    colour: Floats
    observed: Floats
    """On the grid: 1 where some view saw it, 0 where it was filled."""


def fuse(
    chart: Chart, views: Sequence[Unwarped], merits: Sequence[float], keep_surround: bool
) -> Fused:
    """The first view sets the tone and the expression.

    A nearly frontal one also gives hair and background. No other view can say what would be
    behind a frontal head, so the head then stands before plain grey.
    """
    lead = views[0]
    colours = [lead.colour, *(_matched(chart, view, lead) for view in views[1:])]
    weights = [
        view.seen**2 * (np.minimum(view.detail, 1.15) ** 0.5 * merit / merits[0]) ** _SELECTIVITY
        for view, merit in zip(views, merits, strict=True)
    ]
    weights[0] = weights[0] * (1 + 4 * chart.features)
    weights = [
        cv2.GaussianBlur(weight, (0, 0), 1.5) * view.seen + 1e-9
        for weight, view in zip(weights, views, strict=True)
    ]
    total = np.sum(weights, axis=0)
    colour = lead.colour
    for other, weight in zip(colours[1:], weights[1:], strict=True):
        colour = colour + weigh(other - lead.colour, to_texture(weight / total))
    observed = np.max([view.seen for view in views], axis=0)

    colour = _filled(chart, colour, observed)
    outside = ramp(cv2.GaussianBlur(chart.face, (0, 0), 2), 0.95, 0.55)
    # From the side there is no edge between jaw and neck, so the jaw is given its shadow.
    shade = 1 - _NECK * ramp(chart.face, 0.5, 0.0)
    colour = mix(
        np.full_like(colour, _BACKDROP), weigh(colour, to_texture(shade)), chart.silhouette
    )
    observed *= from_texture(chart.silhouette)
    if keep_surround:
        kept = outside * lead.inside
        return Fused(mix(colour, lead.colour, to_texture(kept)), observed + kept * (1 - observed))
    return Fused(colour, observed)


def _matched(chart: Chart, view: Unwarped, lead: Unwarped) -> Floats:
    """Give a view the lead's exposure and white balance."""
    both = (view.seen * lead.seen + 1e-3 * view.seen + 1e-6) * chart.skin
    own, wanted = (np.tensordot(both, from_texture(v.colour), 2) + 1e-4 for v in (view, lead))
    return cv2.transform(view.colour, np.diag(wanted / own))


def _filled(chart: Chart, colour: Floats, observed: Floats) -> Floats:
    """Fill from the other side of the face, and failing that from the mean face."""
    small, other_side = from_texture(colour) + 1e-3, np.ascontiguousarray(observed[:, ::-1])
    # Near the gap the mirror image takes on this side's colours, so that no seam shows.
    both = observed * other_side
    mismatch = np.clip(np.log(small / small[:, ::-1]), -0.7, 0.7)
    near = weigh(spread(mismatch, both, 3), np.minimum(4 * cv2.GaussianBlur(both, (0, 0), 3), 1))
    mirrored = cv2.flip(colour, 1) * to_texture(np.exp(near))
    borrowed = (1 - observed) * other_side
    known = observed + borrowed
    colour = mix(colour, mirrored, to_texture(borrowed / (known + 1e-6)))

    ratio = from_texture(colour) / from_texture(chart.mean_face)
    tint = spread(ratio, known + 1e-3, 12)
    tint = mix(tint, spread(ratio, known, 3), np.minimum(8 * cv2.GaussianBlur(known, (0, 0), 3), 1))
    return mix(chart.mean_face * to_texture(tint), colour, to_texture(ramp(known, 0.1, 0.7)))
