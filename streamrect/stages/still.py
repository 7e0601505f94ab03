"""The default face stages on one picture, in this process, for trainers."""

from pathlib import Path

from streamrect.frame import Face, Frame
from streamrect.picture import Picture
from streamrect.stage import Context, SourceInfo
from streamrect.stages.detect import Detect, DetectOptions
from streamrect.stages.estimate import FitEstimate, FitOptions
from streamrect.stages.landmark import FaceMeshOptions, Landmark
from streamrect.weights import fetch

_STILL = SourceInfo(name="still", kind="still")
_CONTEXT = Context(out_dir=Path(), sources=(_STILL,), source=_STILL)
_FACES_PER_SHORT_SIDE = 7


def fetch_weights() -> None:
    fetch([*Detect.weights, *Landmark.weights])


def largest_face(picture: Picture, profile_model: str | None = None) -> Face | None:
    """Of a portrait: the face is taken to fill a seventh of the short side at least."""
    least_px = max(min(picture.width, picture.height) / _FACES_PER_SHORT_SIDE, 20)
    frame = Frame(source=_STILL.name, index=0, time_s=0, picture=picture, last=True)
    for stage in (
        Detect(DetectOptions(min_face_px=least_px), _CONTEXT),
        Landmark(FaceMeshOptions(profile_model=profile_model), _CONTEXT),
        FitEstimate(FitOptions(), _CONTEXT),
    ):
        stage.start()
        (frame,) = stage.process(frame)
    return max(frame.faces, key=lambda face: face.box_xywh[3], default=None)
