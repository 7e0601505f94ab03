"""Where a source stage's frames enter the graph: the only place that waits for credit, or drops."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from streamrect.engine.feed import Feed
from streamrect.engine.host import StageError
from streamrect.engine.lanes import Part
from streamrect.engine.ledger import Account
from streamrect.engine.links import Ticket
from streamrect.engine.messages import Plan, Problem, Progress
from streamrect.engine.pool import size_bytes
from streamrect.engine.tie import Tie
from streamrect.engine.wording import describe
from streamrect.errors import StreamrectError
from streamrect.frame import Frame
from streamrect.stage import Source

# Small frames would fit by the thousand, and Ctrl-C has to wait for all that are in the queue.
_MAX_QUEUED_FRAMES = 32
_MAX_LIVE_FRAMES = 4
_PROGRESS_EVERY_S = 0.2


class _Files:
    """The sources that can wait, one after another."""

    def __init__(self, stage: Source[Any], parts: Sequence[Part], tie: Tie) -> None:
        self.done = False
        self._stage = stage
        self._stop = stop = tie.stop
        self._tie = tie
        self._frames = (f for part in parts if not stop.is_set() for f in self._read(part))

    def is_ready(self) -> bool:
        return True

    def take(self) -> Frame | None:
        frame = next(self._frames, None)
        self.done = frame is None
        return frame

    def _read(self, part: Part) -> Iterator[Frame]:
        """Stay one frame behind the stage, to mark the last one however the source ends."""
        held = None
        try:
            with closing(self._stage.read(part.source)) as frames:
                for frame in frames:
                    if held:
                        yield held
                    held, frame.part = frame, part.number
                    if self._stop.is_set():
                        held.stopped = True
                        break
        except StreamrectError as error:
            self._tie.beat()
            self._tie.report(Problem(part.source.name, describe(error)))
        if held:
            held.last = True
            yield held


class Entrance:
    def __init__(
        self,
        name: str,
        stage: Source[Any],
        parts: Sequence[Part],
        plan: Plan,
        accounts: Mapping[str, Account],
        tie: Tie,
        wake: Callable[[], None],
    ) -> None:
        """Given the parts of one lane."""
        settings = plan.graph.settings
        files = _Files(stage, [each for each in parts if each.source.kind != "live"], tie)
        self._lane = parts[0].lane if parts else 0
        self.name = name
        self._stage = stage
        self._stop = tie.stop
        self._report = tie.report
        live = (part for part in parts if part.source.kind == "live")
        self._feeds = [Feed(stage, part, accounts[part.source.name], wake) for part in live]
        self._turns: list[Feed | _Files] = [*self._feeds, files]
        """Whoever was served longest ago comes first, so all get equal shares of an overload."""
        self._queue_bytes = settings.queue_bytes
        self._queue_frames = _MAX_QUEUED_FRAMES
        if plan.cameras:  # a frame in a queue only grows old: admit just enough to use the cores
            busy = min(len(self._feeds) + 1, stage.context.cores, _MAX_LIVE_FRAMES)
            self._queue_frames = settings.live_frames or max(busy, 2) + plan.graph.in_lanes(name)
        self._admitted = 0
        self._queued_frames = 0
        self._queued_bytes = 0
        self._progress_due_s = 0.0

    @property
    def done(self) -> bool:
        return not self._turns

    def open(self) -> None:
        for feed in self._feeds:
            feed.start()

    def close(self) -> None:
        for feed in self._feeds:
            feed.end()

    def attend(self) -> None:
        """Pass on a request to stop, and the news. Call often, whether frames come or not."""
        if not self.done and time.monotonic() < self._progress_due_s:
            return
        self._progress_due_s = time.monotonic() + _PROGRESS_EVERY_S
        for feed in self._feeds:
            if self._stop.is_set():
                feed.end()
            while feed.news:
                self._report(feed.news.popleft())
            if feed.failure:
                raise StageError(self.name, feed.failure) from feed.failure
        try:
            share = None if self._feeds else self._stage.progress()
        except Exception as error:
            raise StageError(self.name, error) from error
        cameras = {feed.name: dict(feed.counts) for feed in self._feeds}
        self._report(Progress(self.name, self._lane, self._admitted, share, cameras))

    def is_ready(self) -> bool:
        """Any credit at all admits one more frame, so that no frame is too big to enter."""
        credit = self._queued_bytes < self._queue_bytes and self._queued_frames < self._queue_frames
        return credit and any(each.is_ready() for each in self._turns)

    def admit(self) -> tuple[Frame, Ticket] | None:
        """Call when ready. Gives the next frame, if any, and the ticket that returns its credit."""
        turn = next((each for each in self._turns if each.is_ready()), None)
        if turn is None:  # its frame has just gone stale
            return None
        try:
            frame = turn.take()
        except Exception as error:
            raise StageError(self.name, error) from error
        self._turns.remove(turn)
        if not turn.done:
            self._turns.append(turn)
        if frame is None:
            return None
        cost_bytes = size_bytes(frame.picture)
        self._admitted += not frame.interruption
        self._queued_frames += 1
        self._queued_bytes += cost_bytes
        account = turn.account if isinstance(turn, Feed) and not frame.interruption else None
        if account:
            account.admitted += 1
        return frame, Ticket(partial(self._refund, cost_bytes, account))

    def _refund(self, cost_bytes: int, account: Account | None) -> None:
        if account:
            account.done += 1
        self._queued_frames -= 1
        self._queued_bytes -= cost_bytes
