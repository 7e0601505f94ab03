"""A frame's pixels, left in the decoder's YUV so that stages convert only what they look at.

Coordinates are continuous: the picture spans (0, 0) to (width, height), and the first pixel's
centre is (0.5, 0.5).
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, Self

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels, Size, shape_of
from streamrect.errors import StreamrectError

ColorMatrix = Literal["bt601", "bt709", "bt2020"]
MOST_SIDE_PX, MOST_PIXELS = 32_768, 250_000_000
"""Above the largest photographs that phones take."""
PAST_THE_LIMIT = f"past the limit of {MOST_PIXELS // 10**6} megapixels and {MOST_SIDE_PX:,} a side"

_RED_AND_BLUE_IN_LUMA = {
    "bt601": (0.299, 0.114),
    "bt709": (0.2126, 0.0722),
    "bt2020": (0.2627, 0.0593),
}


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Picture:
    """Upright, square-pixel, 8-bit planar YUV. Chroma may be subsampled.

    The planes may be read-only views of shared memory, valid until the stage yields the frame.
    """

    y: Pixels
    u: Pixels
    v: Pixels
    full_range: bool = False
    matrix: ColorMatrix = "bt601"

    def __post_init__(self) -> None:
        planes = (self.y, self.u, self.v)
        if any(p.ndim != 2 or p.dtype != np.uint8 for p in planes) or self.u.shape != self.v.shape:
            raise ValueError(
                "a picture takes three 2D uint8 planes, with u and v of one size; "
                f"got {', '.join(map(shape_of, planes))}"
            )
        if max(self.y.shape) > MOST_SIDE_PX or self.y.size > MOST_PIXELS:
            raise StreamrectError(too_large(self.width, self.height))

    def __repr__(self) -> str:
        return f"Picture({self.width}x{self.height}, {self.matrix})"

    @classmethod
    def from_rgb(cls, rgb: Pixels, *, bgr: bool = False) -> Self:
        """From 8-bit rows of RGB, RGBA or grey. `bgr` is for OpenCV's order."""
        if not (isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.size) or (
            rgb.ndim != 2 and rgb.shape[2:] not in ((1,), (3,), (4,))
        ):
            got = shape_of(rgb) if isinstance(rgb, np.ndarray) else type(rgb).__name__
            raise ValueError(f"a picture is uint8[height, width, 3], or grey; got {got}")
        if rgb.shape[2:] == (4,):  # What is transparent shows as white, as in most viewers.
            alpha = cv2.merge([rgb[..., 3]] * 3)
            rgb = cv2.add(cv2.multiply(rgb[..., :3], alpha, scale=1 / 255), cv2.bitwise_not(alpha))
        if rgb.size == rgb.shape[0] * rgb.shape[1]:
            rgb = cv2.cvtColor(rgb, cv2.COLOR_GRAY2RGB)
        y, v, u = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_BGR2YCrCb if bgr else cv2.COLOR_RGB2YCrCb))
        return cls(y, u, v, full_range=True)

    @staticmethod
    @lru_cache(maxsize=64)
    def blank(size: Size) -> "Picture":
        """Mid-grey, and taking no memory."""
        plane = np.broadcast_to(np.uint8(128), size[::-1])
        return Picture(plane, plane, plane)

    @property
    def is_blank(self) -> bool:
        return not any(self.y.strides)

    @property
    def width(self) -> int:
        return int(self.y.shape[1])

    @property
    def height(self) -> int:
        return int(self.y.shape[0])

    def to_rgb(self) -> Pixels:
        """Convert the whole picture. That costs as much as decoding it: prefer `warp_rgb`."""
        u, v = (cv2.resize(plane, (self.width, self.height)) for plane in (self.u, self.v))
        return self._rgb(self.y, u, v)

    def warp_rgb(self, to_output: Floats, size: Size) -> Pixels:
        """Cut out a region, given the 2×3 map from picture to output. Outside is black."""
        steps = (round(self.width / self.u.shape[1]), round(self.height / self.u.shape[0]), 1)
        u, v = (_warp(plane, to_output * steps, size, 128) for plane in (self.u, self.v))
        return self._rgb(_warp(self.y, to_output, size, 0), u, v)

    def warp_gray(self, to_output: Floats, size: Size) -> Pixels:
        """Like `warp_rgb`, for full-range luma alone."""
        luma = _warp(self.y, to_output, size, 0)
        return luma if self.full_range else cv2.LUT(luma, _TO_FULL_RANGE)

    def _rgb(self, y: Pixels, u: Pixels, v: Pixels) -> Pixels:
        return cv2.transform(cv2.merge((y, u, v)), yuv_to_rgb(self.matrix, self.full_range))


def too_large(width: int, height: int) -> str:
    return f"a picture of {width}x{height} is {PAST_THE_LIMIT}"


_TO_FULL_RANGE = np.clip((np.arange(256) - 16) * 255 / 219, 0, 255).round().astype(np.uint8)


@cache
def yuv_to_rgb(matrix: ColorMatrix, full_range: bool) -> Floats:
    red, blue = _RED_AND_BLUE_IN_LUMA[matrix]
    green = 1 - red - blue
    mix = np.array(
        [
            [1, 0, 2 * (1 - red)],
            [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
            [1, 2 * (1 - blue), 0],
        ]
    )
    if not full_range:
        mix *= (255 / 219, 255 / 224, 255 / 224)
    return np.column_stack([mix, -mix @ (0 if full_range else 16, 128, 128)])


def _warp(plane: Pixels, to_output: Floats, size: Size, outside: int) -> Pixels:
    (a, b, x), (c, d, y) = cv2.invertAffineTransform(to_output).tolist()
    step_px = math.sqrt(abs(a * d - b * c))
    if step_px >= 2:
        # Bilinear sampling would skip pixels and alias, so halve the region first.
        halvings = int(math.log2(step_px))
        cell = 1 << halvings
        width, height = size
        left, right = _span(x, a * width, b * height, cell, plane.shape[1])
        top, bottom = _span(y, c * width, d * height, cell, plane.shape[0])
        if right <= left or bottom <= top:
            return np.full((height, width), outside, np.uint8)
        plane = plane[top:bottom, left:right]
        for _ in range(halvings):
            plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        a, b, x, c, d, y = (value / cell for value in (a, b, x - left, c, d, y - top))
    # OpenCV puts pixel centres at whole numbers.
    to_plane = np.array([[a, b, x + (a + b - 1) / 2], [c, d, y + (c + d - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(plane, to_plane, size, flags=flags, borderValue=(outside,))


def _span(start: float, first: float, second: float, cell: int, limit: int) -> tuple[int, int]:
    """The whole cells that cover a parallelogram's extent along one axis."""
    low = start + min(first, 0) + min(second, 0)
    high = start + max(first, 0) + max(second, 0)
    return max(int(low // cell) - 1, 0) * cell, min(int(high // cell) + 2, limit // cell) * cell
