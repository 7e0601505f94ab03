"""What the report remembers of a run, in memory that does not grow with the run's length."""

import heapq
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, Self, TypeVar

from streamrect.frame import Face, Frame, Light, Pose, Shot

T = TypeVar("T")


class Thinned(Generic[T]):
    """An even spread of a stream, from its first item to its latest, of at most `limit` items."""

    def __init__(self, limit: int) -> None:
        self.seen = 0
        self._limit = limit
        self._stride = 1
        self._kept: list[T] = []
        self._latest: list[T] = []

    def add(self, item: T) -> None:
        if self._latest and (self.seen - 1) % self._stride == 0:
            self._kept += self._latest
            if len(self._kept) >= self._limit:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._latest = [item]
        self.seen += 1

    def items(self) -> list[T]:
        return self._kept + self._latest

    def release(self) -> None:
        """Keep the count alone."""
        self._kept, self._latest = [], []


@dataclass(frozen=True, slots=True)
class Sample:
    time_s: float
    pose: Pose | None
    light: Light | None
    raw_pose: Pose | None
    raw_light: Light | None


@dataclass
class TrackHistory:
    source: str
    track: int
    samples: Thinned[Sample]
    shots: Thinned[tuple[float, Shot]]
    """With the time of each."""
    final: Shot | None = None
    epoch_unix_s: float | None = None
    """On a camera: the wall clock at `time_s` zero."""
    seen_unix_s: float = 0.0
    ended: bool = False
    packed_html: bytes = b""
    """Its part of the page, kept so that a live report renders only what has changed."""

    def html(self, view: Callable[[Self], str]) -> str:
        if not self.packed_html:
            self.packed_html = zlib.compress(view(self).encode(errors="replace"), level=1)
        if self.ended:  # What it was rendered from takes ten times the memory.
            self.samples.release()
            self.shots.release()
            self.final = None
        return zlib.decompress(self.packed_html).decode()

    def add(self, time_s: float, face: Face) -> None:
        self.packed_html = b""
        self.samples.add(Sample(time_s, face.pose, face.light, face.raw_pose, face.raw_light))
        if face.shot:
            self.shots.add((time_s, face.shot))


@dataclass
class RunHistory:
    """Keeps the `max_tracks` longest tracks; of equally long ones, the first to end.

    A camera's tracks go before those, the latest first.
    """

    max_tracks: int
    max_samples: int
    max_shots: int
    frames: int = 0
    tracks: int = 0
    sources_read: set[str] = field(default_factory=set)
    sources_with_faces: set[str] = field(default_factory=set)
    _open: dict[tuple[str, int], TrackHistory] = field(default_factory=dict)
    _ended: list[tuple[float, int, TrackHistory]] = field(default_factory=list)
    _countdown: "count[int]" = field(default_factory=lambda: count(0, -1))

    def add(self, frame: Frame) -> None:
        self.frames += not frame.interruption
        self.sources_read.add(frame.source)
        for face in frame.faces:
            history = self._history(frame.source, face.track)
            history.add(frame.time_s, face)
            if frame.captured_unix_s is not None:
                history.seen_unix_s = frame.captured_unix_s
                history.epoch_unix_s = frame.captured_unix_s - frame.time_s
        for end in frame.tracks_ended:
            if ended := self._open.pop((frame.source, end.track), None):
                ended.ended, ended.final, ended.packed_html = True, end.shot, b""
                self._close(ended)

    def kept(self) -> list[TrackHistory]:
        """The tracks to show now, in no particular order."""
        entries = [*self._ended, *map(self._ranked, self._open.values())]
        return [history for _, _, history in heapq.nlargest(self.max_tracks, entries)]

    def forget(self, before_unix_s: float) -> None:
        """Let go of the cameras' tracks that ended before then."""
        self._ended = [e for e in self._ended if not 0 < e[2].seen_unix_s < before_unix_s]
        heapq.heapify(self._ended)

    def _history(self, source: str, track: int) -> TrackHistory:
        if (source, track) not in self._open:
            self.tracks += 1
            self.sources_with_faces.add(source)
            self._open[source, track] = TrackHistory(
                source, track, Thinned(self.max_samples), Thinned(self.max_shots)
            )
        return self._open[source, track]

    def _ranked(self, history: TrackHistory) -> tuple[float, int, TrackHistory]:
        return history.seen_unix_s or history.samples.seen, next(self._countdown), history

    def _close(self, history: TrackHistory) -> None:
        heapq.heappush(self._ended, self._ranked(history))
        if len(self._ended) > self.max_tracks:
            heapq.heappop(self._ended)
