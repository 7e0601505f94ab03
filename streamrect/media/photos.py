"""The pictures that FFmpeg gets wrong: it leaves a HEIC's tiles apart, and some TIFFs black."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np

from streamrect.arrays import Pixels
from streamrect.errors import StreamrectError
from streamrect.media.decode import VideoFile
from streamrect.picture import MOST_PIXELS, Picture, too_large

_HEIF_BRANDS = b"ftypheic", b"ftypheix", b"ftypmif1"
_TIFF_MARKS = b"II*\0", b"MM\0*"


def is_photo(path: Path) -> bool:
    """By content, since photographs are often converted or renamed with their suffix unchanged."""
    try:
        with path.open("rb") as file:
            head = file.read(12)
    except OSError:
        return False
    return head.startswith(_TIFF_MARKS) or head[4:] in _HEIF_BRANDS


def read_photo(path: Path) -> Picture:
    """Its main picture, upright."""
    try:
        content = path.read_bytes()
        read = _tiff if content.startswith(_TIFF_MARKS) else _heif
        return Picture.from_rgb(read(path, content))
    except (ValueError, RuntimeError, EOFError, SyntaxError, OSError, cv2.error):
        raise StreamrectError(f"{path}: the picture is damaged, or of a rare kind") from None


def _tiff(path: Path, content: bytes) -> Pixels:
    from PIL import Image, UnidentifiedImageError

    with VideoFile(path):  # which refuses one that is too large
        # OpenCV knows more kinds, but lays alpha over black.
        with suppress(UnidentifiedImageError, Image.DecompressionBombError):
            if (photo := Image.open(BytesIO(content))).has_transparency_data:
                return np.asarray(photo.convert("RGBA"))
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
    if pixels is None:
        raise ValueError(path)
    return pixels


def _heif(path: Path, content: bytes) -> Pixels:
    import pillow_heif

    photo = pillow_heif.open_heif(content)
    if photo.size[0] * photo.size[1] > MOST_PIXELS:
        raise StreamrectError(f"{path}: {too_large(*photo.size)}")
    pixels = np.array(photo)  # A view would outlive its memory in pillow-heif 1.0.
    return pixels[..., [0, 0, 0, 1]] if pixels.shape[2:] == (2,) else pixels
