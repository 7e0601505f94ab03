"""Where a source stage's frames enter the graph, and the only place that waits for credit."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from threading import Event
from typing import Any

from streamrect.engine.host import StageError
from streamrect.engine.links import Ticket
from streamrect.engine.messages import Message, Problem, Progress
from streamrect.engine.pool import size_bytes
from streamrect.engine.wording import describe
from streamrect.errors import StreamrectError
from streamrect.frame import Frame
from streamrect.stage import Source, SourceInfo

# Small frames would fit by the thousand, and Ctrl-C has to wait for all that are in the queue.
_MAX_QUEUED_FRAMES = 32
_PROGRESS_EVERY_S = 0.2


class Entrance:
    def __init__(
        self,
        name: str,
        stage: Source[Any],
        queue_bytes: int,
        stop: Event,
        report: Callable[[Message], None],
    ) -> None:
        self.name = name
        self._stage = stage
        self._queue_bytes = queue_bytes
        self._stop = stop
        self._report = report
        self._frames = self._read_all(stage.context.sources)
        self._admitted = 0
        self._queued_frames = 0
        self._queued_bytes = 0
        self._progress_due_s = 0.0

    def has_credit(self) -> bool:
        """Any credit at all admits one more frame, so that no frame is too big to enter."""
        return self._queued_bytes < self._queue_bytes and self._queued_frames < _MAX_QUEUED_FRAMES

    def admit(self) -> tuple[Frame, Ticket] | None:
        """The next frame, and the ticket that returns its credit; None when all are read."""
        try:
            frame = next(self._frames, None)
            if frame is None or time.monotonic() >= self._progress_due_s:
                self._report(Progress(self.name, self._admitted, self._stage.progress()))
                self._progress_due_s = time.monotonic() + _PROGRESS_EVERY_S
        except Exception as error:
            raise StageError(self.name, error) from error
        if frame is None:
            return None
        cost_bytes = size_bytes(frame.picture)
        self._admitted += 1
        self._queued_frames += 1
        self._queued_bytes += cost_bytes
        return frame, Ticket(partial(self._refund, cost_bytes))

    def _refund(self, cost_bytes: int) -> None:
        self._queued_frames -= 1
        self._queued_bytes -= cost_bytes

    def _read_all(self, sources: Sequence[SourceInfo]) -> Iterator[Frame]:
        for source in sources:
            if self._stop.is_set():
                return
            yield from self._read(source)

    def _read(self, source: SourceInfo) -> Iterator[Frame]:
        """Stay one frame behind the stage, to mark the last one however the source ends."""
        held = None
        try:
            with closing(self._stage.read(source)) as frames:
                for frame in frames:
                    if held:
                        yield held
                    held = frame
                    if self._stop.is_set():
                        break
        except StreamrectError as error:
            self._report(Problem(describe(error)))
        if held:
            held.last = True
            yield held
