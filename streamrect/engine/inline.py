"""A whole graph in the calling thread, with no process and no socket."""

import logging
import os
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from streamrect.engine.graph import DASHBOARD, Graph
from streamrect.engine.lanes import spread
from streamrect.engine.links import Links, Ticket
from streamrect.engine.messages import Glimpse, Message, Plan, State, StopWanted
from streamrect.engine.pool import Pools
from streamrect.engine.process import UNWATCH, WATCH, count_cores
from streamrect.engine.routes import Routes
from streamrect.engine.status import Status
from streamrect.engine.tie import Tie
from streamrect.engine.worker import Worker
from streamrect.errors import UsageError
from streamrect.frame import Frame
from streamrect.stage import Options, SourceInfo, Stage, Window

_log = logging.getLogger(__name__)


class Outlet(Stage[Options]):
    """Where frames leave the graph for the caller."""

    per_source = False
    before = ()
    frames: deque[Frame]

    def process(self, frame: Frame) -> Iterator[Frame]:
        self.frames.append(frame)
        yield frame


class Inline:
    """Each method gives the frames that reach the graph's `Outlet` stages meanwhile."""

    def __init__(
        self,
        graph: Graph,
        sources: Mapping[str, list[SourceInfo]],
        out_dir: Path,
        *,
        cores: int | None = None,
        stop: Event | None = None,
        resumed: bool = False,
        window: Window | None = None,
    ) -> None:
        if window is None and any(node.target == DASHBOARD for node in graph.nodes):
            raise UsageError("the dashboard needs `run`, and stages that workers can import")
        nodes = tuple(replace(node, worker="all") for node in graph.nodes)
        graph = replace(graph, nodes=nodes, settings=replace(graph.settings, placement="one"))
        graph, parts = spread(graph, sources, 1)
        plan = Plan(0, graph, dict(sources), parts, os.fsencode(out_dir), cores or count_cores())
        plan = replace(plan, resumed=resumed)
        self.status = Status(graph, sources)
        self._window = window or Window()
        self.tie = Tie(self._note)
        self.tie.stop = stop or Event()
        self._links = Links(0, None, {}, Pools(-1, 0, 0, 0), live=False, parents=frozenset())
        self._worker = Worker(plan, Routes(graph, 0), self._links, self.tie)
        self._out: deque[Frame] = deque()
        for host in self._worker.relay.hosts.values():
            if isinstance(host.shared, Outlet):
                host.shared.frames = self._out

    def read(self) -> Iterator[Frame]:
        """Run the sources to their ends. Closing the iterator stops them cleanly."""
        worker = self._worker
        try:
            worker.open()
            try:
                while not worker.has_read_all:
                    worker.step()
                    while self._out:
                        yield self._out.popleft()
            except GeneratorExit:
                self.tie.stop.set()
                while not worker.has_read_all:
                    worker.step()
        finally:
            self.close()

    def push(self, stage: str, frame: Frame) -> list[Frame]:
        """In place of a source stage's own reading."""
        self._worker.relay.give(stage, frame, Ticket())
        self.attend()
        return self._taken()

    def attend(self) -> None:
        """Call often while pushing, whether frames come or not."""
        self.tie.obey(WATCH if self._window.is_watched() else UNWATCH)
        self.tie.beat()
        self._worker.tick()

    def finish(self, stage: str) -> list[Frame]:
        self._worker.relay.finish(stage)
        return self._taken()

    def close(self) -> None:
        if not self.status.done:
            self._worker.abandon()
        self._links.close()

    def _taken(self) -> list[Frame]:
        return [self._out.popleft() for _ in range(len(self._out))]

    def _note(self, news: Message) -> None:
        if isinstance(news, StopWanted):
            self.tie.stop.set()
        elif isinstance(news, Glimpse):
            self._window.show(news.data)
        elif isinstance(news, State) and "trying again" in news.text:
            _log.warning("%s: %s", news.source, self.status.hide(news.text))
        self.status.note(news)
