"""Tone mapping, from HDR video to the standard range that the face models were trained on.

FFmpeg's own takes seconds to set up, and clips the highlights of HLG.
"""

from functools import cache

import cv2
import numpy as np
from av.video.reformatter import ColorTrc

from streamrect.arrays import Floats, Pixels

HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)

_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_KNEE = 0.3
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def tone_map(rgb: Pixels, transfer: int) -> Pixels:
    """Take BT.2020 RGB, coded as PQ or HLG, to ordinary RGB."""
    # The gamut belongs in linear light, but this is far faster, and close for skin and greys.
    return cv2.transform(cv2.LUT(rgb, _curve(transfer)), _BT2020_TO_BT709)


@cache
def _curve(transfer: int) -> Pixels:
    code = np.linspace(0, 1, 256)
    nits = _pq_nits(code) if transfer == ColorTrc.SMPTE2084 else _hlg_nits(code)
    light = nits / _REFERENCE_WHITE_NITS
    # Light above the knee is squeezed into the room that is left, and never clips.
    excess, room = np.maximum(light - _KNEE, 0), 1 - _KNEE
    light = np.minimum(light, _KNEE) + room * excess / (excess + room)
    table: Pixels = np.round(255 * light ** (1 / 2.4)).astype(np.uint8)
    return table


def _pq_nits(code: Floats) -> Floats:
    """ITU-R BT.2100, table 4."""
    power = code ** (1 / 78.84375)
    ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    nits: Floats = 10_000 * ratio ** (1 / 0.1593017578125)
    return nits


def _hlg_nits(code: Floats) -> Floats:
    """ITU-R BT.2100, table 5, on a display of 1,000 nits."""
    bright = (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return 1000 * np.where(code <= 0.5, code**2 / 3, bright) ** 1.2
