"""The `estimate` stage: what every method shares, and the default one, `fit`."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, TypeVar

from msgspec import Meta
from msgspec.structs import replace

from streamrect.face.head import load_head
from streamrect.face.light import estimate_light, load_light
from streamrect.face.pose import ShapeMemory, camera_pose, fit_head, moved_with, pose_of
from streamrect.frame import Face, Frame, HeadFit, Landmarks, Light, Pose
from streamrect.picture import Picture
from streamrect.stage import Options, Stage

_STEADY_LIGHT_DEG = 3.0


class EstimateOptions(Options, frozen=True, kw_only=True):
    fov_deg: Annotated[float, Meta(gt=0, lt=180)] | None = None
    """The camera's field of view across the picture's width. Adds `camera_pose`."""
    head_model: str | None = None
    """A file from `streamrect train head`. Give `frontalize` the same one."""

    def __post_init__(self) -> None:
        if self.head_model is not None:
            load_head(self.head_model)


@dataclass(frozen=True, eq=False)
class Observation:
    """One face in one frame, with the head model laid over it."""

    track: int
    time_s: float
    picture: Picture
    landmarks: Landmarks
    head: HeadFit
    fitted_pose: Pose | None
    """The pose of `head`; None if the landmarks are not on a face."""


EstimateOptionsT = TypeVar("EstimateOptionsT", bound=EstimateOptions)


class EstimateStage(Stage[EstimateOptionsT]):
    """Fits the head that `frontalize` needs, whichever method gives the pose and the light."""

    needs = frozenset({"landmarks"})
    provides = frozenset({"head", "pose", "light"})
    in_parts = True

    @abstractmethod
    def estimate(self, seen: Observation) -> tuple[Pose | None, Light | None]: ...

    def forget(self, track: int) -> None:
        """Drop what was kept for a track that has ended."""

    def start(self) -> None:
        self.head_model = load_head(self.options.head_model)
        self._latest: dict[int, Face] = {}
        self._shapes: dict[int, ShapeMemory] = {}
        self._fits: dict[int, tuple[HeadFit, HeadFit] | None] = {}
        """The latest fit, and the landmark model's own view of the head at the time."""

    def process(self, frame: Frame) -> Iterator[Frame]:
        for face in frame.faces:
            if face.landmarks is None:
                continue
            last = self._latest.get(face.track)
            if last and face.landmarks.carried and face.box_xywh == last.box_xywh:  # it is at rest
                face.head, face.pose, face.light = last.head, last.pose, last.light
                face.camera_pose = last.camera_pose
            else:
                self._describe(face, face.landmarks, frame)
                self._latest[face.track] = replace(face)
        for ended in frame.tracks_ended:
            self._shapes.pop(ended.track, None)
            self._latest.pop(ended.track, None)
            self._fits.pop(ended.track, None)
            self.forget(ended.track)
        yield frame

    def _describe(self, face: Face, landmarks: Landmarks, frame: Frame) -> None:
        hint, earlier = landmarks.hint, self._fits.get(face.track)
        if landmarks.carried and hint and earlier:  # The points moved as one: so does their fit.
            face.head = moved_with(*earlier, hint.head)
            fitted = pose_of(face.head, face.score)
        else:
            head = fit_head(self.head_model.scheme(landmarks.scheme), landmarks)
            fitted = pose_of(head, face.score)
            shape = self._shapes.setdefault(face.track, ShapeMemory())
            face.head = shape.refine(head, fitted.confidence if fitted else 0)
            self._fits[face.track] = (face.head, hint.head) if hint else None
        seen = Observation(face.track, frame.time_s, frame.picture, landmarks, face.head, fitted)
        face.pose, face.light = self.estimate(seen)
        if face.pose and self.options.fov_deg:
            size = frame.picture.width, frame.picture.height
            face.camera_pose = camera_pose(face.pose, face.box_xywh, size, self.options.fov_deg)


class FitOptions(EstimateOptions, frozen=True, kw_only=True):
    light_model: str | None = None
    """A file from `streamrect train light`."""
    light_interval_s: Annotated[float, Meta(ge=0, le=1)] = 0.2
    """The longest that a steady light is taken to hold, while optical flow carries the face."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.light_model is not None:
            load_light(self.light_model)


class FitEstimate(EstimateStage[FitOptions]):
    """Estimate pose by fitting a 3D head, and light from its shading."""

    def start(self) -> None:
        super().start()
        self._model = load_light(self.options.light_model)
        self._lights: dict[int, tuple[Light | None, float]] = {}

    def estimate(self, seen: Observation) -> tuple[Pose | None, Light | None]:
        if seen.fitted_pose is None:
            return None, None
        light, until_s = self._lights.get(seen.track, (None, -math.inf))
        if seen.time_s >= until_s or not seen.landmarks.carried:
            before, light = light, estimate_light(self._model, seen.head, seen.picture)
            held_s = self.options.light_interval_s if _alike(before, light) else 0
            self._lights[seen.track] = light, seen.time_s + held_s
        return seen.fitted_pose, light

    def forget(self, track: int) -> None:
        self._lights.pop(track, None)


def _alike(a: Light | None, b: Light | None) -> bool:
    if a is None or b is None:
        return a is b
    apart_deg = math.hypot(a.azimuth_deg - b.azimuth_deg, a.elevation_deg - b.elevation_deg)
    return apart_deg * b.strength < _STEADY_LIGHT_DEG
