"""The data that flows through a graph.

Axes: x to the picture's right, y up, z toward the camera. Positions in pixels have y down.
"""

from typing import Any

import numpy as np
from msgspec import Struct

from streamrect.arrays import Box, Floats, Pixels, shape_of
from streamrect.picture import Picture

CLEAR_GAIN = 0.1
"""The rise in quality that earns another shot, so a track never yields more than ten."""


class Detection(Struct, frozen=True):
    """A place where a face may be. Detections only start tracks."""

    box_xywh: Box
    score: float
    roll_deg: float = 0.0


class _Bulky(Struct, frozen=True):
    """Prints its arrays' shapes, and not their contents."""

    def __repr__(self) -> str:
        values = ((name, getattr(self, name)) for name in self.__struct_fields__)
        shown = (f"{k}={shape_of(v) if isinstance(v, np.ndarray) else repr(v)}" for k, v in values)
        return f"{type(self).__name__}({', '.join(shown)})"


class HeadFit(_Bulky, frozen=True, eq=False):
    """The head model laid over one face in one frame. It is never smoothed."""

    rotation: Floats
    """(3, 3), from the head's axes to the camera's."""
    px_per_cm: float
    origin_px: tuple[float, float]
    identity: Floats
    expression: Floats
    misfit: float = 0.0
    """How far the landmarks are from any head: about 1 on a face, and 3 or more off it."""


class HeadHint(_Bulky, frozen=True, eq=False):
    """What a landmark model saw of the head, beyond the places of its points."""

    head: HeadFit
    share: float
    """How far to believe it over a fit to the points, from 0 to 1."""
    covered: Floats
    """For each point, the chance that hair, a hand or the background shows in its place."""


class Landmarks(_Bulky, frozen=True, eq=False):
    scheme: str
    """Names the points' order: "mesh468" or "ibug68"."""
    points_px: Floats
    """A row for each: x, y and, in "mesh468", depth toward the camera on the same scale."""
    carried: bool = False
    """Moved rigidly from an earlier frame, so lips and lids may be a moment out of date."""
    hint: HeadHint | None = None


class Pose(Struct, frozen=True):
    """Relative to the line from camera to face: looking into the lens is all zeros."""

    yaw_deg: float
    """Positive turns the nose to the picture's right."""
    pitch_deg: float
    """Positive lifts the nose."""
    roll_deg: float
    """Positive is clockwise."""
    confidence: float = 1.0


class LampClass(Struct, frozen=True):
    """One of the fixed lamps that a classifier chooses between."""

    index: int
    azimuth_deg: float
    elevation_deg: float


class Light(Struct, frozen=True):
    """The direction from the face to the main lamp, in the camera's axes."""

    azimuth_deg: float
    elevation_deg: float
    strength: float
    """The directional share of the light: 0 is flat."""
    confidence: float = 1.0
    lamp_class: LampClass | None = None
    """Only from a method that classifies."""


class Shot(_Bulky, frozen=True, eq=False):
    """Pictures of one face, cut to a recognizer's template."""

    frontal: Pixels
    """RGB, synthesized."""
    aligned: Pixels
    """RGB, the untouched face under a 2D similarity transform."""
    mask: Pixels
    """Grey, over `frontal`: 255 where the face was observed, 0 where it was filled in."""
    template: str
    quality: float
    reasons: tuple[str, ...] = ()
    routine: bool = False
    """Made because every frame gets one, and not for being better than those before."""


class Face(Struct, kw_only=True):
    track: int
    box_xywh: Box
    score: float
    landmarks: Landmarks | None = None
    head: HeadFit | None = None
    pose: Pose | None = None
    light: Light | None = None
    raw_pose: Pose | None = None
    """The estimate before smoothing; None if nothing smoothed it."""
    raw_light: Light | None = None
    camera_pose: Pose | None = None
    """The pose relative to the camera's axis; known only with a field of view."""
    quality: float | None = None
    reasons: tuple[str, ...] = ()
    """What lowers the quality, worst first."""
    shot: Shot | None = None
    extras: dict[str, Any] = {}
    """Plugins' own values. A `Field` reads and writes them."""


class TrackEnd(Struct, kw_only=True):
    track: int
    first_frame: int
    last_frame: int
    shot: Shot | None = None
    """Fused over the whole track."""
    extras: dict[str, Any] = {}


class Frame(Struct, kw_only=True):
    """One picture and all that the stages so far have learnt about it."""

    source: str
    index: int
    """Counts decoded frames, so a drop shows as a gap."""
    time_s: float
    picture: Picture
    captured_unix_s: float | None = None
    """The wall clock when the frame arrived from its camera; None in a file."""
    corrupt: bool = False
    """A camera's frame that was damaged on the way, or predicted from one that was."""
    monochrome: bool = False
    """It has no colour, as under infrared light."""
    clock_break: bool = False
    """The camera's timestamps jumped or began anew, and `time_s` was carried over the break."""
    interruption: bool = False
    """No new frame, but notice that a camera has stopped: for now or, with `last`, for good.

    It repeats the number, times and picture of the frame before it, and has no faces. Open tracks
    end on it. A sink takes its `tracks_ended` and nothing else.
    """
    outage: str = ""
    """On an interruption: why, if the camera is moving to another node of a cluster."""
    last: bool = False
    """Every source ends with exactly one such frame, and open tracks end on it."""
    stopped: bool = False
    """It is `last` only because the run was stopped."""
    cut: bool | None = None
    """Whether a new scene begins here; None until a stage has looked."""
    preview: bytes | None = None
    """For the dashboard, where the pixels stay on another node: a small JPEG with overlays."""
    part: int = 0
    """Set by the engine, to put the parts of the input back in order."""
    detections: list[Detection] = []
    faces: list[Face] = []
    tracks_ended: list[TrackEnd] = []
    extras: dict[str, Any] = {}
