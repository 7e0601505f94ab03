"""Streaming face video: tracks, head pose, light direction and frontal faces."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamrect.boxes import Crop
    from streamrect.embedder import Embedder, Impostors
    from streamrect.errors import Disconnected, StreamrectError, UsageError
    from streamrect.face.detection import Tile
    from streamrect.face.landmarks import Sighting
    from streamrect.face.tracking import Landmarker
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
    from streamrect.stages.detect import DetectStage
    from streamrect.stages.landmark import LandmarkOptions, LandmarkStage
    from streamrect.weights import Weights

__all__ = [
    "Context",
    "Crop",
    "DetectStage",
    "Detection",
    "Disconnected",
    "Embedder",
    "Event",
    "Face",
    "Frame",
    "GapEvent",
    "Impostors",
    "LandmarkOptions",
    "LandmarkStage",
    "Landmarker",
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
    "Sighting",
    "Source",
    "SourceInfo",
    "Stage",
    "StreamrectError",
    "Subscriber",
    "Tile",
    "TrackEnd",
    "TrackEndEvent",
    "TrackStartEvent",
    "UsageError",
    "Weights",
]
# Searched in this order, so the lighter come first.
_PARTS = (
    *("errors", "picture", "frame", "stage", "embedder"),
    *("publishing.events", "publishing.subscriber", "stages.detect", "stages.landmark"),
)


def __getattr__(name: str) -> object:
    # Importing on first use keeps NumPy and OpenCV out of `streamrect --help`.
    if name in __all__:
        for part in _PARTS:
            module = import_module(f"{__name__}.{part}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
