"""The `annotate` sink: each source again, with what was found drawn over it."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from streamrect.frame import Frame
from streamrect.outputs.canvas import Canvas
from streamrect.outputs.images import encode_image
from streamrect.outputs.names import file_stems
from streamrect.outputs.overlay import Overlay
from streamrect.outputs.segments import Segments
from streamrect.outputs.video import VideoWriter
from streamrect.retention import VIDEOS
from streamrect.stage import Options, Stage

_ONLY_VIDEO = "annotated.mp4"
Preset = Literal["ultrafast", "superfast", "veryfast", "faster", "fast", "medium"]


class AnnotateOptions(Options, frozen=True, kw_only=True):
    insets: bool = True
    """Show each track's latest frontal shot."""
    audio: bool = True
    """Keep the source's sound."""
    preset: Preset = "superfast"
    """x264's preset: a slower one makes a smaller file."""
    live_preset: Preset = "ultrafast"
    """The same for cameras, where the time that encoding takes becomes delay and dropped frames."""
    crf: Annotated[int, Meta(ge=1, le=51)] = 23
    """x264's quality: lower is better, and larger."""


class Annotate(Stage[AnnotateOptions]):
    """Writes an H.264 video for each video or camera, and a JPEG for each still."""

    per_source = False
    outputs = (_ONLY_VIDEO, VIDEOS)

    def start(self) -> None:
        self._stems = file_stems(self.context.sources)
        self._kinds = {source.name: source.kind for source in self.context.sources}
        self._open: dict[str, tuple[Overlay, VideoWriter]] = {}
        cameras = [name for name, kind in self._kinds.items() if kind == "live"]
        self._cameras = {name: self._new_camera(name, len(cameras)) for name in cameras}

    def process(self, frame: Frame) -> Iterable[Frame]:
        if self._kinds[frame.source] == "still":
            self._write_still(frame)
        elif frame.source in self._cameras:
            self._write_camera(frame)
        else:
            self._write_video(frame)
        yield frame

    def flush(self) -> Iterable[Frame]:
        for _, segments in self._cameras.values():
            segments.close()
        while self._open:
            _, (_, writer) = self._open.popitem()
            writer.close()
        return ()

    def _write_still(self, frame: Frame) -> None:
        rgb = Overlay(insets=self.options.insets).draw(frame).to_rgb()
        unpadded = rgb[: frame.picture.height, : frame.picture.width]
        self._path(frame.source, ".jpg").write_bytes(encode_image(unpadded, ".jpg"))

    def _write_video(self, frame: Frame) -> None:
        if frame.source in self._open:
            overlay, writer = self._open[frame.source]
            canvas = overlay.draw(frame)
        else:
            overlay = Overlay(insets=self.options.insets)
            canvas = overlay.draw(frame)
            writer = self._new_writer(frame, canvas)
            self._open[frame.source] = overlay, writer
        writer.write(canvas, frame.time_s)
        if frame.last:
            del self._open[frame.source]
            writer.close()

    def _write_camera(self, frame: Frame) -> None:
        overlay, segments = self._cameras[frame.source]
        canvas = overlay.draw(frame)  # which also forgets the tracks that an interruption ends
        if frame.interruption:
            segments.close()
        else:
            segments.write(canvas, frame.time_s)

    def _new_camera(self, name: str, count: int) -> tuple[Overlay, Segments]:
        options, retention = self.options, self.context.retention
        new_writer = partial(
            VideoWriter,
            original=None,
            audio=False,
            preset=options.live_preset,
            crf=options.crf,
            live=True,
        )
        folder = self.context.out_dir / VIDEOS / self._stems[name]
        segments = Segments(folder, new_writer, retention, retention.piece_bytes / count)
        return Overlay(insets=options.insets), segments

    def _new_writer(self, first: Frame, canvas: Canvas) -> VideoWriter:
        original = Path(first.source)
        is_file = self._kinds[first.source] == "video" and original.is_file()
        return VideoWriter(
            self._path(first.source, ".mp4"),
            canvas,
            first.time_s,
            original=original if is_file else None,
            audio=self.options.audio,
            preset=self.options.preset,
            crf=self.options.crf,
        )

    def _path(self, source: str, suffix: str) -> Path:
        alone = len(self._kinds) == 1 and self._kinds[source] == "video"
        name = _ONLY_VIDEO if alone else f"{VIDEOS}/{self._stems[source]}{suffix}"
        path = self.context.out_dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
