"""Opening a file, and getting every frame that can be decoded with its time."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import av
from av.container import InputContainer
from av.stream import Disposition

from streamrect.errors import StreamrectError
from streamrect.media.address import Address
from streamrect.picture import MOST_PIXELS, MOST_SIDE_PX, PAST_THE_LIMIT, too_large

Timed = tuple[av.VideoFrame, float]
"""A frame and its time in seconds."""

# FFmpeg would draw these kinds of text file as video.
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}
_PICTURE_FORMATS = ("image2", "_pipe", "gif", "apng")
_INDEXED_FORMATS = ("mov", "matroska")
"""In these, a seek is exact and timestamps do not begin anew."""
_SIZED_FORMATS = ("mov", "flv")
"""In these, a packet states the size of its parts."""
_LIMITS = {"max_pixels": str(MOST_PIXELS)}
_SEEK_MARGINS_S = (0.0, 2.0, 20.0)
_TIME_DIGITS = 6
_MIN_STEP_S = 0.001
_CLOCK_RESET_S = 1.0
_TRUNCATED_S = 1.0
_GAP_S, _GAP_BYTES = 0.3, 200


def open_media(path: Path | str) -> InputContainer:
    """Open exactly this file: a colon is no protocol, and `%d` no pattern."""
    options = {"pattern_type": "none", "protocol_whitelist": "file"}
    return av.open(f"file:{path}", container_options=options, options=_LIMITS)


class VideoFile:
    """A video or a picture. Its errors are one line that names the file."""

    def __init__(self, path: Path | Address, threads: int = 1) -> None:
        self._path = path
        self._threads = threads
        self._container, self._stream = _open_video(path, threads)
        self._origin_s = (self._container.start_time or 0) / av.time_base
        self._tick_s = float(self._stream.time_base or 0)
        self._frame_s = 1 / float(self._stream.guessed_rate or 25)
        self._demuxed_s = 0.0
        self._fault = ""
        self.duration_s = (self._container.duration or 0) / av.time_base
        """What the file claims; 0 if it does not say."""
        self.pixel_aspect = float(self._stream.sample_aspect_ratio or 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

    def is_still(self) -> bool:
        """Whether this is a picture of one frame. Asking uses up the file's first frames."""
        picture = self._container.format.name.endswith(_PICTURE_FORMATS) or not self.duration_s
        return picture and len(list(islice(self._decode(), 2))) == 1

    def frames(self, start_s: float = 0.0, end_s: float = math.inf) -> Iterator[Timed]:
        """Yield at least one frame, and skip what is damaged. Times count from the file's start."""
        end_s = round(end_s, _TIME_DIGITS)
        found = False
        for frame, time_s in self._timed(self._decode_from(start_s)):
            if time_s >= end_s:
                break
            if time_s >= start_s:
                found = True
                yield frame, time_s
        if not found:
            whole = (start_s, end_s) == (0, math.inf)
            where = "can be decoded" if whole else f"in that part of its {self.duration_s:.1f} s"
            raise StreamrectError(f"{self._path}: no frame {where}")

    def frames_before(self, time_s: float) -> int:
        """Reckoned from the frame rate, so only an estimate where that varies."""
        first_s = (self._stream.start_time or 0) * self._tick_s - self._origin_s
        return max(round((time_s - max(first_s, 0)) / self._frame_s), 0)

    def cuts_s(self) -> list[float]:
        """The times of keyframes that divide a long video evenly. Asking moves the file."""
        count = 2 * int(self.duration_s / _part_s(self.duration_s) / 2)
        if not (count and self._container.format.name.startswith(_INDEXED_FORMATS)):
            return []
        step_s, cuts_s = self.duration_s / count, [0.0]
        with suppress(av.FFmpegError):
            for target_s in (step_s * number for number in range(1, count)):
                near_s = [t for way in (True, False) for t in self._keyframe_s(target_s, way)]
                cut_s = min(near_s, key=lambda time_s: abs(time_s - target_s), default=0)
                if abs(cut_s - target_s) < step_s / 2:
                    cuts_s.append(cut_s)
        return cuts_s[1:]

    def check_whole(self) -> None:
        """Say where the file was broken, if `frames` came across such a place."""
        if self._container.format.name == "gif" and _lacks_trailer(self._path):
            self._fault = f"breaks off at {self.duration_s:.1f} s"
        if self._fault:
            raise StreamrectError(f"{self._path}: {self._fault}")

    def _keyframe_s(self, target_s: float, backward: bool) -> list[float]:
        """The time of the nearest on one side, if there is one."""
        with suppress(av.error.PermissionError):  # which is how FFmpeg says that there is none
            self._container.seek(int((self._origin_s + target_s) * av.time_base), backward=backward)
            for packet in islice(self._container.demux(self._stream), 1):
                if packet.is_keyframe and packet.pts is not None and not packet.is_corrupt:
                    return [round(packet.pts * self._tick_s - self._origin_s, _TIME_DIGITS)]
        return []

    def _timed(self, frames: Iterable[av.VideoFrame]) -> Iterator[Timed]:
        """Repair the timestamps so that they strictly rise."""
        previous_s = None
        shift_s = 0.0
        for frame in frames:
            stamp_s = self._stamp_s(frame)
            if previous_s is None:
                time_s = max(stamp_s or 0.0, 0.0)
            elif stamp_s is None:
                time_s = previous_s + self._frame_s
            else:
                if stamp_s + shift_s < previous_s - _CLOCK_RESET_S:  # two recordings, joined
                    shift_s = previous_s + self._frame_s - stamp_s
                time_s = stamp_s + shift_s
                if round(time_s, _TIME_DIGITS) <= previous_s:
                    time_s = previous_s + _MIN_STEP_S
            previous_s = round(time_s, _TIME_DIGITS)
            yield frame, previous_s

    def _stamp_s(self, frame: av.VideoFrame) -> float | None:
        stamp = frame.best_effort_timestamp
        return None if stamp is None else stamp * self._tick_s - self._origin_s

    def _decode_from(self, start_s: float) -> Iterator[av.VideoFrame]:
        """Begin at a keyframe no later than `start_s`. In a file with no index, seeks overshoot."""
        if not start_s:
            return self._decode()
        with suppress(av.FFmpegError):  # some files cannot seek at all
            for target_s in (start_s - margin for margin in _SEEK_MARGINS_S if margin < start_s):
                self._container.seek(math.ceil((self._origin_s + target_s) * av.time_base))
                frames = self._decode()
                for first in islice(frames, 1):
                    stamp_s = self._stamp_s(first)
                    if stamp_s is not None and round(stamp_s, _TIME_DIGITS) <= start_s:
                        return chain([first], frames)
        self._container.close()
        self._container, self._stream = _open_video(self._path, self._threads)
        return self._decode()

    def _decode(self) -> Iterator[av.VideoFrame]:
        self._fault, self._demuxed_s = "", 0.0
        started = False  # a recording may well begin with packets whose keyframe is lost
        for packet in self._packets():
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                if started:
                    self._note_damage()
                continue
            for frame in frames:
                if started and frame.is_corrupt:  # The decoder has painted over what was lost.
                    self._note_damage(self._stamp_s(frame))
                started = started or not frame.is_corrupt
                yield frame

    def _packets(self) -> "Iterator[av.Packet[Any] | None]":
        """The video's packets, then None to drain the decoder."""
        form = self._container.format.name
        read_to, silent = 0, form.startswith("matroska")
        try:
            # A file lasts as long as its longest stream, so all of them tell if it was cut short.
            for packet in self._container.demux():
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp is not None:
                    end_s = (stamp + (packet.duration or 0)) * float(packet.time_base)
                    # Matroska's demuxer skips damage in silence, which leaves a gap in both.
                    skipped = read_to and packet.pos and packet.pos > read_to + _GAP_BYTES
                    if skipped and end_s - self._origin_s > self._demuxed_s + _GAP_S:
                        self._note_damage()
                    read_to = packet.pos + packet.size if silent and packet.pos else 0
                    self._demuxed_s = max(self._demuxed_s, end_s - self._origin_s)
                if packet.size and packet.stream_index == self._stream.index:
                    self._demuxed_s += self._frame_s * (stamp is None)
                    # Half a packet would fail, and take the last frames of other threads with it.
                    if packet.is_corrupt and form.startswith(_SIZED_FORMATS):
                        self._note_damage()
                    else:
                        yield packet
        except av.FFmpegError:
            self._note_damage()
        # Some formats count their duration from zero, and not from their first timestamp.
        if self._demuxed_s + max(self._origin_s, 0) < self.duration_s - _TRUNCATED_S:
            self._fault = f"breaks off at {self._demuxed_s:.1f} s of {self.duration_s:.1f} s"
        yield None

    def _note_damage(self, time_s: float | None = None) -> None:
        self._fault = self._fault or f"damaged near {time_s or self._demuxed_s:.1f} s"


