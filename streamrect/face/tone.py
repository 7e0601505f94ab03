"""Between grey levels and amounts of light."""

import math

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels

GAMMA = 2.2
LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)

_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)
_LINEAR = _LEVELS**GAMMA


def to_linear(pixels: Pixels) -> Floats:
    return cv2.LUT(pixels, _LINEAR)


def to_pixels(linear: Floats) -> Pixels:
    return cv2.convertScaleAbs(cv2.pow(np.maximum(linear, 0), 1 / GAMMA), alpha=255)


def lifted(rgb: Pixels, level: float, wanted_level: float, black: float = 0.0) -> Floats:
    """Scale to [black, 1] for a network, with a curve that lifts a dark level toward another."""
    power = math.log(wanted_level / 255) / math.log(min(max(level, 1), wanted_level) / 255)
    # Past this the curve shows noise rather than faces.
    return cv2.LUT(rgb, black + (1 - black) * _LEVELS ** max(power, 0.4))


def as_colourful_as(skin: Floats, most: float = 1) -> Floats:
    """The 3×3 map that takes the colour out of what is made up for a grey picture."""
    share = np.interp(np.ptp(skin) / (skin.mean() + 1e-6), (0.03, 0.1), (0, most))
    mixing: Floats = LUMA + share * (np.eye(3) - LUMA)
    return mixing
