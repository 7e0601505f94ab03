"""The face chart: the mean head seen from the front, as a grid of 3D points.

Every picture of a track is unwarped into this one square, so that they can be compared and fused.
The output is frontal too, so the chart has detail exactly where the output needs it, and it is a
height field, on which visibility and cast shadows are a running maximum.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.face.tone import LUMA

GRID = 96
TEXTURE_PX = 2 * GRID
SIDE_CM = 24.0
TOP_CM = 14.0
CELL_CM = SIDE_CM / GRID
ACROSS_CM = CELL_CM * (np.arange(GRID, dtype=np.float32) - (GRID - 1) / 2)
HEIGHTS_CM = TOP_CM - CELL_CM * (np.arange(GRID, dtype=np.float32)[:, None] + 0.5)
_TRIM_CM = np.interp(HEIGHTS_CM, (-2, -1, 0.5, 3), (0, 0.6, 1.1, 1.4)).astype(np.float32)
"""How far ears and hair stand out from the head, row by row."""


@dataclass(frozen=True, eq=False)
class Chart:
    mean: Floats
    """(GRID, GRID, 3). Around the head it runs on as a flat skirt."""
    modes: Floats
    mean_face: Floats
    """The average person's linear colour, at the texture's size."""
    silhouette: Floats
    """1 on the head and neck, 0 around them, at the texture's size."""
    face: Floats
    """1 on the face proper, fading to 0 at its outline."""
    skin: Floats
    """1 where the face is usually bare skin."""
    features: Floats
    """1 on the eyes and the mouth, which change from moment to moment."""

    @cached_property
    def normals(self) -> Floats:
        return normals(self.mean[..., 2].copy())

    @cached_property
    def reach(self) -> Floats:
        """On the grid: 1 on the face to its outline, fading to 0 a little past it."""
        reach: Floats = np.minimum(1.6 * cv2.GaussianBlur(self.face, (0, 0), 1.5), 1)
        return reach

    @cached_property
    def inner_face(self) -> Floats:
        """On the grid: 1 well within the face's outline."""
        return ramp(cv2.GaussianBlur(self.face, (0, 0), 3), 0.85, 0.99)

    @cached_property
    def mean_luma(self) -> Floats:
        """On the grid, relative to that of the skin."""
        luma: Floats = from_texture(self.mean_face) @ LUMA
        return luma / float(np.vdot(luma, self.skin) / self.skin.sum())

    @cached_property
    def recess_cm(self) -> Floats:
        """On the grid: how far to fold the skirt back, so that ears and hair land on it."""
        outside_cm = self._outside_cm
        recess: Floats = 1.5 * ramp(outside_cm, 0, 0.4) + 2.6 * np.minimum(outside_cm, 2.5)
        recess += 3 * ramp(self.face, 0.6, 0.1) * ramp(HEIGHTS_CM, -5.5, -7.5)
        return recess

    @cached_property
    def figure(self) -> Floats:
        """The silhouette with room for ears and hair, at the texture's size."""
        return ramp(to_texture(self._outside_cm - _TRIM_CM), 0.4, 0.1)

    @cached_property
    def creases(self) -> Floats:
        """The shadows behind the cheek and under the jaw, which show only from the front."""
        off_face = ramp(self.face, 0.8, 0.1)
        by_ear = ramp(self._outside_cm, 0, 0.25) * ramp(self._outside_cm, 1.3, 0.3)
        by_ear *= ramp(HEIGHTS_CM, 7, 4)
        return to_texture((1 - 0.45 * off_face * ramp(HEIGHTS_CM, 3, -3)) * (1 - 0.4 * by_ear))

    @cached_property
    def _outside_cm(self) -> Floats:
        outside = (self.silhouette < 0.5).astype(np.uint8)
        texels = cv2.GaussianBlur(cv2.distanceTransform(outside, cv2.DIST_L2, 5), (0, 0), 1.5)
        return from_texture(texels) * (SIDE_CM / TEXTURE_PX)


