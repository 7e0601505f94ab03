"""One set of workers, from their start to their end."""

import logging
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import zmq
from msgspec.structs import replace

from streamrect.engine import messages, sockets
from streamrect.engine.messages import Message, Plan
from streamrect.engine.process import ABANDON, GO, STOP, UNWATCH, WATCH, Crew
from streamrect.engine.status import Status
from streamrect.errors import StreamrectError
from streamrect.stage import Window

_log = logging.getLogger(__name__)
_POLL_MS = 100
_ABANDON_S = 3.0
_START_S = 120.0
"""For a worker to load its models."""


class WorkerLost(StreamrectError):  # noqa: N818
    """It was killed, or got stuck, after all had started."""


@dataclass(frozen=True)
class Overseer:
    """Whoever started the run."""

    stop: Event
    on_status: Callable[[Status], None]
    window: Window
    verbose: bool


class Shift:
    def __init__(self, plan: Plan, crew: Crew, status: Status, overseer: Overseer) -> None:
        self._plan, self._crew, self._status, self._overseer = plan, crew, status, overseer
        self._names = [", ".join(stages) for stages in status.workers.values()]
        self._connecting = self._starting = len(self._names)
        self._gone: set[int] = set()

    def work(self) -> None:
        with ExitStack() as cleanup:
            self._socket_dir = Path(tempfile.mkdtemp(prefix="streamrect-"))
            cleanup.callback(shutil.rmtree, self._socket_dir, ignore_errors=True)
            context = zmq.Context()
            cleanup.callback(context.destroy, linger=0)
            try:
                self._inbox = sockets.bind_inbox(context, self._socket_dir, sockets.SUPERVISOR)
            except zmq.ZMQError as error:
                where = f"{self._socket_dir.parent}: {zmq.strerror(error.errno or 0)}"
                raise StreamrectError(f"cannot make a socket in {where}; set TMPDIR") from None
            cleanup.callback(self._crew.dismiss)
            self._workers = [self._crew.hire() for _ in self._names]
            self._poller = zmq.Poller()
            self._poller.register(self._inbox, zmq.POLLIN)
            for own, worker in enumerate(self._workers):
                self._poller.register(worker.stderr_fd, zmq.POLLIN)
                plan = replace(self._plan, own=own, socket_dir=os.fsencode(self._socket_dir))
                worker.tell(b"%d\n%b" % (len(data := messages.encode(plan)), data))
            try:
                self._follow()
            except StreamrectError:
                self._wind_down()
                raise

    def _follow(self) -> None:
        status, overseer = self._status, self._overseer
        stopping = watched = False
        silent_s, before_s = [0.0] * len(self._workers), time.monotonic()
        while not status.done:
            news = self._receive()
            # Counted in steps, so that a machine that sleeps wakes up to no false alarm.
            step_s = min(time.monotonic() - before_s, 1.0)
            silent_s, before_s = [each_s + step_s for each_s in silent_s], time.monotonic()
            if isinstance(news, messages.Pulse):
                silent_s[news.worker] = 0
            self._check(silent_s)
            if overseer.stop.is_set() and not stopping:
                stopping = True
                self._order(STOP)
            if overseer.window.is_watched() != watched:
                watched = not watched
                self._order(WATCH if watched else UNWATCH)
            if news:
                self._take(news)

    def _take(self, news: Message) -> None:
        match news:
            case messages.Connected():
                self._connecting -= 1
                if not self._connecting:  # from here on, not even SIGKILL can leave a file behind
                    shutil.rmtree(self._socket_dir)
            case messages.Started():
                self._starting -= 1
                if not self._starting:
                    self._order(GO)
            case messages.Note(level, text):
                _log.log(level, "%s", self._status.hide(text))
            case messages.Glimpse(data):
                self._overseer.window.show(data)
            case messages.StopWanted():
                self._overseer.stop.set()
            case messages.Failed(text):
                raise StreamrectError(self._status.hide(text))
            case _:
                self._status.note(news)
                self._overseer.on_status(self._status)

    def _check(self, silent_s: list[float]) -> None:
        limit_s = self._plan.graph.settings.stuck_limit_s(live=bool(self._plan.cameras))
        for own, worker in enumerate(self._workers):
            cause = worker.cause_of_death(self._hear)
            if not cause and silent_s[own] > (limit_s if own in self._status.heard_s else _START_S):
                cause = f"was stuck for {silent_s[own]:.0f} s (stuck_s sets the limit)"
            if cause:
                self._gone.add(own)
                first_start = self._starting and not self._status.restarts
                kind = StreamrectError if first_start else WorkerLost
                raise kind(f"the worker that runs {self._names[own]} {cause}")

    def _wind_down(self) -> None:
        """Give the workers that are left a moment to close their files."""
        self._order(ABANDON)
        deadline_s = time.monotonic() + (0 if self._connecting else _ABANDON_S)
        while len(self._gone) < len(self._workers) and time.monotonic() < deadline_s:
            news = self._receive(wait_ms=10)
            dead = (
                own for own, each in enumerate(self._workers) if each.cause_of_death(self._hear)
            )
            self._gone.update(dead)
            if isinstance(news, messages.Abandoned):
                self._gone.add(news.worker)

    def _receive(self, wait_ms: int = _POLL_MS) -> Message | None:
        if self._inbox not in dict(self._poller.poll(wait_ms)):
            return None
        news = messages.read(self._inbox.recv(), messages.Upward)
        stranger = not 0 <= getattr(news, "worker", 0) < len(self._workers)
        return messages.Refused() if news is None or stranger else news

    def _order(self, order: bytes) -> None:
        for worker in self._workers:
            worker.tell(order)

    def _hear(self, text: str) -> str:
        text = self._status.hide(text)
        if self._overseer.verbose:
            sys.stderr.write(text)
        return text
