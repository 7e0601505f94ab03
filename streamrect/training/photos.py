"""What every trainer needs of a user's pictures: their pixels, and their faces."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path

from streamrect.errors import UsageError
from streamrect.frame import Face
from streamrect.media.convert import to_pictures
from streamrect.media.decode import VideoFile
from streamrect.media.files import STILL_SUFFIXES
from streamrect.picture import Picture

FaceFinder = Callable[[Picture], Face | None]
"""Gives a face as the stages before `frontalize` do, so that training sees what a run sees."""


def read_picture(file: Path) -> Picture:
    """By a run's own decoder, which takes the same formats and refuses the same damage."""
    most = 1 if file.suffix.lower() in STILL_SUFFIXES else 2
    with VideoFile(file) as opened:
        (picture, _), *more = to_pictures(islice(opened.frames(), most))
    if more:
        raise UsageError(f"{file} is not a picture; label single frames of it")
    return picture
