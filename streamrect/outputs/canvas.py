"""Drawing on a copy of a picture's YUV planes, so that a frame never passes through RGB."""

from functools import cache, lru_cache

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels, Size
from streamrect.picture import ColorMatrix, Picture, yuv_to_rgb

Color = tuple[int, int, int]
"""Red, green and blue."""
Point = tuple[float, float]
Planes = tuple[Pixels, ...]
"""Y, U and V, in limited range, with chroma at half the size."""

_SHIFT = 4
"""Bits of sub-pixel position, which let an overlay glide with a face rather than hop."""
_LIMITED_LUMA = (np.arange(256) * 219 / 255 + 16.5).astype(np.uint8)
_LIMITED_CHROMA = ((np.arange(256) - 128) * 224 / 255 + 128.5).astype(np.uint8)


class Canvas:
    """Limited-range 4:2:0, which every player takes, padded right and below to even sizes."""

    def __init__(self, picture: Picture) -> None:
        self.matrix = picture.matrix
        self.width, self.height = even(picture.width), even(picture.height)
        self.i420 = np.empty((self.height * 3 // 2, self.width), np.uint8)
        """The three planes, end to end."""
        chroma = self.i420[self.height :].reshape(2, self.height // 2, self.width // 2)
        self.planes: Planes = (self.i420[: self.height], *chroma)

        pad_px = self.height - picture.height, self.width - picture.width
        y, u, v = self.planes
        cv2.copyMakeBorder(picture.y, 0, pad_px[0], 0, pad_px[1], cv2.BORDER_REPLICATE, y)
        for source, plane in (picture.u, u), (picture.v, v):
            cv2.resize(source, plane.shape[::-1], plane)
        if picture.full_range:
            for plane, table in (y, _LIMITED_LUMA), (u, _LIMITED_CHROMA), (v, _LIMITED_CHROMA):
                cv2.LUT(plane, table, plane)

    def to_rgb(self) -> Pixels:
        y, u, v = self.planes
        return Picture(y, u, v, matrix=self.matrix).to_rgb()

    def lines(self, paths_px: Floats, color: Color, width_px: float) -> None:
        """Draw (paths, points, 2) as open strokes with round ends."""
        for plane, step, value in self._layers(color):
            thickness = max(round(width_px / step), 1)
            paths = list(_fixed_point(paths_px, step))
            cv2.polylines(plane, paths, False, value, thickness, cv2.LINE_AA, _SHIFT)

    def polygon(self, corners_px: Floats, color: Color) -> None:
        for plane, step, value in self._layers(color):
            cv2.fillConvexPoly(plane, _fixed_point(corners_px, step), value, cv2.LINE_AA, _SHIFT)

    def disc(self, centre_px: Floats, radius_px: float, color: Color) -> None:
        for plane, step, value in self._layers(color):
            centre = _fixed_point(centre_px, step).tolist()
            radius = round(radius_px / step * (1 << _SHIFT))
            cv2.circle(plane, centre, radius, value, cv2.FILLED, cv2.LINE_AA, _SHIFT)

    def paste(self, sprite: "Sprite", corner_px: Point) -> None:
        """Lay a sprite over the picture, moved inside it if need be."""
        width, height = sprite.size
        if width > self.width or height > self.height:
            return
        left = even(min(max(corner_px[0], 0), self.width - width))
        top = even(min(max(corner_px[1], 0), self.height - height))
        for plane, step, (values, alpha, rest) in zip(
            self.planes, (1, 2, 2), sprite.layers, strict=True
        ):
            region = plane[top // step :, left // step :][: height // step, : width // step]
            region[:] = cv2.blendLinear(values, region, alpha, rest)

    def _layers(self, color: Color) -> "zip[tuple[Pixels, int, float]]":
        return zip(self.planes, (1, 2, 2), _to_yuv(color, self.matrix), strict=True)


class Sprite:
    """A small RGB picture with rounded corners, converted once and pasted on many frames."""

    def __init__(self, rgb: Pixels, radius_px: float, matrix: ColorMatrix) -> None:
        """The picture's sides must be even."""
        self.size: Size = rgb.shape[1], rgb.shape[0]
        y, u, v = cv2.split(cv2.transform(rgb, _rgb_to_yuv(matrix)))
        alpha = _rounded_rectangle(self.size, radius_px)
        half = _halved(alpha)
        self.layers = [(y, alpha, 1 - alpha), *((_halved(c), half, 1 - half) for c in (u, v))]


def even(length_px: float) -> int:
    """Rounded up to a whole number of chroma samples."""
    return (int(length_px) + 1) // 2 * 2


def _fixed_point(points_px: Floats, step: int) -> Floats:
    # OpenCV puts pixel centres at whole numbers.
    return ((points_px / step - 0.5) * (1 << _SHIFT)).astype(np.int32)


def _halved(plane: Floats) -> Floats:
    return cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@lru_cache(maxsize=64)
def _rounded_rectangle(size: Size, radius_px: float) -> Floats:
    x, y = (np.maximum(abs(np.arange(n) + 0.5 - n / 2) - n / 2 + radius_px, 0) for n in size)
    coverage: Floats = np.clip(radius_px + 0.5 - np.hypot(x, y[:, None]), 0, 1).astype(np.float32)
    return coverage


@cache
def _to_yuv(color: Color, matrix: ColorMatrix) -> list[float]:
    values: list[float] = (_rgb_to_yuv(matrix) @ (*color, 1)).tolist()
    return values


@cache
def _rgb_to_yuv(matrix: ColorMatrix) -> Floats:
    return np.linalg.inv(np.vstack([yuv_to_rgb(matrix, False), (0, 0, 0, 1)]))[:3]
