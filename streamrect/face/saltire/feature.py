"""The saltire-over-cross feature (section 5.2): 22 lines of pixels across the face region."""

import math

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.face.saltire.region import REGION_PX

SAMPLES = 20
"""Every line is resampled to this many."""

# Each line's two ends, as x and y in shares of the region, with y down.
_HORIZONTAL = [((0, y), (1, y)) for y in np.arange(1, 8) / 8]
_VERTICAL = [((x, 0), (x, 1)) for x in np.arange(1, 6) / 6]
_FALLING = [
    ((max(d, 0), max(-d, 0)), (1 - max(-d, 0), 1 - max(d, 0))) for d in np.arange(-2, 3) / 3
]
_RISING = [((x0, 1 - y0), (x1, 1 - y1)) for (x0, y0), (x1, y1) in _FALLING]
LINES = np.array(_HORIZONTAL + _VERTICAL + _RISING + _FALLING)
VERTICAL = slice(len(_HORIZONTAL), len(_HORIZONTAL) + len(_VERTICAL))
"""The lines that the second stage sees."""

_ALONG = (np.arange(SAMPLES)[:, None] + 0.5) / SAMPLES
_PLACES = LINES[:, :1] + _ALONG * (LINES[:, 1:] - LINES[:, :1])
_X_PX, _Y_PX = np.ascontiguousarray(np.moveaxis(_PLACES * REGION_PX - 0.5, 2, 0), np.float32)


def sample_lines(region: Pixels | Floats) -> Floats:
    """(22, SAMPLES), with the region's channels if it has any."""
    # Samples lie two pixels apart, so each takes in its neighbours.
    blurred = cv2.GaussianBlur(region.astype(np.float32), (3, 3), 0)
    return cv2.remap(blurred, _X_PX, _Y_PX, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def feature(levels: Floats) -> Floats:
    """One vector of zero mean and unit length, so that exposure and skin tone count for nothing."""
    centred = levels.ravel() - levels.sum() / levels.size
    unit: Floats = centred / (math.sqrt(centred @ centred) + 1e-6)
    return unit
