"""Boxes, and square crops that may be tilted."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Box, Floats


@dataclass(frozen=True, slots=True)
class Crop:
    x_px: float
    y_px: float
    """The centre."""
    side_px: float
    roll_deg: float = 0.0
    """Clockwise, as the face's own roll."""

    def to_output(self, side_px: int) -> Floats:
        """The 2×3 map from the picture to this crop, upright, at the given size."""
        zoom, roll = side_px / self.side_px, math.radians(self.roll_deg)
        c, s = zoom * math.cos(roll), zoom * math.sin(roll)
        x, y, half = self.x_px, self.y_px, side_px / 2
        return np.array([[c, s, half - c * x - s * y], [-s, c, half + s * x - c * y]])


def transform(matrix: Floats, points: Floats) -> Floats:
    """Apply a 2×3 map to (n, 2) points."""
    moved: Floats = points @ matrix[:, :2].T + matrix[:, 2]
    return moved


def roll_deg(across_px: Floats, down_px: Floats) -> float:
    """From the eye line and the midline. The first shrinks to nothing in profile, so both vote."""
    return math.degrees(math.atan2(across_px[1] - down_px[0], across_px[0] + down_px[1]))


def box_around(points: Floats) -> Box:
    (left, right, *_), (top, bottom, *_) = (cv2.minMaxLoc(points[:, axis]) for axis in (0, 1))
    return left, top, right - left, bottom - top


def centre(box: Box) -> tuple[float, float]:
    return box[0] + box[2] / 2, box[1] + box[3] / 2


def shared_area(a: Box, b: Box) -> float:
    width = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    height = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    return max(width, 0) * max(height, 0)


def overlap(a: Box, b: Box) -> float:
    """Intersection over union."""
    shared = shared_area(a, b)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def covered(box: Box, by: Box) -> float:
    """The share of one box that lies in another."""
    return shared_area(box, by) / (box[2] * box[3])
