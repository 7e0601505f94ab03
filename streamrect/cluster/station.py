"""A few cameras on one node, in the usual workers. Only findings leave it."""

import os
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Thread

import ray

from streamrect.cluster.orders import Order
from streamrect.cluster.split import pack
from streamrect.engine.process import Crew
from streamrect.engine.status import Status
from streamrect.engine.supervisor import run_graph
from streamrect.engine.timing import Timing
from streamrect.engine.wording import describe
from streamrect.frame import Frame
from streamrect.stage import Options, Stage, Window
from streamrect.stages import WARM_MODULES
from streamrect.web.sink import preview

LEASE_S = 10.0
"""A station that is not asked for this long has been replaced, and ends itself."""
_MOST_WAITING = 2000
_PREVIEW_S = 0.2


class ForwardOptions(Options, frozen=True):
    unread: frozenset[str] = frozenset()


class Forward(Stage[ForwardOptions]):
    """Hands frames to the station."""

    per_source = False

    def start(self) -> None:
        self._preview_due_s: dict[str, float] = {}

    def process(self, frame: Frame) -> Iterator[Frame]:
        window, now_s = self.context.window, time.monotonic()
        due = window.is_watched() and now_s >= self._preview_due_s.get(frame.source, 0)
        if due and not (frame.picture.is_blank or frame.interruption):
            self._preview_due_s[frame.source], frame.preview = now_s + _PREVIEW_S, preview(frame)
        vital = frame.interruption or frame.tracks_ended or any(f.shot for f in frame.faces)
        window.show(bytes([bool(vital)]) + pack(frame, self.options.unread))
        yield frame


@dataclass
class Bulletin:
    frames: list[bytes]
    done: bool
    error: str
    cpu_s: float = 0.0
    states: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    cameras: dict[str, Counter[str]] = field(default_factory=dict)
    timings: dict[tuple[str, str], Timing] = field(default_factory=dict)


class Station:
    """One of Ray's actors."""

    def __init__(self) -> None:
        self._frames: deque[bytes] = deque()
        self._stop, self._done = Event(), Event()
        self._status: Status | None = None
        self._error = ""
        self._watched = False
        self._asked_s = time.monotonic()

    def start(self, data: bytes, cores: int) -> str:
        """Gives the node's id. Ray would store the order if it were an argument of the actor's."""
        Thread(target=self._run, args=[Order.take(data), cores], daemon=True).start()
        Thread(target=self._keep_lease, daemon=True).start()
        return str(ray.get_runtime_context().get_node_id())

    def report(self, wait_s: float, watched: bool, stop: bool) -> Bulletin:
        self._watched, self._asked_s = watched, time.monotonic()
        if stop:
            self._stop.set()
        done = self._done.wait(wait_s)
        frames = [self._frames.popleft() for _ in range(len(self._frames))]
        bulletin = Bulletin(frames, done, self._error)
        if status := self._status:
            bulletin.timings, bulletin.states = status.timings.copy(), status.states.copy()
            bulletin.problems, bulletin.cameras = status.problem_by_source.copy(), status.cameras
            bulletin.cpu_s = sum(
                {w: t.worker_cpu_s for (w, _), t in bulletin.timings.items()}.values()
            )
        return bulletin

    def _run(self, order: Order, cores: int) -> None:
        try:
            with Crew(WARM_MODULES) as crew:
                run_graph(
                    order.graph,
                    order.sources,
                    Path(order.out),
                    stop=self._stop,
                    on_status=lambda status: setattr(self, "_status", status),
                    window=Window(lambda: self._watched, self._keep),
                    crew=crew,
                    cores=cores,
                )
        except Exception as error:
            self._error = describe(error)
        self._done.set()

    def _keep(self, data: bytes) -> None:
        if data[0] or len(self._frames) < _MOST_WAITING:
            self._frames.append(data[1:])

    def _keep_lease(self) -> None:
        while time.monotonic() < self._asked_s + LEASE_S:
            time.sleep(0.5)
        os._exit(0)  # Its workers end with it.
