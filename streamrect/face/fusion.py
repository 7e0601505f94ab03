"""Fuses a track's unwarped views into one texture, and sets it before a background."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.face import chart as charts
from streamrect.face.chart import GRID, Chart, from_texture, mix, ramp, to_texture, weigh
from streamrect.face.tone import LUMA, to_pixels
from streamrect.face.unwarp import Unwarped

_MOST_SLIDE_CELLS = 4
_TEXELS = np.dstack(np.meshgrid(*[np.arange(charts.TEXTURE_PX, dtype=np.float32)] * 2))


@dataclass(frozen=True, eq=False)
class Fused:
    colour: Floats
    observed: Floats
    """On the grid: 1 where some view saw it, 0 where it was filled."""


def fuse(chart: Chart, views: Sequence[Unwarped], merits: Floats) -> Fused:
    """The first view leads: it sets the tone and the expression.

    A nearly frontal lead also gives its own background. No other view can say what would be
    behind a frontal head, so the head then stands before one plain colour from the scene.
    """
    lead = views[0]
    colour, observed = lead.colour, lead.seen
    if len(views) > 1:
        colours = [lead.colour, *(_matched(chart, view, lead) for view in views[1:])]
        colours = _registered(chart, colours, views, merits)
        parts = zip(colours, _shares(chart, views, merits), strict=True)
        colour = np.sum([weigh(part, to_texture(share)) for part, share in parts], axis=0)
        # Each view's relighting errs in its own way, so broad shading is the mean of them all.
        mean = np.tensordot((merits / merits.sum()).astype(np.float32), colours, 1)
        wanted, own = (cv2.GaussianBlur(from_texture(c), (0, 0), 3) + 1e-3 for c in (mean, colour))
        colour *= to_texture(1 + weigh(wanted / own - 1, chart.face))
        observed = np.max([view.seen for view in views], axis=0)

    backdrop = np.broadcast_to(lead.backdrop, colour.shape).copy()
    if lead.turned:
        colour = mix(backdrop, weigh(colour, chart.creases), chart.figure)
        return Fused(colour, observed * from_texture(chart.figure))
    colour = mix(backdrop, weigh(colour, chart.creases), chart.silhouette)
    observed = observed * from_texture(chart.silhouette)
    kept = lead.inside * ramp(cv2.GaussianBlur(chart.face, (0, 0), 2), 0.99, 0.7)
    return Fused(mix(colour, lead.unfilled, to_texture(kept)), observed + kept * (1 - observed))


def _matched(chart: Chart, view: Unwarped, lead: Unwarped) -> Floats:
    """Give a view the lead's exposure and white balance."""
    own, wanted = (np.tensordot(chart.skin, from_texture(v.colour), 2) + 1e-4 for v in (view, lead))
    return cv2.transform(view.colour, np.diag(wanted / own))


def _registered(
    chart: Chart, colours: list[Floats], views: Sequence[Unwarped], merits: Floats
) -> list[Floats]:
    """Slide the views onto one another by optical flow, since a mean of misfits is a blur.

    An error in the model's depth shifts a view in proportion to its turn. So they meet where
    the most frontal view is, or between views from either side.
    """
    lead, *others = (to_pixels(from_texture(colour) @ LUMA) for colour in colours)
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    matcher.setFinestScale(0)
    flows = np.zeros((len(colours), GRID, GRID, 2), np.float32)
    for flow, other in zip(flows[1:], others, strict=True):
        found = np.clip(matcher.calc(lead, other, flow), -_MOST_SLIDE_CELLS, _MOST_SLIDE_CELLS)
        flow[:] = charts.spread(found, chart.face, 3)
    trust = merits / (8**2 + np.minimum([view.turn_deg for view in views], 30) ** 2)
    flows -= np.tensordot(trust / trust.sum(), flows, 1)
    flows *= charts.TEXTURE_PX / GRID
    return [
        charts.sample(colour, _TEXELS + 0.5 + to_texture(flow))
        for colour, flow in zip(colours, flows, strict=True)
    ]


def _shares(chart: Chart, views: Sequence[Unwarped], merits: Floats) -> Floats:
    """Each view's part in each cell. Whatever was seen outweighs any fill."""
    weights = np.array(
        [
            merit * (cv2.GaussianBlur((view.seen * view.detail) ** 2, (0, 0), 2) * view.seen + 1e-3)
            for view, merit in zip(views, merits.tolist(), strict=True)
        ]
    )
    # Eyes and mouth come from one moment, if that view sees them all well.
    lead, frontal = views[0], float(np.interp(views[0].turn_deg, (20, 35), (1, 0)))
    weights[0] *= 1 + frontal * (2 + 20 * chart.features) * ramp(lead.detail, 0.8, 0.95)
    # Beyond the inner face, turned and frontal views are laid out differently.
    weights[[view.turned != lead.turned for view in views]] *= chart.inner_face
    shares: Floats = weights / weights.sum(axis=0)
    return shares
