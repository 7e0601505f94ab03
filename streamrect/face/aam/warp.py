"""The piecewise affine warp between a face's own shape and the shape-free texture."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from streamrect.arrays import Floats, Indices, Pixels
from streamrect.face.aam.shape import ON_OUTLINE, POINTS, to_xy

TEXTURE_PX = 64
"""The side of a texture that the models see."""
DETAIL_PX = 192
"""The side of a texture that shots are painted from."""

_RINGS = (1.35, 4.0)
_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 16)


def to_texture(rgb: Pixels) -> Floats:
    """The logarithm of the levels, in which exposure, shading and skin tone add up."""
    return cv2.LUT(rgb, _LOG_LEVELS)


def to_rgb(texture: Floats) -> Pixels:
    return cv2.convertScaleAbs(np.maximum(cv2.exp(texture) - 16, 0))


def to_square(values: Floats, texels: Indices) -> Floats:
    """Lay out values for some of the coarse texture's texels, with 0 around them.

    The last axis holds each texel's channels in turn, and becomes rows, columns and channels.
    """
    stack, channels = values.shape[:-1], values.shape[-1] // len(texels)
    square = np.zeros((*stack, TEXTURE_PX * TEXTURE_PX, channels), np.float32)
    square[..., texels, :] = values.reshape(*stack, -1, channels)
    return square.reshape(*stack, TEXTURE_PX, TEXTURE_PX, channels)


def resized(texture: Floats, side_px: int) -> Floats:
    how = cv2.INTER_AREA if side_px < len(texture) else cv2.INTER_CUBIC
    return cv2.resize(texture, (side_px, side_px), interpolation=how)


def sample(image: Floats, at_px: Floats) -> Floats:
    """An image at a 2D array of complex positions."""
    x, y = (np.asarray(part - 0.5, np.float32) for part in (at_px.real, at_px.imag))
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True, eq=False)
class Warp:
    """Every class shares one shape-free frame: the mean frontal shape, in a unit square."""

    reference: Floats
    triangles: Indices
    """Over the shape's points, and two rings around them that carry the hair and the neck."""

    @classmethod
    def around(cls, reference: Floats) -> Self:
        """Takes a symmetric shape."""
        corners = to_xy(_with_rings(reference)).astype(np.float32) * 1000
        delaunay = cv2.Subdiv2D((-9000, -9000, 19000, 19000))
        delaunay.insert(corners.tolist())
        found = np.reshape(delaunay.getTriangleList(), (-1, 3, 1, 2))
        return cls(reference, np.abs(found - corners).sum(axis=-1).argmin(axis=-1))

    def positions(self, shape: Floats) -> Floats:
        """Where each texel of a detailed texture lies on a face of this shape."""
        return self._carry(self._triangle_of_texel, self.reference * DETAIL_PX, shape)

    def coarse_positions(self, shape: Floats) -> Floats:
        """The same for the models' texture. Both are linear in the shape."""
        return self._carry(self._triangle_of_coarse_texel, self.reference * TEXTURE_PX, shape)

    def paint(self, images: list[Floats], shape_px: Floats, side_px: int) -> list[Floats]:
        """Square pictures in which shape-free images have that shape."""
        at = self._carry(self._triangle_map(shape_px, side_px), shape_px, self.reference)
        return [sample(image, at * len(image)) for image in images]

    def stretch(self, shape: Floats) -> Floats:
        """How the area about each coarse texel grows in this shape. Negative where it is folded."""
        own, usual = (_areas(self._corners(each)) for each in (shape, self.reference))
        return np.asarray((own / usual)[self._triangle_of_coarse_texel], np.float32)

    @cached_property
    def face(self) -> Floats:
        """1 on the coarse texels within the face's outline, and 0 around it."""
        within = self.triangles.max(axis=1) < len(POINTS)
        return np.asarray(within[self._triangle_of_coarse_texel], np.float32)

    @cached_property
    def _triangle_of_texel(self) -> Indices:
        return self._triangle_map(self.reference * DETAIL_PX, DETAIL_PX)

    @cached_property
    def _triangle_of_coarse_texel(self) -> Indices:
        step = DETAIL_PX // TEXTURE_PX
        return self._triangle_of_texel[step // 2 :: step, step // 2 :: step].copy()

    def _corners(self, shape: Floats) -> Floats:
        corners: Floats = _with_rings(shape)[self.triangles]
        return corners

    def _triangle_map(self, shape_px: Floats, side_px: int) -> Indices:
        """The triangle over each pixel."""
        corners = self._corners(shape_px)
        sixteenths = np.rint((to_xy(corners) - 0.5) * 16).astype(np.int32)
        numbers = np.zeros((side_px, side_px), np.uint16)
        # Neighbours share their edges' pixels. A sliver's map is wild there, so it must lose them.
        for number in np.argsort(np.abs(_areas(corners))).tolist():
            cv2.fillConvexPoly(numbers, sixteenths[number], (number,), shift=4)
        return numbers.astype(np.intp)

    def _carry(self, triangle: Indices, shape_px: Floats, target: Floats) -> Floats:
        """Where each pixel goes as one shape becomes another: by z → a·z + b·z̄ + c."""
        (p, p1, p2), (q, q1, q2) = self._corners(shape_px).T, self._corners(target).T
        p1, p2, q1, q2 = p1 - p, p2 - p, q1 - q, q2 - q
        determinant = p1 * p2.conj() - p2 * p1.conj() + 1e-9
        a, b = (q1 * p2.conj() - q2 * p1.conj()) / determinant, (p1 * q2 - p2 * q1) / determinant
        c = q - a * p - b * p.conj()
        centres = np.arange(len(triangle), dtype=np.float32) + 0.5
        z = centres + 1j * centres[:, None]
        a, b, c = (each.astype(np.complex64).take(triangle) for each in (a, b, c))
        moved: Floats = a * z + b * z.conj() + c
        return moved


def _with_rings(shape: Floats) -> Floats:
    outline = shape[ON_OUTLINE]
    middle = outline.mean()
    return np.concatenate([shape, *(middle + size * (outline - middle) for size in _RINGS)])


def _areas(corners: Floats) -> Floats:
    """Of triangles, signed, and doubled."""
    first, second, third = corners.T
    areas: Floats = ((second - first).conj() * (third - first)).imag
    return areas
