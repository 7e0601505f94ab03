"""Which files a user's inputs stand for."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from streamrect.buckets import list_bucket
from streamrect.errors import UsageError
from streamrect.run_folder import MARKER, files_of_run


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


STILL_SUFFIXES = _suffixes(
    "bmp heic heif hif jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tga tif tiff"
)
VIDEO_SUFFIXES = _suffixes(
    "264 265 3g2 3gp asf avi dav dv f4v flv h264 h265 hevc m2ts m2v m4v mjpeg mjpg mkv mov mp4 "
    "mpeg mpg mts mxf nut ogv ts vob webm wmv y4m"
)
_MEDIA_SUFFIXES = STILL_SUFFIXES | VIDEO_SUFFIXES | _suffixes("apng avif gif webp")


def find_files(inputs: Iterable[str]) -> list[Path]:
    """A file stands for itself, and a folder for the videos and pictures under it."""
    found: dict[Path, Path] = {}
    for name in inputs:
        path = Path(name)
        if not (name and path.exists()):
            if ":" in name and ("@" in name or "=" in name):  # it may hold a password
                raise UsageError("an input is neither a file nor a URL such as rtsp://HOST/PATH")
            raise UsageError(f"{name}: no such file or folder")
        if not (path.is_dir() or path.is_file()):
            raise UsageError(f"{name}: pipes, and devices other than cameras, are not supported")
        files = list(_walk(path)) if path.is_dir() else [path]
        if not files:
            raise UsageError(f"{name}: this folder holds no videos or pictures")
        for file in files:
            found.setdefault(file.absolute(), file)
    return list(found.values())


def find_objects(url: str) -> list[str]:
    """The same for a bucket."""
    found = list_bucket(url)
    runs = tuple(name.removesuffix(MARKER) for name in found if name.endswith(f"/{MARKER}"))
    media = [name for name in found if PurePosixPath(name).suffix.lower() in _MEDIA_SUFFIXES]
    media = [name for name in media if not name.startswith(runs)]
    if not (media := [url] if url in found else [name for name in media if "/." not in name]):
        raise UsageError(f"{url}: no videos or pictures are there")
    return media


def _walk(top: Path) -> Iterator[Path]:
    """Skip stray and hidden files, and the output of earlier runs."""
    output: set[Path] = set()
    visited: set[Path] = set()
    for parent, folders, names in os.walk(top, followlinks=True):
        if (real := Path(parent).resolve()) in visited:  # links can form a loop
            folders.clear()
            continue
        visited.add(real)
        output |= files_of_run(Path(parent))
        folders[:] = sorted(name for name in folders if name[0] != ".")
        for path in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            if path.suffix.lower() in _MEDIA_SUFFIXES and path.is_file() and path not in output:
                yield path
