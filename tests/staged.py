"""Scenes made by moving cut-outs of the sample's two people, and the face stages run on them."""

from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
from made_up import drive, started

from streamrect.frame import Frame
from streamrect.picture import Picture
from streamrect.stages.detect import Detect, DetectOptions
from streamrect.stages.estimate import FitEstimate, FitOptions
from streamrect.stages.frontalize import MeshFrontalize, MeshOptions
from streamrect.stages.landmark import FaceMeshOptions, Landmark
from streamrect.weights import FACE_DETECTOR, FACE_LANDMARKS, fetch

SAMPLE = Path(__file__).parent.parent / "samples" / "turning.mp4"
STAGES = {
    "detect": (Detect, DetectOptions),
    "landmark": (Landmark, FaceMeshOptions),
    "estimate": (FitEstimate, FitOptions),
    "frontalize": (MeshFrontalize, MeshOptions),
}
# For each person: a frame in which they face the camera, where they are, and their face's width.
FRONTS = {"left": (30, (299, 232), 165), "right": (39, (690, 244), 150)}


@cache
def sample_frames():
    with av.open(SAMPLE) as clip:
        return [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]


def room(width=640, height=360, seed=0):
    blotches = np.random.default_rng(seed).integers(90, 170, (9, 16, 1), np.uint8).repeat(3, axis=2)
    return cv2.resize(blotches, (width, height), interpolation=cv2.INTER_NEAREST)


def with_person(rgb, who, x_px, y_px, face_px=80, roll_deg=0):
    """A copy of the picture, with a head and chest whose face is centred there."""
    index, (x, y), width_px = FRONTS[who]
    source = sample_frames()[index]
    outline = np.zeros(source.shape[:2], np.float32)
    cv2.ellipse(
        outline, (x, y - 10), (round(0.55 * width_px), round(0.85 * width_px)), 0, 0, 360, 1, -1
    )
    cv2.ellipse(outline, (x, y + 2 * width_px), (round(0.7 * width_px), 215), 0, 0, 360, 1, -1)
    zoom = face_px / width_px
    source = cv2.GaussianBlur(source, (0, 0), 0.4 / zoom)
    move = cv2.getRotationMatrix2D((x, y), -roll_deg, zoom)
    move[:, 2] += x_px - x, y_px - y
    head, alpha = (cv2.warpAffine(layer, move, rgb.shape[1::-1]) for layer in (source, outline))
    return cv2.blendLinear(head, rgb, alpha, 1 - alpha)


def analyse(pictures, through="landmark", rate_hz=30, **options):
    """The frames that come out of the chain. Options are by stage: `detect={"min_face_px": 20}`."""
    fetch([FACE_DETECTOR, FACE_LANDMARKS])
    frames = [
        Frame(source="scene", index=index, time_s=index / rate_hz, picture=Picture.from_rgb(rgb))
        for index, rgb in enumerate(pictures)
    ]
    frames[-1].last = True
    for name, (stage, its_options) in STAGES.items():
        chosen = its_options(**options.get(name, {}))
        frames = drive(started(stage, chosen, Path(), {"scene": "video"}), frames)
        if name == through:
            return frames
    raise KeyError(through)


def middle(face):
    x, y, width, height = face.box_xywh
    return np.array([x + width / 2, y + height / 2])


def tracks(frames):
    """The first and last frame of each track, in the order they ended."""
    return [(end.first_frame, end.last_frame) for frame in frames for end in frame.tracks_ended]