def to_grid(points_cm: Floats) -> Floats:
    """From the head's x and y to continuous grid coordinates."""
    cells: Floats = (points_cm[..., :2] - (-SIDE_CM / 2, TOP_CM)) * (1 / CELL_CM, -1 / CELL_CM)
    return cells


def to_texture(grid: Floats) -> Floats:
    return cv2.resize(grid, (TEXTURE_PX, TEXTURE_PX), interpolation=cv2.INTER_LINEAR)


def from_texture(texture: Floats) -> Floats:
    return cv2.resize(texture, (GRID, GRID), interpolation=cv2.INTER_AREA)


def normals(depth_cm: Floats) -> Floats:
    """(GRID, GRID, 3) unit normals of a height field."""
    dx, dy = (cv2.Sobel(depth_cm, -1, *d, scale=1 / (8 * CELL_CM)) for d in ((1, 0), (0, 1)))
    nz = 1 / np.sqrt(1 + dx * dx + dy * dy)
    return np.dstack([-dx * nz, dy * nz, nz])


def hidden_cm(depth_cm: Floats, toward: Floats) -> Floats:
    """How far each cell lies below the horizon, as seen from a direction. 0 is in plain view."""
    x, y, z = toward.tolist()
    sideways, size = math.hypot(x, y), (GRID, GRID)
    # Turn the grid so that the rays come from the left, and tilt it so that they are level.
    turn = cv2.getRotationMatrix2D(((GRID - 1) / 2,) * 2, 180 - math.degrees(math.atan2(y, x)), 1)
    height = cv2.warpAffine(depth_cm, turn, size, borderMode=cv2.BORDER_REPLICATE) * sideways
    height += np.arange(GRID, dtype=np.float32) * (CELL_CM * z)
    below = np.maximum.accumulate(height, axis=1) - height
    return cv2.warpAffine(below, turn, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def spread(values: Floats, weights: Floats, cells: float) -> Floats:
    """A weighted blur, which carries known values a little way into the gaps and then fades."""
    total, share = (cv2.GaussianBlur(a, (0, 0), cells) for a in (weigh(values, weights), weights))
    return weigh(total, 1 / np.maximum(share, 0.15))


def sample(image: Floats, at_px: Floats) -> Floats:
    """The image at a field of continuous positions."""
    x, y = cv2.split(at_px - np.float32(0.5))
    return cv2.remap(image, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def weigh(values: Floats, weights: Floats) -> Floats:
    """Multiply every channel by one plane."""
    return cv2.multiply(values, cv2.merge((weights,) * (values.size // weights.size)))


def mix(under: Floats, over: Floats, opacity: Floats) -> Floats:
    return under + weigh(over - under, opacity)


def ramp(value: Floats, start: float, end: float) -> Floats:
    """A smooth step from 0 at the start to 1 at the end."""
    t = np.clip((value - start) / (end - start), 0, 1)
    step: Floats = t * t * (3 - 2 * t)
    return step


def invert(moved_px: Floats, side_px: int) -> Floats:
    """Given where each cell lands in a square picture, the grid position of each of its pixels.

    Two passes of linear interpolation, along rows and then columns (Catmull and Smith 1980).
    Where cells fold over one another, as closed lips do, the first stays in front.
    """
    cells = np.arange(GRID) + 0.5
    column, y_px = _resample(
        moved_px[..., 0], (np.tile(cells, (GRID, 1)), moved_px[..., 1]), side_px
    )
    column, row = _resample(y_px.T, (column.T, np.tile(cells, (side_px, 1))), side_px)
    return np.dstack([column.T, row.T]).astype(np.float32)


def _resample(at_px: Floats, fields: tuple[Floats, Floats], side_px: int) -> list[Floats]:
    # Laying the rows end to end makes it one call.
    starts = np.arange(len(at_px))[:, None] * (16.0 * side_px)
    known = (np.maximum.accumulate(at_px, axis=1) + starts).ravel()
    wanted = np.arange(side_px) + 0.5 + starts
    return [np.interp(wanted, known, field.ravel()) for field in fields]
