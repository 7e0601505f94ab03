"""The `estimate` stage by `fit`: pose from a morphable head, and light from its shading."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from streamrect.face.head import load_head
from streamrect.face.light import estimate_light
from streamrect.face.pose import ShapeMemory, camera_pose, pose_of
from streamrect.frame import Face, Frame
from streamrect.stage import Options, Stage


class FitOptions(Options, frozen=True, kw_only=True):
    fov_deg: Annotated[float, Meta(gt=0, lt=180)] | None = None
    """The camera's field of view across the picture's width. Adds `camera_pose`."""
    head_model: str | None = None
    """A file from `streamrect train head`. Give `frontalize` the same one."""

    def __post_init__(self) -> None:
        if self.head_model is not None:
            load_head(self.head_model)


class FitEstimate(Stage[FitOptions]):
    """Estimate pose by fitting a 3D head, and light by fitting its shading."""

    needs = frozenset({"landmarks"})
    provides = frozenset({"head", "pose", "light"})

    def start(self) -> None:
        self._model = load_head(self.options.head_model)
        self._shapes: dict[int, ShapeMemory] = {}

    def process(self, frame: Frame) -> Iterator[Frame]:
        for face in frame.faces:
            self._estimate(face, frame)
        for ended in frame.tracks_ended:
            self._shapes.pop(ended.track, None)
        yield frame

    def _estimate(self, face: Face, frame: Frame) -> None:
        if face.landmarks is None:
            return
        head = self._model.scheme(face.landmarks.scheme).fit(face.landmarks.points_px)
        face.pose = pose = pose_of(head, face.score)
        shape = self._shapes.setdefault(face.track, ShapeMemory())
        face.head = shape.refine(head, pose.confidence if pose else 0)
        if pose is None:
            return
        face.light = estimate_light(self._model.probes, face.head, frame.picture)
        if self.options.fov_deg:
            size = frame.picture.width, frame.picture.height
            face.camera_pose = camera_pose(pose, face.box_xywh, size, self.options.fov_deg)
