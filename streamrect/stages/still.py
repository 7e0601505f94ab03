"""The default face stages on one picture, in this process, for trainers."""

from pathlib import Path

from streamrect.frame import Face, Frame
from streamrect.picture import Picture
from streamrect.stage import Context, SourceInfo
from streamrect.stages.detect import Detect, DetectOptions
from streamrect.stages.estimate import EstimateOptions, FitEstimate
from streamrect.stages.landmark import Landmark, LandmarkOptions
from streamrect.weights import fetch

_STILL = SourceInfo(name="still", kind="still")
_CONTEXT = Context(out_dir=Path(), sources=(_STILL,), source=_STILL)
_FACES_PER_SHORT_SIDE = 7


def fetch_weights() -> None:
    fetch([*Detect.weights, *Landmark.weights])


def largest_face(picture: Picture) -> Face | None:
    """Of a portrait: the face is taken to fill a seventh of the short side at least."""
    least_px = max(min(picture.width, picture.height) / _FACES_PER_SHORT_SIDE, 20)
    frame = Frame(source=_STILL.name, index=0, time_s=0, picture=picture, last=True)
    for stage in (
        Detect(DetectOptions(min_face_px=least_px), _CONTEXT),
        Landmark(LandmarkOptions(), _CONTEXT),
        FitEstimate(EstimateOptions(), _CONTEXT),
    ):
        stage.start()
        (frame,) = stage.process(frame)
    return max(frame.faces, key=lambda face: face.box_xywh[3], default=None)
