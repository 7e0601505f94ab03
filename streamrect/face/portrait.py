"""Gathers the best views of one track, and makes its shots from them."""

from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.face import chart as charts
from streamrect.face import rotation
from streamrect.face.boxes import transform
from streamrect.face.fusion import fuse
from streamrect.face.head import HeadModel
from streamrect.face.quality import Quality
from streamrect.face.scheme import Y_UP
from streamrect.face.sides import Lesson, corrected
from streamrect.face.templates import Template, marks_of
from streamrect.face.tone import to_pixels
from streamrect.face.unwarp import Capture, Unwarped, capture, frontality, unwarp
from streamrect.frame import HeadFit, Landmarks, Light, Shot
from streamrect.picture import Picture

_YAW_BINS_DEG = (-28, -10, 10, 28)
_SELECTIVITY = 6
"""The power of its quality that a view counts by."""
_BETTER_BY = 1.04
_WORTH_FUSING = 0.5
"""A view with less than this share of the lead's quality would only spoil it."""


@dataclass(frozen=True, eq=False)
class Models:
    head: HeadModel
    relighter: dict[str, Floats]
    sides: list[Lesson]


@dataclass(eq=False)
class View:
    capture: Capture
    scheme: str
    aligned: Pixels
    quality: Quality
    unwarped: Unwarped | None = None
    """Worked out only if a shot needs it."""


class Portrait:
    """Keeps the best view from each of five directions, so memory is bounded for any track."""

    def __init__(self, models: Models, template: Template) -> None:
        self._models = models
        self._template = template
        self._views: dict[int, View] = {}

    @property
    def best(self) -> View:
        return max(self._views.values(), key=lambda view: view.quality.score)

    def wants(self, head: HeadFit, quality: Quality) -> bool:
        held = self._views.get(_bin(head))
        return held is None or quality.score > _BETTER_BY * held.quality.score

    def keep(self, view: View) -> None:
        self._views[_bin(view.capture.head)] = view

    def view_of(
        self,
        picture: Picture,
        landmarks: Landmarks,
        head: HeadFit,
        light: Light | None,
        quality: Quality,
    ) -> View:
        """Copy out all that a shot could need of this frame."""
        template = self._template
        to_aligned = template.to_output(
            marks_of(template.marks, landmarks.scheme, landmarks.points_px)
        )
        aligned = picture.warp_rgb(to_aligned, (template.side_px, template.side_px))
        return View(capture(picture, landmarks, head, light), landmarks.scheme, aligned, quality)

    def shot(self, lead: View) -> Shot:
        """The frontal face with one view's expression, and what the others add to it."""
        least = _WORTH_FUSING * lead.quality.score
        others = (view for view in self._views.values() if view is not lead)
        views = [lead, *(view for view in others if view.quality.score >= least)]
        merits = np.array([view.quality.score for view in views])
        merits = (merits / merits.max()) ** _SELECTIVITY
        unwarped = [self._unwarped(view) for view in views]
        fused = fuse(self._models.head.chart, unwarped, merits)

        cells = charts.invert(
            self._layout_px(unwarped, merits, lead.scheme), self._template.side_px
        )
        colour = charts.sample(to_pixels(fused.colour), cells * (charts.TEXTURE_PX // charts.GRID))
        mask = charts.sample(cv2.convertScaleAbs(fused.observed, alpha=255), cells)
        quality = self._fused_quality(lead, fused.observed)
        return Shot(colour, lead.aligned, mask, self._template.name, quality.score, quality.reasons)

    def _unwarped(self, view: View) -> Unwarped:
        if view.unwarped is None:
            chart, scheme = self._models.head.chart, self._models.head.scheme(view.scheme)
            unwarped = unwarp(chart, scheme, view.capture, self._models.relighter)
            view.unwarped = corrected(self._models.sides, chart, scheme.cells, unwarped)
        return view.unwarped

    def _layout_px(self, views: list[Unwarped], merits: Floats, scheme: str) -> Floats:
        """Where each cell lands in the template. From the side, what all the views agree on."""
        trust = frontality(views[0].turn_deg)
        shares = ((1 - trust) * merits / merits.sum()).astype(np.float32)
        shares[0] += trust
        places_cm = np.tensordot(shares, [view.places_cm for view in views], 1) * Y_UP[:2]
        points_cm = np.tensordot(shares, [view.points_cm for view in views], 1) * Y_UP[:2]
        marks_cm = marks_of(self._template.marks, scheme, points_cm)
        return transform(self._template.to_output(marks_cm), places_cm)

    def _fused_quality(self, lead: View, observed: Floats) -> Quality:
        """The lead's, with the loss from its turn cut by as much as the other views filled in."""
        face = self._models.head.chart.face
        unseen, lead_unseen = (
            float(np.vdot(face, 1 - seen) / face.sum())
            for seen in (observed, self._unwarped(lead).seen)
        )
        gained = max(1 - (unseen + 0.05) / (lead_unseen + 0.05), 0)
        turned = lead.quality.factors["turned"]
        return Quality(lead.quality.factors | {"turned": turned + 0.7 * gained * (1 - turned)})


def _bin(head: HeadFit) -> int:
    yaw_deg, _ = rotation.direction_angles(head.rotation[2])
    return sum(yaw_deg > edge for edge in _YAW_BINS_DEG)
