"""The fields of a record, as plain values. Where a shot's pictures go is up to the sink.

Every number is made a Python number before it is rounded, so that a record is the same whether or
not its frame crossed a socket.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamrect.frame import Detection, Face, Frame, Landmarks, Light, Pose, TrackEnd

SCHEMA = 1
_FLAGS = ("corrupt", "monochrome", "clock_break")

Fields = dict[str, Any]


def frame_fields(frame: Frame) -> Fields:
    fields = {
        "schema": SCHEMA,
        "source": frame.source,
        "frame": int(frame.index),
        "time_s": _rounded(frame.time_s, 4),
        "width": frame.picture.width,
        "height": frame.picture.height,
    }
    if frame.captured_unix_s is not None:
        fields["captured_unix_s"] = _rounded(frame.captured_unix_s, 4)
    return fields | {flag: True for flag in _FLAGS if getattr(frame, flag)}


def detection_fields(found: Detection | Face) -> Fields:
    return {"box_xywh": _all_rounded(found.box_xywh, 1), "score": _rounded(found.score, 3)}


def face_fields(face: Face) -> Fields:
    fields = {
        "track": int(face.track),
        **detection_fields(face),
        "pose": face.pose and _pose(face.pose),
        "light": face.light and _light(face.light),
        "raw_pose": face.raw_pose and _pose(face.raw_pose),
        "raw_light": face.raw_light and _light(face.raw_light),
    }
    if face.camera_pose:
        fields["camera_pose"] = _pose(face.camera_pose)
    return fields | _quality(face.quality, face.reasons) | extra_fields(face)


def track_end_fields(end: TrackEnd) -> Fields:
    return {
        "track": int(end.track),
        "first_frame": int(end.first_frame),
        "last_frame": int(end.last_frame),
        **(_quality(end.shot.quality, end.shot.reasons) if end.shot else _quality(None, ())),
        **extra_fields(end),
    }


def extra_fields(owner: Frame | Face | TrackEnd, key: str = "extras") -> Fields:
    return {key: owner.extras} if owner.extras else {}


def landmark_fields(landmarks: Landmarks) -> Fields:
    points = landmarks.points_px.astype(np.float64).round(2)
    return {"scheme": landmarks.scheme, "points_px": points.tolist()}


def _pose(pose: Pose) -> Fields:
    return {
        "yaw_deg": _rounded(pose.yaw_deg, 2),
        "pitch_deg": _rounded(pose.pitch_deg, 2),
        "roll_deg": _rounded(pose.roll_deg, 2),
        "confidence": _rounded(pose.confidence, 3),
    }


def _light(light: Light) -> Fields:
    fields: Fields = {
        "azimuth_deg": _rounded(light.azimuth_deg, 2),
        "elevation_deg": _rounded(light.elevation_deg, 2),
        "strength": _rounded(light.strength, 3),
        "confidence": _rounded(light.confidence, 3),
    }
    if lamp := light.lamp_class:
        fields["lamp_class"] = {
            "index": int(lamp.index),
            "azimuth_deg": _rounded(lamp.azimuth_deg, 2),
            "elevation_deg": _rounded(lamp.elevation_deg, 2),
        }
    return fields


def _quality(quality: float | None, reasons: tuple[str, ...]) -> Fields:
    return {"quality": None if quality is None else _rounded(quality, 3), "reasons": reasons}


def _all_rounded(values: Iterable[float], digits: int) -> list[float]:
    return [_rounded(value, digits) for value in values]


def _rounded(value: float, digits: int) -> float:
    # Adding zero turns -0.0 into 0.0.
    return round(float(value), digits) + 0.0
