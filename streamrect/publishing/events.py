"""What a subscriber receives. Fields have the names and meanings that they have in the records."""

from typing import Any

import cv2
import numpy as np
from msgspec import Struct

from streamrect.arrays import Box, Pixels
from streamrect.errors import StreamrectError
from streamrect.frame import Light, Pose, Shot


class _Event(Struct, frozen=True, kw_only=True, tag_field="kind"):
    run: str
    """Random, and new each time that a publisher starts."""
    seq: int
    """Counts the run's events of every kind, from 1."""

    @property
    def position(self) -> str:
        """Give this to a new `Subscriber` as `since`, to go on after this event."""
        return f"{self.run}:{self.seq}"

    def __repr__(self) -> str:
        values = ((name, getattr(self, name)) for name in self.__struct_fields__)
        shown = (f"{n}=<{len(v)} bytes>" if type(v) is bytes else f"{n}={v!r}" for n, v in values)
        return f"{type(self).__name__}({', '.join(shown)})"


class _FrameEvent(_Event, frozen=True, kw_only=True):
    source: str
    frame: int
    time_s: float
    width: int
    height: int
    captured_unix_s: float | None
    """The publisher's wall clock when the frame arrived from its camera; None in a file."""
    corrupt: bool = False
    monochrome: bool = False
    clock_break: bool = False
    frame_extras: dict[str, Any] = {}
    """Plugins' values on the frame."""
    extras: dict[str, Any] = {}
    """Those on what the event is about: a face, the end of a track, or for a pose, the frame."""


class _FaceEvent(_FrameEvent, frozen=True, kw_only=True):
    track: int
    """Unique within the source and the run."""
    box_xywh: Box
    score: float
    pose: Pose | None
    light: Light | None
    camera_pose: Pose | None = None
    quality: float | None
    reasons: tuple[str, ...]


class TrackStartEvent(_FaceEvent, frozen=True, kw_only=True, tag="track_start"):
    """A face, on the first frame of its track."""


class ShotEvent(_FaceEvent, frozen=True, kw_only=True, tag="shot"):
    """A face's pictures, as PNG: early in a track, and again when a clearly better view comes."""

    quality: float
    template: str
    frontal: bytes
    aligned: bytes
    mask: bytes

    def decode(self) -> Shot:
        """The pictures as arrays."""
        frontal, aligned, mask = map(_pixels, (self.frontal, self.aligned, self.mask))
        return Shot(frontal, aligned, mask, self.template, self.quality, self.reasons)


class TrackEndEvent(_FrameEvent, frozen=True, kw_only=True, tag="track_end"):
    """The end of a track, with the shot fused over all of it. `frame` is where it was noticed."""

    track: int
    first_frame: int
    last_frame: int
    quality: float | None
    reasons: tuple[str, ...]
    template: str | None
    frontal: bytes | None
    aligned: bytes | None
    mask: bytes | None

    def decode(self) -> Shot | None:
        """The pictures as arrays; None if the track yielded no shot."""
        if not (self.frontal and self.aligned and self.mask and self.template):
            return None
        frontal, aligned, mask = map(_pixels, (self.frontal, self.aligned, self.mask))
        return Shot(frontal, aligned, mask, self.template, self.quality or 0.0, self.reasons)


class FacePoints(Struct, frozen=True):
    scheme: str
    points_px: list[list[float]]


class FacePose(Struct, frozen=True, kw_only=True):
    track: int
    box_xywh: Box
    score: float
    pose: Pose | None
    light: Light | None
    raw_pose: Pose | None
    raw_light: Light | None
    camera_pose: Pose | None = None
    quality: float | None
    reasons: tuple[str, ...]
    landmarks: FacePoints | None = None
    extras: dict[str, Any] = {}


class PoseEvent(_FrameEvent, frozen=True, kw_only=True, tag="pose"):
    """One for each frame, with or without faces, if the publisher has `zmq.pose` set."""

    faces: list[FacePose]


class OutageEvent(_FrameEvent, frozen=True, kw_only=True, tag="outage"):
    """A camera is moving to another node, and goes unseen from `frame` until its next event."""

    reason: str


class RunEndEvent(_Event, frozen=True, kw_only=True, tag="run_end"):
    """The run's last event. Every track has ended before it."""


class GapEvent(_Event, frozen=True, kw_only=True, tag="gap"):
    """The events from `first_seq` to `seq` left the history before they were fetched."""

    first_seq: int
    lost: dict[str, int] | None
    """How many of them this subscriber wanted, by kind; None if too long ago to be counted."""


class RestartEvent(_Event, frozen=True, kw_only=True, tag="restart"):
    """Another run now answers, and its events follow. Its track numbers may start again."""

    previous: str
    """The position reached in the run before. Whatever that run had after it is gone."""


Event = (
    TrackStartEvent
    | ShotEvent
    | TrackEndEvent
    | PoseEvent
    | OutageEvent
    | RunEndEvent
    | GapEvent
    | RestartEvent
)


def _pixels(encoded: bytes) -> Pixels:
    pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise StreamrectError("an event holds a picture that cannot be decoded")
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
