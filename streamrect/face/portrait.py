"""Gathers the best views of one track, and makes its shots from them."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from msgspec.structs import replace

from streamrect.arrays import Floats, Pixels
from streamrect.boxes import transform
from streamrect.face import chart as charts
from streamrect.face import rotation
from streamrect.face.animation import Animation
from streamrect.face.fusion import fuse
from streamrect.face.head import HeadModel
from streamrect.face.quality import Quality
from streamrect.face.scheme import Y_UP, morph
from streamrect.face.sides import corrected
from streamrect.face.templates import Template, marks_of
from streamrect.face.tone import to_pixels
from streamrect.face.unwarp import Capture, Unwarped, capture, frontality, unwarp
from streamrect.frame import HeadFit, Landmarks, Light, Shot
from streamrect.picture import Picture

_YAW_BINS_DEG = (-28, -10, 10, 28)
_SELECTIVITY = 6
"""The power of its quality that a view counts by."""
_BETTER_BY = 1.04
_RIGID_MARKS = "left_eye", "right_eye", "nose_base"
_WORTH_FUSING = 0.5
"""A view with less than this share of the lead's quality would only spoil it."""


@dataclass(frozen=True, eq=False)
class Models:
    head: HeadModel
    relighter: dict[str, Floats]
    sides_file: str | None
    """It is large, and loaded only once a face has turned."""


@dataclass(eq=False)
class View:
    capture: Capture
    scheme: str
    aligned: Pixels
    quality: Quality
    unwarped: Unwarped | None = None
    """Worked out only if a shot needs it."""


@dataclass(frozen=True, eq=False)
class _Latest:
    """A shot, and how it was laid out."""

    model: HeadModel
    lead: View
    shot: Shot
    cells: Floats
    places_cm: Floats
    points_cm: Floats

    @cached_property
    def animation(self) -> Animation:
        chart, head, scheme = self.model.chart, self.lead.capture.head, self.lead.scheme
        surface_cm = morph(chart.mean, chart.modes, head.identity, head.expression)
        surface_cm[..., :2] = self.places_cm
        points_cm = self.model.scheme(scheme).expected_cm(head, np.array([0, 0, 1]))
        depths_cm = marks_of(_RIGID_MARKS, scheme, points_cm[:, ::-1])[:, :1]
        marks_cm = np.hstack([marks_of(_RIGID_MARKS, scheme, self.points_cm), depths_cm])
        return Animation(chart, self.shot.frontal, self.cells, surface_cm, marks_cm)


class Portrait:
    """Keeps the best view from each of five directions, so memory is bounded for any track."""

    def __init__(self, models: Models, template: Template) -> None:
        self._models = models
        self._template = template
        self._views: dict[int, View] = {}
        self._latest: _Latest | None = None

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
        aligned, _ = self._aligned(picture, landmarks)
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

        places_cm, points_cm = _layout_cm(unwarped, merits)
        marks_cm = marks_of(self._template.marks, lead.scheme, points_cm * Y_UP[:2])
        places_px = transform(self._template.to_output(marks_cm), places_cm * Y_UP[:2])
        cells = charts.invert(places_px, self._template.side_px)
        colour = charts.sample(to_pixels(fused.colour), cells * (charts.TEXTURE_PX // charts.GRID))
        mask = charts.sample(cv2.convertScaleAbs(fused.observed, alpha=255), cells)
        quality = self._fused_quality(lead, fused.observed)
        shot = Shot(colour, lead.aligned, mask, self._template.name, quality.score, quality.reasons)
        self._latest = _Latest(self._models.head, lead, shot, cells, places_cm, points_cm)
        return shot

    def quick_shot(
        self, picture: Picture, landmarks: Landmarks, head: HeadFit, quality: Quality
    ) -> Shot:
        """The latest shot, with this frame's expression."""
        assert self._latest
        aligned, to_aligned = self._aligned(picture, landmarks)
        frontal = self._latest.shot.frontal
        if quality.factors["cut_off"] > 0.95:  # or black would be painted in
            marks_px = marks_of(_RIGID_MARKS, landmarks.scheme, landmarks.points_px)
            frontal = self._latest.animation.frontal(aligned, to_aligned, head, marks_px)
        rating = {"quality": quality.score, "reasons": quality.reasons}
        return replace(self._latest.shot, frontal=frontal, aligned=aligned, **rating)

    def _aligned(self, picture: Picture, landmarks: Landmarks) -> tuple[Pixels, Floats]:
        template = self._template
        marks_px = marks_of(template.marks, landmarks.scheme, landmarks.points_px)
        to_aligned = template.to_output(marks_px)
        return picture.warp_rgb(to_aligned, (template.side_px, template.side_px)), to_aligned

    def _unwarped(self, view: View) -> Unwarped:
        if view.unwarped is None:
            chart, scheme = self._models.head.chart, self._models.head.scheme(view.scheme)
            unwarped = unwarp(chart, scheme, view.capture, self._models.relighter)
            view.unwarped = corrected(self._models.sides_file, chart, scheme.cells, unwarped)
        return view.unwarped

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


def _layout_cm(views: list[Unwarped], merits: Floats) -> tuple[Floats, Floats]:
    """Where each cell and landmark lies. From the side, that is what all the views agree on."""
    trust = frontality(views[0].turn_deg)
    shares = ((1 - trust) * merits / merits.sum()).astype(np.float32)
    shares[0] += trust
    return (
        np.tensordot(shares, [view.places_cm for view in views], 1),
        np.tensordot(shares, [view.points_cm for view in views], 1),
    )


def _bin(head: HeadFit) -> int:
    yaw_deg, _ = rotation.direction_angles(head.rotation[2])
    return sum(yaw_deg > edge for edge in _YAW_BINS_DEG)
