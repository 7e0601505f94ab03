"""The `annotate` sink: each source again, with what was found drawn over it."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import av
from msgspec import Meta

from streamrect.files import write_whole
from streamrect.frame import Frame
from streamrect.outputs.canvas import Canvas
from streamrect.outputs.images import encode_image
from streamrect.outputs.names import file_stems
from streamrect.outputs.overlay import Overlay
from streamrect.outputs.segments import Segments
from streamrect.outputs.video import VideoWriter, frame_times_s
from streamrect.retention import VIDEOS
from streamrect.stage import Context, Options, SourceInfo, Stage

_ONLY_VIDEO = "annotated.mp4"
_END_OF_JPEG = b"\xff\xd9"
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
    """x264's quality: lower is better, and larger. On cameras it is a fixed quantizer."""


class Annotate(Stage[AnnotateOptions]):
    """Writes an H.264 video for each video or camera, and a JPEG for each still."""

    per_source = False
    before = ()
    outputs = (_ONLY_VIDEO, VIDEOS)

    @classmethod
    def frames_kept(cls, options: AnnotateOptions, context: Context) -> float:
        assert context.source
        path = _path(context, context.source, file_stems(context.sources))
        if context.source.kind == "still":
            return path.is_file() and path.read_bytes().endswith(_END_OF_JPEG)
        return len(frame_times_s(path))

    def start(self) -> None:
        self._stems = file_stems(self.context.sources)
        self._sources = {source.name: source for source in self.context.sources}
        self._open: dict[str, tuple[Overlay, VideoWriter]] = {}
        cameras = [name for name, source in self._sources.items() if source.kind == "live"]
        self._cameras = {name: self._new_camera(name, len(cameras)) for name in cameras}

    def process(self, frame: Frame) -> Iterable[Frame]:
        if self._sources[frame.source].kind == "still":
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

    def abandon(self) -> None:
        self.flush()

    def _write_still(self, frame: Frame) -> None:
        rgb = Overlay(insets=self.options.insets).draw(frame).to_rgb()
        unpadded = rgb[: frame.picture.height, : frame.picture.width]
        write_whole(self._path(frame.source), encode_image(unpadded, ".jpg"))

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
        original, path = Path(first.source), self._path(first.source)
        earlier = self._sources[first.source].earlier
        with ExitStack() as cleanup:
            if earlier:
                unfinished = cleanup.enter_context(av.open(path.absolute()))
                path.unlink()
            writer = VideoWriter(
                path,
                canvas,
                earlier.first_s if earlier else first.time_s,
                original=original if original.is_file() else None,
                audio=self.options.audio,
                preset=self.options.preset,
                crf=self.options.crf,
            )
            if earlier:
                writer.copy_from(unfinished, first.time_s)
        return writer

    def _path(self, source: str) -> Path:
        path = _path(self.context, self._sources[source], self._stems)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _path(context: Context, source: SourceInfo, stems: Mapping[str, str]) -> Path:
    if source.kind == "still":
        return context.out_dir / VIDEOS / f"{stems[source.name]}.jpg"
    alone = len(context.sources) == 1
    return context.out_dir / (_ONLY_VIDEO if alone else f"{VIDEOS}/{stems[source.name]}.mp4")
