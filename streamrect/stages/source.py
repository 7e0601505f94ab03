"""The `source` stage: video files, pictures and folders of them."""

import math
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Annotated

import av
from msgspec import Meta

from streamrect.errors import StreamrectError
from streamrect.frame import Frame
from streamrect.media.convert import to_pictures
from streamrect.media.decode import Timed, VideoFile
from streamrect.media.files import STILL_SUFFIXES, VIDEO_SUFFIXES, find_files
from streamrect.stage import Options, Source, SourceInfo


class SourceOptions(Options, frozen=True, kw_only=True):
    start_s: Annotated[float, Meta(ge=0)] = 0.0
    """Where to begin in each video."""
    duration_s: Annotated[float, Meta(gt=0)] | None = None
    """How much of each video to read."""
    threads: Annotated[int, Meta(ge=0)] = 0
    """Decoding threads; 0 fits the number of cores."""

    @property
    def end_s(self) -> float:
        return self.start_s + (self.duration_s or math.inf)


class AvSource(Source[SourceOptions]):
    """Decodes videos and pictures into upright frames with square pixels."""

    @classmethod
    def find(cls, options: SourceOptions, inputs: Sequence[str]) -> list[SourceInfo]:
        sources = [_identify(path) for path in find_files(inputs)]
        _check_any_readable(sources, options)
        return sources

    def start(self) -> None:
        # A file's size stands for the work in it, which saves opening them all beforehand.
        self._total_bytes = sum(map(_size_bytes, self.context.sources))
        self._finished_bytes = 0
        self._current_bytes = 0.0

    def read(self, source: SourceInfo) -> Generator[Frame, None, None]:
        size_bytes = _size_bytes(source)
        try:
            for frame, share in _read(source, self.options):
                self._current_bytes = share * size_bytes
                yield frame
        except av.FFmpegError as error:
            raise StreamrectError(f"{source.name}: cannot be converted: {error.strerror}") from None
        finally:
            self._finished_bytes += size_bytes
            self._current_bytes = 0

    def progress(self) -> float:
        return min((self._finished_bytes + self._current_bytes) / max(self._total_bytes, 1), 1)


def _read(source: SourceInfo, options: SourceOptions) -> Iterator[tuple[Frame, float]]:
    """Yield each frame with the share of the file that it completes."""
    still = source.kind == "still"
    with VideoFile(Path(source.name), 1 if still else options.threads) as file:
        # FFmpeg reads a picture's print resolution as the shape of its pixels. No viewer does.
        pixel_aspect = Fraction(1) if still else file.pixel_aspect
        pictures = to_pictures(_frames(file, source, options), pixel_aspect)
        span_s = min(file.duration_s, options.end_s) - options.start_s
        skipped = 0
        for count, (picture, time_s) in enumerate(pictures):
            if count == 0 and options.start_s:
                skipped = file.frames_before(time_s)
            frame = Frame(source=source.name, index=skipped + count, time_s=time_s, picture=picture)
            yield frame, min(max(time_s - options.start_s, 0) / span_s, 1) if span_s > 0 else 0
        file.check_whole()


def _size_bytes(source: SourceInfo) -> int:
    path = Path(source.name)
    return path.stat().st_size if path.exists() else 0


def _frames(file: VideoFile, source: SourceInfo, options: SourceOptions) -> Iterator[Timed]:
    if source.kind == "still":
        return islice(file.frames(), 1)
    return file.frames(options.start_s, options.end_s)


def _identify(path: Path) -> SourceInfo:
    """Open only the files whose name leaves it in doubt."""
    still = path.suffix.lower() in STILL_SUFFIXES
    if not still and path.suffix.lower() not in VIDEO_SUFFIXES:
        with suppress(StreamrectError), VideoFile(path) as file:  # reported when it is read
            still = file.is_still()
    name = os.fsencode(path).decode(errors="backslashreplace")  # messages and records are UTF-8
    return SourceInfo(name=name, kind="still" if still else "video")


def _check_any_readable(sources: Sequence[SourceInfo], options: SourceOptions) -> None:
    """A run that could do nothing fails now, before it has made a folder."""
    problems = []
    for source in sources:
        try:
            with VideoFile(Path(source.name)) as file:
                next(_frames(file, source, options))
        except StreamrectError as error:
            problems.append(str(error))
        else:
            return
    others = f" (nor can any of the {len(problems) - 1} others be read)" if problems[1:] else ""
    raise StreamrectError(problems[0] + others)
