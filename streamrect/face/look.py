"""A person's coarse colours: enough to tell who came out from behind whom, and no more."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from streamrect.arrays import Box, Floats
from streamrect.boxes import centre
from streamrect.picture import Picture

_ROWS, _SAMPLES = 12, 4
_TOP, _BOTTOM, _HALF_WIDTH = -0.7, 1.7, 0.25
"""A strip down the middle, in face heights: hair, face and chest, but no background."""
_EXPOSURE_COUNTS = 0.3
"""The share of an overall change in brightness that counts as a change of look."""


@dataclass(frozen=True, slots=True, eq=False)
class Look:
    colours: Floats
    """(rows, 3): log RGB from the hair down to the chest."""
    known: Floats
    """(rows,): 0 where the strip left the picture."""

    @classmethod
    def of(cls, picture: Picture, box: Box) -> Self:
        (x, y), face_px = centre(box), max(box[2:])
        size = 2 * _SAMPLES, _ROWS * _SAMPLES
        left, top = x - _HALF_WIDTH * face_px, y + _TOP * face_px
        zoom_x = size[0] / (2 * _HALF_WIDTH * face_px)
        zoom_y = size[1] / ((_BOTTOM - _TOP) * face_px)
        to_strip = np.array([[zoom_x, 0, -left * zoom_x], [0, zoom_y, -top * zoom_y]])
        strip = picture.warp_rgb(to_strip, size)
        rows = cv2.resize(strip, (1, _ROWS), interpolation=cv2.INTER_AREA)[:, 0]
        edges_px = top + np.arange(_ROWS + 1) * (_SAMPLES / zoom_y)
        known = (edges_px[:-1] >= 0) & (edges_px[1:] <= picture.height)
        return cls(np.log(rows + 30.0), known.astype(float))

    def distance(self, other: Self) -> float:
        """About 0.1 for one person a moment later, and over 0.3 for most pairs of people."""
        both = self.known * other.known + 1e-6
        both /= both.sum()
        difference = self.colours - other.colours
        gray = difference.mean(axis=1)
        # Hue survives a change of light better than brightness does.
        hue = ((difference - gray[:, None]) ** 2).sum(axis=1)
        gray -= (1 - _EXPOSURE_COUNTS) * (both @ gray)
        return float(np.sqrt(both @ (gray**2 + 3 * hue)))

    def toward(self, other: Self, pull: float) -> Self:
        share = other.known * (1 - self.known * (1 - pull))
        colours = self.colours + share[:, None] * (other.colours - self.colours)
        return type(self)(colours, np.maximum(self.known, other.known))
