"""Gathers the best views of one track, and makes its shots from them."""

from dataclasses import dataclass

import cv2
import numpy as np
from msgspec.structs import replace

from streamrect.arrays import Floats, Pixels
from streamrect.face import chart as charts
from streamrect.face import rotation
from streamrect.face.boxes import Crop, transform
from streamrect.face.fusion import fuse
from streamrect.face.head import HeadModel
from streamrect.face.quality import Quality
from streamrect.face.scheme import Y_UP, morph, project
from streamrect.face.templates import Template, marks_of
from streamrect.face.tone import to_pixels
from streamrect.face.unwarp import Capture, Unwarped, unwarp
from streamrect.frame import HeadFit, Landmarks, Light, Shot
from streamrect.picture import Picture

_CAPTURE_CM = 30.0
_CAPTURE_PX = 256
_YAW_BINS_DEG = (-28, -10, 10, 28)
_SELECTIVITY = 6
"""The power of its quality that a view counts by."""
_BETTER_BY = 1.04
_WORTH_FUSING = 0.5
"""A view with less than this share of the lead's quality would only spoil it."""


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

    def __init__(self, model: HeadModel, template: Template) -> None:
        self._model = model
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
        x, y = project(head, np.array([0, 2, 5], np.float32)).tolist()
        to_crop = Crop(x, y, _CAPTURE_CM * head.px_per_cm).to_output(_CAPTURE_PX)
        corners = np.array([(0, 0), (picture.width, picture.height), head.origin_px])
        left, top, right, bottom, x, y = transform(to_crop, corners).ravel().tolist()
        capture = Capture(
            picture.warp_rgb(to_crop, (_CAPTURE_PX, _CAPTURE_PX)),
            (left, top, right, bottom),
            replace(head, px_per_cm=_CAPTURE_PX / _CAPTURE_CM, origin_px=(x, y)),
            transform(to_crop, landmarks.points_px[:, :2]),
            light,
        )
        template = self._template
        to_aligned = template.to_output(
            marks_of(template.marks, landmarks.scheme, landmarks.points_px)
        )
        aligned = picture.warp_rgb(to_aligned, (template.side_px, template.side_px))
        return View(capture, landmarks.scheme, aligned, quality)

    def shot(self, lead: View) -> Shot:
        """The frontal face with one view's expression, and what the others add to it."""
        least = _WORTH_FUSING * lead.quality.score
        others = (view for view in self._views.values() if view is not lead)
        views = [lead, *(view for view in others if view.quality.score >= least)]
        merits = np.array([view.quality.score for view in views])
        merits = (merits / merits.max()) ** _SELECTIVITY
        fused = fuse(self._model.chart, [self._unwarped(view) for view in views], merits)

        cells = charts.invert(self._layout_px(views, merits), self._template.side_px)
        colour = charts.sample(to_pixels(fused.colour), cells * (charts.TEXTURE_PX // charts.GRID))
        mask = charts.sample(cv2.convertScaleAbs(fused.observed, alpha=255), cells)
        quality = self._fused_quality(lead, fused.observed)
        return Shot(colour, lead.aligned, mask, self._template.name, quality.score, quality.reasons)

    def _unwarped(self, view: View) -> Unwarped:
        if view.unwarped is None:
            view.unwarped = unwarp(self._model.chart, self._model.scheme(view.scheme), view.capture)
        return view.unwarped

    def _layout_px(self, views: list[View], merits: Floats) -> Floats:
        """Where each cell lands in the template, for this person seen from the front."""
        lead, chart = views[0], self._model.chart
        unwarped = self._unwarped(lead)
        # From the side, the landmarks' misses say more about the network than about the face,
        # and what all the views agree on is the better guess.
        trust = float(np.interp(unwarped.turn_deg, (15, 40), (1, 0)))
        shares = (1 - trust) * merits / merits.sum()
        shares[0] += trust
        heads = [view.capture.head for view in views]
        identity = shares @ np.array([head.identity for head in heads])
        expression = shares @ np.array([head.expression for head in heads])
        head = replace(heads[0], identity=identity, expression=expression)
        surface = morph(chart.mean, chart.modes, head.identity, head.expression)[..., :2]
        points = self._model.scheme(lead.scheme).expected_cm(head, np.array([0, 0, 1]))[:, :2]
        points = (points + trust * unwarped.points_nudge_cm) * Y_UP[:2]
        to_output = self._template.to_output(marks_of(self._template.marks, lead.scheme, points))
        return transform(to_output, (surface + trust * unwarped.nudge_cm) * Y_UP[:2])

    def _fused_quality(self, lead: View, observed: Floats) -> Quality:
        """The lead's, with the loss from its turn cut by as much as the other views filled in."""
        face = self._model.chart.face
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
