"""Streaming face video: tracks, head pose, light direction and frontal faces."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamrect.errors import StreamrectError, UsageError
    from streamrect.frame import Detection, Face, Frame, Landmarks, Light, Pose, Shot, TrackEnd
    from streamrect.picture import Picture
    from streamrect.stage import Context, Options, Source, SourceInfo, Stage

__all__ = [
    "Context",
    "Detection",
    "Face",
    "Frame",
    "Landmarks",
    "Light",
    "Options",
    "Picture",
    "Pose",
    "Shot",
    "Source",
    "SourceInfo",
    "Stage",
    "StreamrectError",
    "TrackEnd",
    "UsageError",
]


def __getattr__(name: str) -> object:
    # Importing on first use keeps NumPy and OpenCV out of `streamrect --help`.
    if name in __all__:
        for part in ("errors", "picture", "frame", "stage"):
            module = import_module(f"{__name__}.{part}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
