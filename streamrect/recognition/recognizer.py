"""Names tracks, from a publisher's events or from a finished run's folder."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from streamrect.publishing.events import (
    Event,
    GapEvent,
    RestartEvent,
    RunEndEvent,
    ShotEvent,
    TrackEndEvent,
)
from streamrect.recognition.evidence import Evidence
from streamrect.recognition.gallery import check_embedder, load_gallery, open_gallery
from streamrect.recognition.matching import Matcher
from streamrect.recognition.runs import read_shots, read_tracks

_log = logging.getLogger(__name__)
_MOST_OPEN_TRACKS = 4096
"""A track whose end fell in a gap would otherwise be kept for ever."""


class Verdict(Struct, frozen=True, kw_only=True):
    schema: int = 1
    source: str
    track: int
    time_s: float
    """When the track was first seen."""
    captured_unix_s: float | None
    name: str | None
    """None is unknown."""
    score: float | None
    """Against the nearest enrolled picture. None if no shot was good enough to compare."""
    threshold: float
    shots: int
    final: bool
    """False while the track goes on, and the name may yet change."""


@dataclass
class _Case:
    source: str
    track: int
    time_s: float
    captured_unix_s: float | None
    evidence: Evidence
    name: str | None = None


class Recognizer:
    """Follows its gallery's file, so someone who is removed is not named again."""

    def __init__(
        self, path: Path, embedder: str | None, false_match_rate: float, threshold: float | None
    ) -> None:
        self._path, self._settings = path, (false_match_rate, threshold)
        self._stamp = _stamp(path)
        self.gallery, self._embedder = open_gallery(path, embedder)
        self.matcher = Matcher(self.gallery, self._embedder, *self._settings)
        self._open: dict[tuple[str, int], _Case] = {}

    def read_run(self, run: Path) -> Iterator[Verdict]:
        """A final verdict for each track."""
        for track in read_tracks(run):
            evidence = Evidence(self._embedder)
            for shot in read_shots(run, track):
                evidence.add(shot)
            case = _Case(track.source, track.track, track.time_s, track.captured_unix_s, evidence)
            yield self._judge(case, final=True)

    def take(self, event: Event) -> Iterator[Verdict]:
        """A verdict whenever a track's name changes, and a final one at its end."""
        if isinstance(event, RestartEvent | RunEndEvent):
            yield from self.close_all()
        elif isinstance(event, GapEvent):
            _log.warning("missed %d events; tracks may be lost", event.seq - event.first_seq + 1)
        elif isinstance(event, ShotEvent | TrackEndEvent):
            key = event.source, event.track
            fresh = _Case(*key, event.time_s, event.captured_unix_s, Evidence(self._embedder))
            case = self._open.setdefault(key, fresh)
            if shot := event.decode():
                case.evidence.add(shot)
            if isinstance(event, TrackEndEvent):
                yield self._close(key)
            elif (verdict := self._judge(case, final=False)).name != case.name:
                case.name = verdict.name
                yield verdict
            if len(self._open) > _MOST_OPEN_TRACKS:
                yield self._close(next(iter(self._open)))

    def close_all(self) -> list[Verdict]:
        """Final verdicts on the tracks whose end will not be heard of."""
        return [self._close(key) for key in list(self._open)]

    def _close(self, key: tuple[str, int]) -> Verdict:
        return self._judge(self._open.pop(key), final=True)

    def _judge(self, case: _Case, *, final: bool) -> Verdict:
        if (stamp := _stamp(self._path)) != self._stamp:
            self._stamp, self.gallery = stamp, load_gallery(self._path)
            check_embedder(self._path, self.gallery, self._embedder)
            self.matcher = Matcher(self.gallery, self._embedder, *self._settings)
        name, score = self.matcher.match(case.evidence.vector())
        return Verdict(
            source=case.source,
            track=case.track,
            time_s=case.time_s,
            captured_unix_s=case.captured_unix_s,
            name=name,
            score=score and round(score, 4),
            threshold=round(self.matcher.threshold, 4),
            shots=case.evidence.shots,
            final=final,
        )


def _stamp(path: Path) -> tuple[int, int] | None:
    """Saving makes a new file, so this changes even within one tick of the clock."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
