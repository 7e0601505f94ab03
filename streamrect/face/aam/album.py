"""Gathers the best views of one track, and makes its shots from them."""

from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.face import rotation
from streamrect.face.aam.classes import ViewClass, nearest_class
from streamrect.face.aam.model import AamModel
from streamrect.face.aam.patch import Patch
from streamrect.face.aam.shape import POINTS, from_mesh
from streamrect.face.aam.synthesis import Prediction, paint, predict
from streamrect.face.head import HeadModel
from streamrect.face.landmarks import SCHEME
from streamrect.face.quality import Quality
from streamrect.face.scheme import project
from streamrect.face.templates import Template, marks_of
from streamrect.frame import Face, HeadFit, Landmarks, Pose, Shot
from streamrect.picture import Picture

_FRONTAL_WITHIN = 0.26
"""The sine of 15°."""
_BETTER_BY = 1.04
_WORTH_FUSING = 0.6
_SELECTIVITY = 6


@dataclass(eq=False)
class AamView:
    patch: Patch
    view_class: ViewClass
    mirrored: bool
    side: int
    aligned: Pixels
    quality: Quality
    prediction: Prediction | None = None
    """Worked out only if a shot needs it."""


class AamAlbum:
    """Keeps the best view from the left, the front and the right."""

    def __init__(
        self, model: AamModel, heads: HeadModel, template: Template, *, refine: bool, detail: bool
    ) -> None:
        self._model, self._heads, self._template = model, heads, template
        self._refine, self._detail = refine, detail
        self._by_side: dict[int, AamView] = {}

    @property
    def best(self) -> AamView:
        return max(self._by_side.values(), key=lambda view: view.quality.score)

    def wants(self, head: HeadFit, quality: Quality) -> bool:
        side = _side(head)
        return side not in self._by_side or (
            quality.score > _BETTER_BY * self._by_side[side].quality.score
        )

    def keep(self, view: AamView) -> None:
        self._by_side[view.side] = view

    def view(self, picture: Picture, face: Face, quality: Quality) -> AamView:
        landmarks, head, template = face.landmarks, face.head, self._template
        assert landmarks
        assert head
        # A face without an estimate is still owed a shot.
        pose = face.pose or Pose(*rotation.to_angles(head.rotation))
        view_class, mirrored = nearest_class(pose, face.light, self._model.classes)
        shape_px = starting_shape(self._heads, landmarks, head)
        patch = Patch.cut(picture, shape_px, self._model.warp, mirrored)
        marks_px = marks_of(template.marks, landmarks.scheme, landmarks.points_px)
        aligned = picture.warp_rgb(template.to_output(marks_px), (template.side_px,) * 2)
        return AamView(patch, view_class, mirrored, _side(head), aligned, quality)

    def shot(self, lead: AamView) -> Shot:
        views = [lead] + [
            view
            for view in self._by_side.values()
            if view is not lead and view.quality.score >= _WORTH_FUSING * lead.quality.score
        ]
        merits = np.array([view.quality.score for view in views]) ** _SELECTIVITY
        frontal, mask = paint(
            self._model,
            [self._predicted(view) for view in views],
            merits / merits.sum(),
            self._template,
            detail=self._detail,
        )
        if all(_colourless(view.aligned) for view in views):
            frontal = cv2.cvtColor(cv2.cvtColor(frontal, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        quality = lead.quality
        return Shot(
            frontal, lead.aligned, mask, self._template.name, quality.score, quality.reasons
        )

    def _predicted(self, view: AamView) -> Prediction:
        if view.prediction is None:
            found = predict(self._model, view.view_class, view.patch, refined=self._refine)
            view.prediction = found.mirrored() if view.mirrored else found
        return view.prediction


def starting_shape(heads: HeadModel, landmarks: Landmarks, head: HeadFit) -> Floats:
    """The landmarks. Another scheme's are filled in from the head, which is bent to meet them."""
    if landmarks.scheme == SCHEME:
        return from_mesh(landmarks.points_px)
    own, mesh = heads.scheme(landmarks.scheme), heads.scheme(SCHEME)
    nearness = 1 / (np.linalg.norm(mesh.mean[POINTS, None] - own.mean, axis=-1) + 0.15) ** 3
    bend_px = nearness @ own.offsets_px(head, landmarks.points_px) @ (1, 1j) / nearness.sum(axis=1)
    shape: Floats = from_mesh(project(head, mesh.expected_cm(head, head.rotation[2]))) + bend_px
    return shape


def _side(head: HeadFit) -> int:
    across = float(head.rotation[2, 0])
    return (across > _FRONTAL_WITHIN) - (across < -_FRONTAL_WITHIN)


def _colourless(rgb: Pixels) -> bool:
    return bool(np.abs(np.diff(rgb[::4, ::4].astype(np.int16))).mean() < 1)
