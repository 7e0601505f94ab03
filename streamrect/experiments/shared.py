"""Small steps that the experiments on more than one method take."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import cv2

from streamrect.arrays import Pixels
from streamrect.labels import Labels

T = TypeVar("T")


def save_jpeg(file: Path, rgb: Pixels) -> Path:
    """At a camera's quality."""
    cv2.imwrite(str(file), rgb[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 85))
    return file


def first_people(labels: Labels, count: int | None) -> Labels:
    return labels.where(f"person={','.join(sorted({row.person for row in labels})[:count])}")


def silently(items: Iterable[T], /, *, description: str, total: int) -> Iterable[T]:
    """In place of a trainer's progress bar."""
    return items
