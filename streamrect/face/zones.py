"""Areas of the picture where faces are, or are not, looked for."""

from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Box, Floats, Mask

Zone = tuple[float | tuple[float, float], ...]
"""In shares of the picture's width and height: a box, or the corners of a polygon."""

_SIDE = 512


@dataclass(frozen=True, eq=False)
class Zones:
    allowed: Mask

    def allows(self, x: float, y: float) -> bool:
        """Whether a face may have its centre here. Past the picture's edge counts as on it."""
        column, row = (min(max(int(share * _SIDE), 0), _SIDE - 1) for share in (x, y))
        return bool(self.allowed[row, column])

    def allows_some(self, box: Box) -> bool:
        x, y, width, height = (share * _SIDE for share in box)
        rows = slice(max(int(y), 0), int(y + height) + 1)
        return bool(self.allowed[rows, max(int(x), 0) : int(x + width) + 1].any())


def draw_zones(include: tuple[Zone, ...], exclude: tuple[Zone, ...]) -> Zones:
    """With nothing included, everything is. Exclusion wins."""
    allowed = np.full((_SIDE, _SIDE), not include, np.uint8)
    for zones, value in ((include, 1), (exclude, 0)):
        for zone in zones:
            cv2.fillPoly(allowed, [np.rint(corners(zone) * _SIDE).astype(np.int32)], (value,))
    return Zones(allowed)


def corners(zone: Zone) -> Floats:
    kinds = {isinstance(item, tuple) for item in zone}
    if kinds == {False} and len(zone) == 4:
        x, y, width, height = np.array(zone)
        points = np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])
    elif kinds == {True} and len(zone) >= 3:
        points = np.array(zone)
    else:
        raise ValueError(
            f"zone {zone} is neither [left, top, width, height] nor three or more [x, y] corners"
        )
    if not (points.min() >= 0 and points.max() <= 1 + 1e-9):
        raise ValueError(
            f"zone {zone} leaves the picture: give shares of its width and height, from 0 to 1"
        )
    if not np.ptp(points, axis=0).all():
        raise ValueError(f"zone {zone} is empty")
    return points
