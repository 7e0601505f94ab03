"""The `source` stage: video files, pictures and folders of them."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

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
        self._sizes = {s.name: Path(s.name).stat().st_size for s in self.context.sources}
        self._finished_bytes = 0
        self._read_bytes = 0.0
        self._total_bytes = max(sum(self._sizes.values()), 1)

    def read(self, source: SourceInfo) -> Generator[Frame, None, None]:
        options, size_bytes = self.options, self._sizes[source.name]
        try:
            threads = 1 if source.kind == "still" else options.threads
            with VideoFile(Path(source.name), threads) as file:
                span_s = min(file.duration_s, options.end_s) - options.start_s
                pictures = to_pictures(_frames(file, source, options), file.pixel_aspect)
                skipped = 0
                for count, (picture, time_s) in enumerate(pictures):
                    if count == 0 and options.start_s:
                        skipped = file.frames_before(time_s)
                    share = min(max(time_s - options.start_s, 0) / span_s, 1) if span_s > 0 else 0
                    self._read_bytes = self._finished_bytes + share * size_bytes
                    index = skipped + count
                    yield Frame(source=source.name, index=index, time_s=time_s, picture=picture)
                file.check_whole()
        finally:
            self._finished_bytes += size_bytes
            self._read_bytes = self._finished_bytes

    def progress(self) -> float:
        return self._read_bytes / self._total_bytes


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
    return SourceInfo(name=str(path), kind="still" if still else "video")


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