def _lacks_trailer(gif: Path | Address) -> bool:
    """A GIF states no length. Some have a little junk after their end."""
    return isinstance(gif, Path) and b"\0;" not in gif.read_bytes().rstrip(b"\0")[-256:]


def _part_s(duration_s: float) -> float:
    """Long enough that starting a part costs little, and short enough to share the work out."""
    return min(max(duration_s / 8, 25), 120)


def _open_video(path: Path | Address, threads: int) -> tuple[InputContainer, av.VideoStream]:
    try:
        container = path.open() if isinstance(path, Address) else open_media(path)
    except av.FFmpegError as error:
        reason = "not a video or picture that can be read"
        if isinstance(path, Address):
            reason = path.explain(error)
        elif isinstance(error, PermissionError):
            reason = "permission denied"
        elif isinstance(error, FileNotFoundError):
            reason = "it has gone" if "\\x" not in str(path) else "its name is not UTF-8; rename it"
        elif not path.stat().st_size:
            reason = "the file is empty"
        elif path.suffix.lower() in (".mp4", ".mov", ".m4v"):
            reason += "; one that was cut short has lost its index"
        raise StreamrectError(f"{path}: {reason}") from None
    stream = container.streams.best("video")
    if (
        not isinstance(stream, av.VideoStream)
        or stream.codec_context is None
        or Disposition.attached_pic in stream.disposition
        or container.format.name in _TEXT_FORMATS
    ):
        container.close()
        raise StreamrectError(f"{path}: holds no video or picture that can be decoded")
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > MOST_PIXELS or max(width, height) > MOST_SIDE_PX:
        container.close()
        raise StreamrectError(f"{path}: {too_large(width, height)}")
    if not width and container.format.name.endswith(_PICTURE_FORMATS):
        container.close()
        raise StreamrectError(
            f"{path}: the picture is damaged, of a rare kind, or {PAST_THE_LIMIT}"
        )
    stream.codec_context.options = dict(_LIMITS)
    stream.codec_context.thread_type = "AUTO"
    stream.codec_context.thread_count = threads
    if container.format.name.endswith(_PICTURE_FORMATS) and stream.codec_context.name == "mjpeg":
        # Otherwise half a JPEG passes for a whole one, with grey for the rest.
        stream.codec_context.options |= {"err_detect": "explode"}
    return container, stream
