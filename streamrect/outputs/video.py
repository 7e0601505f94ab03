"""Writes canvases as H.264 in MP4, at the times that they are given."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from fractions import Fraction
from itertools import takewhile
from pathlib import Path
from typing import Any

import av
from av.bitstream import BitStreamFilterContext
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from streamrect.outputs.canvas import Canvas
from streamrect.outputs.soundtrack import Soundtrack

_TICKS_PER_S = 90_000
_TIME_BASE = Fraction(1, _TICKS_PER_S)
# Fragments play up to the last second whatever ends the process. Closing a file makes it a plain
# MP4 in place. A camera's stays as it is, since no frame can wait for that.
_MP4_OPTIONS = {
    "movflags": "hybrid_fragmented+delay_moov",
    "movie_timescale": str(_TICKS_PER_S),
    "frag_duration": "1000000",
    "flush_packets": "1",
}
_LIVE_MP4_OPTIONS = {"movflags": "empty_moov+default_base_moof"}
_ORIGIN_KEY = "time_s="
_MATRIX_CODES = {"bt709": 1, "bt601": 6, "bt2020": 9}
"""From ITU-T H.273."""
_START_SLACK_S = 0.1
"""A decoder that reorders frames may give its first a little after the stream's stated start."""


class VideoWriter:
    """One frame out for each frame in, with the sound of the file that they came from."""

    def __init__(
        self,
        path: Path,
        first: Canvas,
        first_s: float,
        *,
        original: Path | None,
        audio: bool,
        preset: str,
        crf: int,
        live: bool = False,
    ) -> None:
        self.size_bytes = 0
        self._files = ExitStack()
        muxing = _MP4_OPTIONS | _LIVE_MP4_OPTIONS if live else _MP4_OPTIONS
        # FFmpeg would read a relative name with a colon in it as a protocol.
        self._output = av.open(path.absolute(), "w", "mp4", options=muxing)
        self._files.enter_context(self._output)
        # A fixed quantizer needs no analysis of each frame, which a camera's delay would include.
        encoding = {"preset": preset, "qp" if live else "crf": str(crf)}
        self._stream = add_h264(self._output, first, encoding, live=live)

        # An excerpt begins with its first frame, not with a blank as long as what was skipped.
        self._origin_s = first_s
        self._soundtrack = None
        if original:
            source = av.open(original.absolute())
            self._files.enter_context(source)
            if first_s < _first_picture_s(source) + _START_SLACK_S:
                self._origin_s = 0.0
            sounds = [s for s in source.streams.audio if s.codec_context and s.codec_context.rate]
            if audio and sounds:
                self._soundtrack = Soundtrack(source, sounds[0], self._output, self._origin_s)
        if live:
            self._output.metadata["comment"] = f"{_ORIGIN_KEY}{first_s}"
        self._pts: int | None = None
        self._interval = _TICKS_PER_S // 25

    def write(self, canvas: Canvas, time_s: float) -> None:
        """A canvas of another size than the first is scaled to it."""
        pts = max(round((time_s - self._origin_s) * _TICKS_PER_S), 0)
        if self._pts is not None:
            # Two frames may carry one timestamp, and neither may be lost.
            pts = max(pts, self._pts + 1)
            self._interval = pts - self._pts
        self._pts = pts
        self._mux(self._stream.encode(to_frame(canvas, pts / _TICKS_PER_S)))

    def copy_from(self, earlier: InputContainer, until_s: float) -> None:
        """Begin with the frames before then, from a file that was written with these settings."""
        end = round((until_s - self._origin_s) * _TICKS_PER_S)
        # The muxer takes packets to be framed as the encoder frames them.
        reframe = BitStreamFilterContext("h264_mp4toannexb", earlier.streams.video[0])
        wanted = takewhile(lambda p: p.pts is not None and p.pts < end, earlier.demux(video=0))
        for packet in (each for stored in wanted for each in reframe.filter(stored)):
            packet.stream, self._pts = self._stream, packet.pts
            self._interval = packet.duration or self._interval
            self._mux([packet])

    def close(self) -> None:
        with self._files:
            self._mux(self._stream.encode(None))

    def _mux(self, packets: "Iterable[av.Packet[Any]]") -> None:
        for packet in packets:
            assert packet.pts is not None
            # It matters for the last frame alone, which is shown as long as the one before.
            packet.duration = self._interval
            if self._soundtrack:
                end = packet.pts + (self._interval if packet.pts == self._pts else 0)
                self._soundtrack.write_until(end / _TICKS_PER_S)
            self.size_bytes += packet.size
            self._output.mux(packet)


def add_h264(
    output: OutputContainer, first: Canvas, options: dict[str, str], *, live: bool
) -> av.VideoStream:
    # Without B-frames, packets come in the order shown, and each can end where the next begins.
    options = options | {"bf": "0"}
    if live:  # frames that wait in the encoder cost memory, and time when it is closed
        options["tune"] = "zerolatency"
    stream = output.add_stream("libx264", options=options, time_base=_TIME_BASE)
    codec = stream.codec_context
    codec.width, codec.height, codec.pix_fmt = first.width, first.height, "yuv420p"
    codec.colorspace, codec.color_range = _MATRIX_CODES[first.matrix], ColorRange.MPEG
    codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    codec.thread_type = "SLICE" if live else "FRAME"
    return stream


def to_frame(canvas: Canvas, time_s: float) -> av.VideoFrame:
    frame = av.VideoFrame.from_numpy_buffer(canvas.i420, "yuv420p")
    frame.pts, frame.time_base = round(time_s * _TICKS_PER_S), _TIME_BASE
    return frame


def frame_times_s(path: Path) -> list[float]:
    """Of the frames that are whole, in a video of ours that may have been cut off.

    In a camera's file, these are the records' `time_s`.
    """
    times_s = []
    with suppress(av.FFmpegError, IndexError), av.open(path.absolute()) as video:
        origin_s = float(video.metadata.get("comment", "0").removeprefix(_ORIGIN_KEY))
        for packet in video.demux(video=0):
            if packet.pts is not None and packet.size and not packet.is_corrupt:
                times_s.append(origin_s + float(packet.pts * packet.time_base))
    return times_s


def _first_picture_s(source: InputContainer) -> float:
    """How long after the file's start its video starts."""
    video = source.streams.best("video")
    if not (video and video.start_time and video.time_base):
        return 0.0
    return float(video.start_time * video.time_base) - (source.start_time or 0) / av.time_base
