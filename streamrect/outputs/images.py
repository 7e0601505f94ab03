"""Encoding pictures as files."""

from functools import lru_cache
from typing import Literal

import cv2
import numpy as np

from streamrect.arrays import Pixels
from streamrect.frame import Shot

SHOT_PICTURES = ("frontal", "aligned", "mask")
_UNPACKED = cv2.IMWRITE_PNG_COMPRESSION, 0, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE


def encode_image(pixels: Pixels, suffix: Literal[".png", ".jpg"], *settings: int) -> bytes:
    """From RGB or grey."""
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    if suffix == ".jpg":
        settings = cv2.IMWRITE_JPEG_QUALITY, 90, *settings
    return cv2.imencode(suffix, pixels, settings)[1].tobytes()


def encode_shot(shot: Shot) -> dict[str, bytes]:
    """Each picture as PNG. Packing saves a third, but takes longer than making a routine shot."""
    settings = _UNPACKED if shot.routine else ()
    return {
        "frontal": encode_image(shot.frontal, ".png", *settings),
        "aligned": encode_image(shot.aligned, ".png", *settings),
        "mask": _encode_mask(shot.mask.tobytes(), len(shot.mask)),
    }


@lru_cache(maxsize=16)
def _encode_mask(levels: bytes, rows: int) -> bytes:
    """The routine shots of a track share a few masks."""
    return encode_image(np.frombuffer(levels, np.uint8).reshape(rows, -1), ".png")
