"""A camera's annotated video, as one file after another."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from streamrect.outputs.canvas import Canvas
from streamrect.outputs.video import VideoWriter
from streamrect.retention import OPEN_VIDEO_SUFFIX, Retention, piece_name


@dataclass(frozen=True)
class _Segment:
    name: str
    began_unix_s: float
    form: object
    writer: VideoWriter


class Segments:
    """A file ends when its time or size is up, and when the picture's size or colours change."""

    def __init__(
        self,
        folder: Path,
        new_writer: Callable[[Path, Canvas, float], VideoWriter],
        retention: Retention,
        max_bytes: float,
    ) -> None:
        self._folder = folder
        self._new_writer = new_writer
        self._retention = retention
        self._max_bytes = max_bytes
        self._open: _Segment | None = None
        for left in folder.glob(f"*{OPEN_VIDEO_SUFFIX}"):  # by a worker that was killed
            left.rename(self._path(left.name.removesuffix(OPEN_VIDEO_SUFFIX), ".mp4"))

    def write(self, canvas: Canvas, time_s: float) -> None:
        form = canvas.width, canvas.height, canvas.matrix
        if self._open and (
            self._open.form != form
            or self._open.writer.size_bytes >= self._max_bytes
            or self._retention.is_over(self._open.began_unix_s)
        ):
            self.close()
        if not self._open:
            self._folder.mkdir(parents=True, exist_ok=True)
            now_s = time.time()
            name = piece_name(now_s, lambda name: self._path(name, ".mp4").exists())
            writer = self._new_writer(self._path(name, OPEN_VIDEO_SUFFIX), canvas, time_s)
            self._open = _Segment(name, now_s, form, writer)
        self._open.writer.write(canvas, time_s)

    def close(self) -> None:
        segment, self._open = self._open, None
        if segment:
            segment.writer.close()
            self._path(segment.name, OPEN_VIDEO_SUFFIX).rename(self._path(segment.name, ".mp4"))

    def _path(self, name: str, suffix: str) -> Path:
        return self._folder / f"{name}{suffix}"
