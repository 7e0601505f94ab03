"""The lamp classes, as unit vectors in the camera's axes. A class is a row's number."""

import math

import numpy as np

from streamrect.arrays import Floats
from streamrect.face import rotation
from streamrect.frame import LampClass

COLUMNS = 5
"""The 15 lamps lie in three rows of this many: class = row × COLUMNS + column."""
MIRROR = np.array([-1, 1, 1])
"""Multiplies a direction to swap left and right."""


def _ring(off_axis_deg: float, count: int) -> list[Floats]:
    """Around the camera's axis, anticlockwise from the picture's right."""
    sine, cosine = math.sin(math.radians(off_axis_deg)), math.cos(math.radians(off_axis_deg))
    turns = np.arange(count) * math.tau / count
    return [np.array([sine * math.cos(turn), sine * math.sin(turn), cosine]) for turn in turns]


LAMPS: dict[int, Floats] = {
    13: np.array([*_ring(0, 1), *_ring(25, 8), *_ring(45, 4)]),
    15: np.array([rotation.direction(a, e) for e in (45, 0, -45) for a in (-90, -45, 0, 45, 90)]),
}


def nearest_class(lamps: Floats, toward: Floats) -> LampClass:
    index = int((lamps @ toward).argmax())
    return LampClass(index, *rotation.direction_angles(lamps[index]))
