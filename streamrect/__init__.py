"""Streaming face video: tracks, head pose, light direction and frontal faces."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamrect.errors import Disconnected, StreamrectError, UsageError
    from streamrect.frame import Detection, Face, Frame, Landmarks, Light, Pose, Shot, TrackEnd
    from streamrect.picture import Picture
    from streamrect.publishing.events import (
        Event,
        GapEvent,
        PoseEvent,
        RestartEvent,
        RunEndEvent,
        ShotEvent,
        TrackEndEvent,
        TrackStartEvent,
    )
    from streamrect.publishing.subscriber import Subscriber
    from streamrect.stage import Context, Options, Source, SourceInfo, Stage

__all__ = [
    "Context",
    "Detection",
    "Event",
    "Disconnected",
    "Face",
    "Frame",
    "GapEvent",
    "Landmarks",
    "Light",
    "Options",
    "Picture",
    "Pose",
    "PoseEvent",
    "RestartEvent",
    "RunEndEvent",
    "Shot",
    "ShotEvent",
    "Source",
    "SourceInfo",
    "Stage",
    "StreamrectError",
    "Subscriber",
    "TrackEnd",
    "TrackEndEvent",
    "TrackStartEvent",
    "UsageError",
]
_PARTS = ("errors", "picture", "frame", "stage", "publishing.events", "publishing.subscriber")


def __getattr__(name: str) -> object:
    # Importing on first use keeps NumPy and OpenCV out of `streamrect --help`.
    if name in __all__:
        for part in _PARTS:
            module = import_module(f"{__name__}.{part}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
