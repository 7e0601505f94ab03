"""Frames built by hand, for driving one stage without the rest of the graph."""

import numpy as np

from streamrect.frame import Face, Frame, Light, Pose, Shot
from streamrect.picture import Picture
from streamrect.stage import Context, SourceInfo


def flat_picture(width=64, height=48, luma=90):
    """Read-only 4:2:0, as a decoder hands it over."""
    chroma = (height + 1) // 2, (width + 1) // 2
    planes = np.full((height, width), luma, np.uint8), *np.full((2, *chroma), 128, np.uint8)
    for plane in planes:
        plane.flags.writeable = False
    return Picture(*planes)


def a_shot(seed=0, quality=0.8, reasons=()):
    frontal, aligned = np.random.default_rng(seed).integers(0, 256, (2, 16, 16, 3), np.uint8)
    return Shot(frontal, aligned, frontal[..., 0].copy(), "arcface112", quality, reasons)


def a_face(track=1, **fields):
    usual = {
        "box_xywh": (20.0, 10.0, 24.0, 28.0),
        "score": 0.9,
        "pose": Pose(20.0, -5.0, 2.0),
        "light": Light(30.0, 10.0, 0.6),
    }
    return Face(track=track, **usual | fields)


def a_frame(index=0, source="door.mp4", **fields):
    usual = {"time_s": index / 30, "picture": flat_picture()}
    return Frame(source=source, index=index, **usual | fields)


def started(stage_type, options, out_dir, kinds):
    """`kinds` gives the kind of each source, by name."""
    sources = tuple(SourceInfo(name=name, kind=kind) for name, kind in kinds.items())
    source = sources[0] if stage_type.per_source else None
    stage = stage_type(options, Context(out_dir=out_dir, sources=sources, source=source))
    stage.start()
    return stage


def drive(stage, frames):
    """Every frame that the stage yields, its flush included."""
    return [out for frame in frames for out in stage.process(frame)] + list(stage.flush())
