"""The classes of pose and light, and which of them an estimate falls in.

Faces are symmetric on the whole, so a class serves its mirror image too.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from streamrect.arrays import Floats
from streamrect.face import rotation
from streamrect.frame import Light, Pose

POSES_DEG = (
    *((yaw_deg, 0) for yaw_deg in (0, 20, 40, 62, 85)),
    *((yaw_deg, pitch_deg) for yaw_deg in (0, 40) for pitch_deg in (-25, 25)),
)
LIGHTS = {
    "even": Light(0, 12, 0.55),
    "left": Light(-65, 12, 0.85),
    "right": Light(65, 12, 0.85),
    "above": Light(0, 65, 0.85),
    "below": Light(0, -40, 0.85),
}

_MIRROR = np.array([-1, 1, 1])


class ViewClass(NamedTuple):
    yaw_deg: int
    pitch_deg: int
    light: str

    @property
    def pose(self) -> Pose:
        return Pose(self.yaw_deg, self.pitch_deg, 0)

    @property
    def symmetric(self) -> bool:
        return self.yaw_deg == 0 and LIGHTS[self.light].azimuth_deg == 0

    def __str__(self) -> str:
        return f"{self.yaw_deg},{self.pitch_deg},{self.light}"


FRONTAL = ViewClass(0, 0, "even")
CLASSES = tuple(
    ViewClass(yaw_deg, pitch_deg, light)
    for yaw_deg, pitch_deg in POSES_DEG
    for light in LIGHTS
    if (yaw_deg, light) != (0, "left")
)


def nearest_class(
    pose: Pose, light: Light | None, among: Iterable[ViewClass] = CLASSES
) -> tuple[ViewClass, bool]:
    """The class, and whether the picture must be mirrored to belong to it.

    Pose decides first. Camera and lamp are compared in the head's axes, where a tilt of the whole
    picture changes neither.
    """
    turn = _turn(pose)
    lamp = _lamp(light or LIGHTS["even"]) @ turn

    def distances(candidate: tuple[ViewClass, bool]) -> tuple[float, float]:
        view_class, mirrored = candidate
        its_turn, side = _class_turn(view_class), _MIRROR if mirrored else 1
        # A lamp on the camera's axis lights a face as evenly as no lamp, so depth does not count.
        across = (its_turn @ (side * lamp) - _lamp(LIGHTS[view_class.light]))[:2]
        return -round(float(its_turn[2] @ (side * turn[2])), 9), round(float(across @ across), 9)

    return min(((each, mirrored) for each in among for mirrored in (False, True)), key=distances)


def apart(first: ViewClass, second: ViewClass) -> float:
    """The chord between two classes' lines of sight."""
    return float(np.linalg.norm(_class_turn(first)[2] - _class_turn(second)[2]))


def _turn(pose: Pose) -> Floats:
    return rotation.from_angles(pose.yaw_deg, pose.pitch_deg, pose.roll_deg)


@cache
def _class_turn(view_class: ViewClass) -> Floats:
    return _turn(view_class.pose)


def _lamp(light: Light) -> Floats:
    return light.strength * rotation.direction(light.azimuth_deg, light.elevation_deg)
