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
    from streamrect.fields import Field
    from streamrect.frame import (
        Detection,
        Face,
        Frame,
        HeadFit,
        HeadHint,
        Landmarks,
        Light,
        Pose,
        Shot,
        TrackEnd,
    )
    from streamrect.outputs.images import encode_image
    from streamrect.outputs.names import file_stems
    from streamrect.outputs.record import face_fields, frame_fields, track_end_fields
    from streamrect.outputs.rows import face_rows
    from streamrect.picture import Picture
    from streamrect.pipeline import Pipeline, Session, Summary, analyze, frontalize
    from streamrect.publishing.events import (
        Event,
        GapEvent,
        OutageEvent,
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
    "Field",
    "Frame",
    "GapEvent",
    "HeadFit",
    "HeadHint",
    "Impostors",
    "LandmarkOptions",
    "LandmarkStage",
    "Landmarker",
    "Landmarks",
    "Light",
    "Options",
    "OutageEvent",
    "Picture",
    "Pipeline",
    "Pose",
    "PoseEvent",
    "RestartEvent",
    "RunEndEvent",
    "Session",
    "Shot",
    "ShotEvent",
    "Sighting",
    "Source",
    "SourceInfo",
    "Stage",
    "StreamrectError",
    "Subscriber",
    "Summary",
    "Tile",
    "TrackEnd",
    "TrackEndEvent",
    "TrackStartEvent",
    "UsageError",
    "Weights",
    "analyze",
    "encode_image",
    "face_fields",
    "face_rows",
    "file_stems",
    "frame_fields",
    "frontalize",
    "track_end_fields",
]
# Searched in this order, so the lighter come first.
_PARTS = (
    *("errors", "picture", "frame", "stage", "embedder", "fields"),
    *("outputs.images", "outputs.names", "outputs.record", "outputs.rows"),
    *("publishing.events", "publishing.subscriber", "stages.detect", "stages.landmark"),
    "pipeline",
)


def __getattr__(name: str) -> object:
    # Importing on first use keeps NumPy and OpenCV out of `streamrect --help`.
    if name in __all__:
        for part in _PARTS:
            module = import_module(f"{__name__}.{part}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
