"""A live source, read without pause on a thread of its own. Its newest frame or two wait."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import closing
from threading import Event, Lock, Thread
from typing import Any

from msgspec.structs import replace

from streamrect.engine.lanes import Part
from streamrect.engine.ledger import Account
from streamrect.engine.messages import Problem, State
from streamrect.engine.wording import describe
from streamrect.errors import Disconnected, StreamrectError
from streamrect.frame import Frame
from streamrect.stage import Earlier, Source

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.125, 1.0
_OVERLOAD_S = 0.3
_STALE_S = 0.09
"""A frame that has waited this long for credit gives way. Its camera keeps its turn."""
_STEADY_S = 10.0
"""A connection that drops sooner does not reset the wait, or a faulty camera would spin it."""


class Feed:
    def __init__(
        self, stage: Source[Any], part: Part, account: Account, wake: Callable[[], None]
    ) -> None:
        self.name = part.source.name
        self.account = account
        self.counts = Counter(frames=0, dropped=0, corrupt=0)
        self._earlier = part.source.earlier or Earlier(0, 0, 0)
        self.news: deque[State | Problem] = deque()
        self.failure: Exception | None = None
        self.done = False
        self._stage = stage
        self._source = part.source
        self._part = part.number
        self._wake = wake
        self._lock = Lock()
        self._waiting: deque[Frame | None] = deque()  # None is where a connection ended
        self._ended = Event()
        self._latest: Frame | None = None
        self._put_s = self._dropped_s = -math.inf
        self._state = ""

    def start(self) -> None:
        # Nothing waits for this thread, since a silent camera can hold it for seconds.
        Thread(target=self._run, name=self._source.name, daemon=True).start()

    def end(self) -> None:
        with self._lock:
            self._ended.set()

    def is_ready(self) -> bool:
        with self._lock:
            if len(self._waiting) == 1 and self._waiting[0] and not self._ended.is_set():
                return time.monotonic() - self._put_s < _STALE_S
            return bool(self._waiting) or self._ended.is_set()

    def take(self) -> Frame | None:
        """Call when ready. Gives a frame, or an interruption if there is a frame to follow."""
        with self._lock:
            frame = self._waiting.popleft() if self._waiting else None
            self.done = self._ended.is_set() and not (frame or self._waiting)
        latest = self._latest
        if frame is None:
            return latest and replace(
                latest, interruption=True, last=self.done, detections=[], faces=[], tracks_ended=[]
            )
        self.counts["dropped"] += frame.index - (
            latest.index + 1 if latest else self._earlier.frames
        )
        self.counts["frames"] += 1
        frame.part = self._part
        self._latest = replace(frame)
        return frame

    def _run(self) -> None:
        try:
            self._read_for_ever()
        except StreamrectError as error:
            self.news.append(Problem(self._source.name, describe(error)))
        except Exception as error:
            self.failure = error
        self.end()
        self._wake()

    def _read_for_ever(self) -> None:
        wait_s = 0.0
        while not self._ended.wait(wait_s):
            connected, began_s = False, time.monotonic()
            try:
                with closing(self._stage.read(self._source)) as frames:
                    for frame in frames:
                        connected = True
                        if not self._put(frame):
                            break
                return
            except Disconnected as error:
                self._say(f"{describe(error)}; trying again")
                if connected:
                    self._put(None)
                    if time.monotonic() - began_s > _STEADY_S:
                        wait_s = 0.0
                wait_s = max(min(2 * wait_s, _LONGEST_WAIT_S), _FIRST_WAIT_S, error.wait_s)

    def _put(self, frame: Frame | None) -> bool:
        with self._lock:
            if self._ended.is_set():
                return False
            if frame:
                frame.clock_break |= bool(self._earlier.frames and not self.account.received)
                self.account.received = frame.index + 1
                frame.index += self._earlier.frames
                frame.time_s += self._earlier.time_s
                self.account.time_s, self.account.unix_s = frame.time_s, time.time()
                self._say(f"connected, {frame.picture.width}x{frame.picture.height}")
                self.counts["corrupt"] += frame.corrupt
                # One frame may outlast a hiccup. Under a lasting overload, only the newest waits.
                overloaded = time.monotonic() < self._dropped_s + _OVERLOAD_S
                if (
                    len(self._waiting) > 1
                    or overloaded
                    or time.monotonic() > self._put_s + _STALE_S
                ):
                    while self._waiting and (stale := self._waiting[-1]):
                        self._waiting.pop()
                        frame.clock_break |= stale.clock_break
                        self._dropped_s = time.monotonic()
            self._waiting.append(frame)
            self._put_s = time.monotonic()
        self._wake()
        return True

    def _say(self, state: str) -> None:
        if state != self._state:
            self._state = state
            self.news.append(State(self._source.name, state))
