"""From a fitted head to the pose that is reported, and the shape that a track keeps."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamrect.arrays import Box, Floats, Size
from streamrect.boxes import centre
from streamrect.face import rotation
from streamrect.face.scheme import Scheme
from streamrect.frame import HeadFit, Landmarks, Pose

_LEAST_FIT = 0.17


class ShapeMemory:
    """A person's head shape: the mean of what each frame suggests, by confidence."""

    def __init__(self) -> None:
        self._total: Floats | float = 0.0
        self._weight = 0.0

    def refine(self, head: HeadFit, confidence: float) -> HeadFit:
        weight = confidence**2 + 1e-6
        self._total = self._total + weight * head.identity.astype(float)
        self._weight += weight
        return replace(head, identity=np.asarray(self._total / self._weight, np.float32))


def fit_head(scheme: Scheme, landmarks: Landmarks) -> HeadFit:
    """The fit to the points, drawn toward the landmark model's own view of the head."""
    hint = landmarks.hint
    if hint and hint.share == 1:
        return hint.head
    fitted = scheme.fit(landmarks.points_px)
    return _between(fitted, hint.head, hint.share) if hint else fitted


def moved_with(head: HeadFit, before: HeadFit, now: HeadFit) -> HeadFit:
    """The head after the same motion that another view of it made."""
    (x, y), (x_before, y_before), (x_now, y_now) = (h.origin_px for h in (head, before, now))
    return replace(
        head,
        rotation=now.rotation @ before.rotation.T @ head.rotation,
        px_per_cm=head.px_per_cm * now.px_per_cm / before.px_per_cm,
        origin_px=(x + x_now - x_before, y + y_now - y_before),
    )


def _between(a: HeadFit, b: HeadFit, share: float) -> HeadFit:
    def mixed(first: Any, second: Any) -> Any:
        return first + share * (second - first)

    apart_rad = rotation.to_vector(a.rotation.T @ b.rotation)
    return HeadFit(
        a.rotation @ rotation.from_vector(share * apart_rad),
        mixed(a.px_per_cm, b.px_per_cm),
        (mixed(a.origin_px[0], b.origin_px[0]), mixed(a.origin_px[1], b.origin_px[1])),
        mixed(a.identity, b.identity),
        mixed(a.expression, b.expression),
        mixed(a.misfit, b.misfit),
    )


def pose_of(head: HeadFit, score: float) -> Pose | None:
    """None if the landmarks are not on a face: they then often read as frontal."""
    by_fit = score**2 / (1 + (head.misfit / 3) ** 4)
    if by_fit < _LEAST_FIT:
        return None
    by_turn = float(np.interp(off_axis_deg(head), (35, 60, 90), (1, 0.7, 0.5)))
    by_size = min(head.px_per_cm / 2.5, 1)
    return Pose(*rotation.to_angles(head.rotation), by_fit * by_turn * by_size)


def off_axis_deg(head: HeadFit) -> float:
    """How far the nose points away from the camera."""
    return math.degrees(math.acos(min(max(float(head.rotation[2, 2]), -1), 1)))


def camera_pose(pose: Pose, box: Box, size: Size, fov_deg: float) -> Pose:
    """Restate a pose relative to the camera's axis, rather than to the line of sight."""
    x, y = centre(box)
    focal_px = size[0] / 2 / math.tan(math.radians(fov_deg) / 2)
    to_camera = np.array([size[0] / 2 - x, y - size[1] / 2, focal_px])
    axis = np.cross((0, 0, 1), to_camera)
    length = float(np.linalg.norm(axis))
    sight = rotation.from_vector(axis * math.atan2(length, focal_px) / max(length, 1e-9))
    turn = sight @ rotation.from_angles(pose.yaw_deg, pose.pitch_deg, pose.roll_deg)
    return Pose(*rotation.to_angles(turn), pose.confidence)
