"""The `source` stage: video files, pictures, folders of them, URLs and cameras."""

import math
import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from threading import Semaphore
from typing import Annotated
from urllib.parse import urlsplit

import av
from msgspec import Meta
from msgspec.structs import replace

from streamrect.buckets import is_bucket
from streamrect.credentials import public_name
from streamrect.errors import StreamrectError, UsageError
from streamrect.frame import Frame
from streamrect.media.address import Address, Stored, is_address, is_finite
from streamrect.media.camera import Camera
from streamrect.media.convert import is_monochrome, to_pictures
from streamrect.media.decode import Timed, VideoFile
from streamrect.media.files import STILL_SUFFIXES, VIDEO_SUFFIXES, find_files, find_objects
from streamrect.media.photos import is_photo, read_photo
from streamrect.stage import Source, SourceInfo
from streamrect.stages.cameras import Access, CameraOptions, address, logged_in, merged

_FILE_SUFFIXES = (STILL_SUFFIXES | VIDEO_SUFFIXES) - {".mjpeg", ".mjpg"}
_MOST_THREADS = 16
_LEAST_PART_S = 5.0


class SourceOptions(Access, frozen=True, kw_only=True):
    start_s: Annotated[float, Meta(ge=0)] = 0.0
    """Where to begin in each video."""
    duration_s: Annotated[float, Meta(gt=0)] | None = None
    """How much of each video or camera to read."""
    threads: Annotated[int, Meta(ge=0)] = 0
    """Decoding threads; 0 fits the number of cores for a file, and is one for a camera."""
    cameras: dict[str, CameraOptions] = {}  # noqa: RUF012
    """By the name that records give each."""

    @property
    def end_s(self) -> float:
        return self.start_s + (self.duration_s or math.inf)


