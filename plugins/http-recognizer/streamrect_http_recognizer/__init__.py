"""Names tracks by sending their shots to CompreFace or Frigate."""

import logging
import os
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Annotated

from msgspec import Meta, Struct

from streamrect import Field, Frame, Shot, SourceInfo, Stage, UsageError
from streamrect_http_recognizer.services import Service, ServiceOptions, Unanswered

_log = logging.getLogger(__name__)
logging.getLogger("urllib3").setLevel(logging.ERROR)  # or each retry would be a line
_MOST_WAITING = 16
"""For each camera."""


class Match(Struct, frozen=True):
    track: int
    name: str | None
    score: float | None


MATCH = Field("match", Match)
"""On a face and on the end of a track: the latest answer for the track."""
ANSWERS = Field("answers", list[Match])
"""On a frame: those that came since the frame before, also for tracks that have ended."""


class RecognizerOptions(ServiceOptions, frozen=True, kw_only=True):
    min_quality: Annotated[float, Meta(ge=0, le=1)] = 0.2
    """Poorer shots are not sent."""


class HttpRecognizer(Stage[RecognizerOptions]):
    """Asks CompreFace or Frigate who each track is. A file waits for answers; a camera never."""

    needs = frozenset({"shot"})
    provides = frozenset({MATCH.name, ANSWERS.name})

    @classmethod
    def unread(cls, options: RecognizerOptions) -> frozenset[str]:
        return frozenset({"picture", "landmarks"})

    @classmethod
    def check(cls, options: RecognizerOptions, sources: Sequence[SourceInfo]) -> None:
        if options.service == "compreface" and not options.key_env:
            raise UsageError("CompreFace needs key_env: the variable that holds its API key")
        key = os.environ.get(options.key_env, "").strip() if options.key_env else "none"
        if not (key and key.isascii() and key.isprintable()):
            raise UsageError("key_env names an environment variable that holds no key")

    @classmethod
    def greeting(cls, options: RecognizerOptions) -> str:
        return f"Sending faces to {options.service} at {options.base_url}"

    def start(self) -> None:
        self._live = bool(self.context.source and self.context.source.kind == "live")
        self._service, self._asker = Service(self.options), ThreadPoolExecutor(1)
        self._waiting: deque[tuple[int, Future[tuple[str | None, float | None]]]] = deque()
        self._open: dict[int, Match | None] = {}
        self._counts = Counter(answers=0)
        self._trouble = ""

    def process(self, frame: Frame) -> Iterator[Frame]:
        for face in frame.faces:
            first = face.track not in self._open
            self._open.setdefault(face.track, None)
            if face.shot and (first or not face.shot.routine):
                self._ask(face.track, face.shot)
        # In a still, the final shot is the face's own.
        for end in frame.tracks_ended:
            if end.shot and end.last_frame > end.first_frame:
                self._ask(end.track, end.shot)
        if answers := list(self._answers()):
            ANSWERS.set(frame, answers)
        for owner in frame.faces + frame.tracks_ended:
            if match := self._open.get(owner.track):
                MATCH.set(owner, match)
        for end in frame.tracks_ended:
            self._open.pop(end.track, None)
        yield frame

    def flush(self) -> Iterator[Frame]:
        self._asker.shutdown(wait=False, cancel_futures=True)
        self._counts.update(["shots unanswered"] * len(self._waiting))
        return iter(())

    def summary(self) -> Mapping[str, int]:
        return self._counts

    def _ask(self, track: int, shot: Shot) -> None:
        if shot.quality < self.options.min_quality:
            return
        if self._live and len(self._waiting) >= _MOST_WAITING:
            self._counts["shots unanswered"] += 1
        else:
            self._waiting.append((track, self._asker.submit(self._service.ask, shot)))

    def _answers(self) -> Iterator[Match]:
        while self._waiting and (self._waiting[0][1].done() or not self._live):
            track, answer = self._waiting.popleft()
            try:
                match = Match(track, *answer.result())
            except Unanswered as error:
                if not self._live:  # A file can be run again, and must not seem to hold strangers.
                    raise
                self._counts["shots unanswered"] += 1
                if str(error) != self._trouble:
                    self._trouble = str(error)
                    _log.warning("%s", error)
                continue
            self._counts["answers"] += 1
            self._trouble = ""
            if track in self._open:
                self._open[track] = match
            yield match
