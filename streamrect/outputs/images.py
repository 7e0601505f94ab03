"""Encoding pictures as files."""

from typing import Literal

import cv2

from streamrect.arrays import Pixels


def encode_image(pixels: Pixels, suffix: Literal[".png", ".jpg"]) -> bytes:
    """From RGB or grey."""
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    settings = [cv2.IMWRITE_JPEG_QUALITY, 90] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels, settings)[1].tobytes()