class AvSource(Source[SourceOptions]):
    """Decodes videos, pictures and cameras into upright frames with square pixels."""

    in_parts = True

    @classmethod
    def has_inputs(cls, options: SourceOptions) -> bool:
        return bool(options.cameras)

    @classmethod
    def find(cls, options: SourceOptions, inputs: Sequence[str]) -> list[SourceInfo]:
        paths = find_files(each for each in inputs if not is_address(each))
        objects = dict.fromkeys(
            name for url in inputs if is_bucket(url) for name in find_objects(url)
        )
        addresses = (each for each in inputs if is_address(each) and not is_bucket(each))
        urls = dict.fromkeys(logged_in(each, options, "the URL") for each in addresses)
        with ThreadPoolExecutor() as pool:
            sources = list(
                pool.map(partial(_identify, options=options), [*paths, *map(Stored, objects)])
            )
            sources += pool.map(partial(_identify_url, options=options), urls)
        for name, camera in options.cameras.items():
            if not name.strip() or not name.isprintable():
                raise UsageError(f"a camera cannot be named {name!r}")
            url = logged_in(camera.url, merged(options, camera), f"the url of camera {name}")
            sources.append(SourceInfo(name=name, kind="live", address=url))
        if all(source.kind != "live" for source in sources):
            _check_any_readable(sources, options)
        elif options.start_s:
            raise UsageError("--start is for files; a camera starts now")
        return sources

    def start(self) -> None:
        # A file's size stands for the work in it, which saves opening them all beforehand.
        self._total_bytes = sum(map(_size_bytes, self.context.sources))
        self._finished_bytes = 0
        self._current_bytes = 0.0
        self._cameras: dict[str, Camera] = {}
        # With a thread each, many cameras would starve the stages that they feed.
        self._decoders = Semaphore(max(self.context.cores // 2, 1))

    def read(self, source: SourceInfo) -> Generator[Frame, None, None]:
        yield from self._camera(source).frames() if source.kind == "live" else self._file(source)

    def progress(self) -> float:
        return min((self._finished_bytes + self._current_bytes) / max(self._total_bytes, 1), 1)

    def _camera(self, source: SourceInfo) -> Camera:
        name, options = source.name, self.options
        if name not in self._cameras:
            left_s = options.end_s - (source.earlier.time_s if source.earlier else 0)
            where = address(source.address, merged(options, options.cameras.get(name)))
            self._cameras[name] = Camera(name, where, options.threads or 1, self._decoders, left_s)
        return self._cameras[name]

    def _file(self, source: SourceInfo) -> Iterator[Frame]:
        size_bytes, cores = _size_bytes(source), self.context.cores
        threads = self.options.threads or min(cores + (cores > 1), _MOST_THREADS)
        try:
            for frame, share in _read(source, self.options, threads):
                self._current_bytes = share * size_bytes
                yield frame
        except av.FFmpegError as error:
            raise StreamrectError(f"{source.name}: cannot be converted: {error.strerror}") from None
        finally:
            self._finished_bytes += size_bytes
            self._current_bytes = 0


def _read(
    source: SourceInfo, options: SourceOptions, threads: int
) -> Iterator[tuple[Frame, float]]:
    """Yield each frame with the share of the file that it completes."""
    still = source.kind == "still"
    if still and is_photo(Path(source.name)):
        picture = read_photo(Path(source.name))
        frame = Frame(source=source.name, index=0, time_s=0, picture=picture)
        frame.monochrome = is_monochrome(picture)
        yield frame, 1
        return
    with VideoFile(_place(source, options), 1 if still else threads) as file:
        # FFmpeg reads a picture's print resolution as the shape of its pixels. No viewer does.
        pixel_aspect = 1 if still else file.pixel_aspect
        pictures = to_pictures(_frames(file, source, options), pixel_aspect)
        start_s = max(options.start_s, source.span_s[0])
        length_s = min(file.duration_s, options.end_s, source.span_s[1]) - start_s
        skipped = 0
        for count, (picture, time_s) in enumerate(pictures):
            if count == 0 and start_s:
                skipped = file.frames_before(time_s)
            frame = Frame(source=source.name, index=skipped + count, time_s=time_s, picture=picture)
            frame.monochrome = is_monochrome(picture)
            yield frame, min(max(time_s - start_s, 0) / length_s, 1) if length_s > 0 else 0
            if time_s >= source.span_s[1]:
                break
        file.check_whole()


def _place(source: SourceInfo, options: SourceOptions) -> Path | Address:
    if is_bucket(source.address):
        return Stored(source.address)
    return address(source.address, options) if source.address else Path(source.name)


def _size_bytes(source: SourceInfo) -> int:
    if source.address:
        return 1  # not known, but enough to show progress on a URL alone
    path = Path(source.name)
    share = source.length_s / source.duration_s if source.duration_s else 1
    return round(share * path.stat().st_size) if path.exists() else 0


def _frames(file: VideoFile, source: SourceInfo, options: SourceOptions) -> Iterator[Timed]:
    if source.kind == "still":
        return islice(file.frames(), 1)
    return file.frames(max(options.start_s, source.span_s[0]), options.end_s)


def _identify(place: Path | Stored, options: SourceOptions) -> SourceInfo:
    if isinstance(place, Stored):
        video = SourceInfo(name=place.url, kind="video", address=place.url)
    else:  # Messages and records are UTF-8.
        video = SourceInfo(name=os.fsencode(place).decode(errors="backslashreplace"), kind="video")
    suffix = PurePosixPath(video.name).suffix.lower()
    if suffix in STILL_SUFFIXES or is_photo(Path(video.name)):
        return replace(video, kind="still")
    with suppress(StreamrectError), VideoFile(place) as file:  # reported when it is read
        if suffix not in VIDEO_SUFFIXES and file.is_still():
            return replace(video, kind="still")
        first_s, last_s = options.start_s + _LEAST_PART_S, options.end_s - _LEAST_PART_S
        cuts_s = tuple(cut_s for cut_s in file.cuts_s() if first_s < cut_s < last_s)
        return replace(video, duration_s=file.duration_s, cuts_s=cuts_s)
    return video


def _identify_url(url: str, options: SourceOptions) -> SourceInfo:
    """A URL that is named like a file is one, unless it answers with an endless stream."""
    name = public_name(url)
    suffix = PurePosixPath(urlsplit(name).path).suffix.lower()
    finite = name.startswith("http") and suffix in _FILE_SUFFIXES
    if finite:
        with suppress(av.FFmpegError), address(url, options).open() as container:
            finite = is_finite(container)
    if not finite:
        return SourceInfo(name=name, kind="live", address=url)
    return SourceInfo(name=name, kind="still" if suffix in STILL_SUFFIXES else "video", address=url)


def _check_any_readable(sources: Sequence[SourceInfo], options: SourceOptions) -> None:
    """A run that could do nothing fails now, before it has made a folder."""
    problems = []
    for source in sources:
        try:
            if source.cuts_s or is_photo(Path(source.name)):  # Finding cuts has read it already.
                return
            with VideoFile(_place(source, options)) as file:
                next(_frames(file, source, options))
        except StreamrectError as error:
            problems.append(str(error))
        else:
            return
    others = f" (nor can any of the {len(problems) - 1} others be read)" if problems[1:] else ""
    raise StreamrectError(problems[0] + others)
