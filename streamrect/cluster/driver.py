"""The command's part in a run on a cluster: the sinks, fed with what the nodes find."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from threading import Event

from msgspec.structs import astuple, replace

from streamrect.cluster.archive import Archive
from streamrect.cluster.fleet import Fleet
from streamrect.cluster.nodes import check_nodes
from streamrect.cluster.orders import order_for
from streamrect.cluster.split import Split
from streamrect.engine.graph import Graph
from streamrect.engine.inline import Inline, Outlet
from streamrect.engine.messages import Problem, Progress
from streamrect.engine.status import Status
from streamrect.engine.timing import Timing
from streamrect.frame import Frame
from streamrect.outputs.names import file_stems
from streamrect.stage import SourceInfo, Window

_NODES = "the nodes"
_STATUS_S = 0.2


class Driver:
    def __init__(
        self,
        graph: Graph,
        split: Split,
        sources: Mapping[str, list[SourceInfo]],
        folder: Path,
        out: str,
        resumed: bool,
        window: Window,
    ) -> None:
        """`out` is where the nodes write: the folder, or the bucket that it will be copied to."""
        stems = file_stems(source for found in sources.values() for source in found)
        self._sources = {
            origin: [replace(each, stem=stems[each.name]) for each in found]
            for origin, found in sources.items()
        }
        self._graph, self._split, self._out, self._window = graph, split, out, window
        every = [each for found in self._sources.values() for each in found]
        samples = list({Path(each.name).parent: each for each in every}.values())
        check_nodes(order_for(split.near_with(Outlet), split.origin, samples, out, alone=True))
        everyone = {split.origin: every}
        self._sinks = Inline(split.far, everyone, folder, resumed=resumed, window=window)
        self._status = self._sinks.status
        self._status.graph = graph
        self._counts = Counter(frames=0, faces=0, tracks=0)
        self._by_camera: Counter[str] = Counter()

    def run(self, stop: Event, on_status: Callable[[Status], None]) -> Status:
        self._sinks.tie.stop, status = stop, self._status
        live = any(source.kind == "live" for source in status.sources)
        try:
            for _ in self._watch(stop) if live else self._read(stop):
                self._sinks.attend()
                on_status(status)
            self._sinks.finish(self._split.origin)
        finally:
            self._sinks.close()
        status.counts = {node.name: {} for node in self._graph.nodes} | status.counts
        status.counts[self._split.origin] = {k: self._counts[k] for k in ("faces", "tracks")}
        return status

    def _read(self, stop: Event) -> Iterable[None]:
        archive = Archive(self._split, self._sources, self._out)
        for frames, outcome in archive.results(stop):
            self._pass_on(frames)
            for source, text in outcome.problems.items():
                self._status.note(Problem(source, text))
            earlier = [
                (s, t) for (worker, s), t in self._status.timings.items() if worker == _NODES
            ]
            self._note_timings([*earlier, *outcome.timings.items()])
            self._status.note(Progress("", 0, self._counts["frames"], min(archive.share, 1), {}))
            yield None

    def _watch(self, stop: Event) -> Iterable[None]:
        fleet = Fleet(self._split, self._sources, self._out)
        due_s = 0.0
        for frames in fleet.results(stop, self._window.is_watched):
            self._pass_on(frames)
            if time.monotonic() >= due_s:
                due_s = time.monotonic() + _STATUS_S
                self._note_fleet(fleet)
            yield None
        self._note_fleet(fleet)

    def _note_fleet(self, fleet: Fleet) -> None:
        bulletins, cameras = [group.bulletin for group in fleet.groups], {}
        for bulletin in bulletins:
            self._status.states |= bulletin.states
            for source, text in bulletin.problems.items():
                self._status.note(Problem(source, text))
            for name in bulletin.states:
                counts = fleet.earlier.get(name, Counter()) + bulletin.cameras.get(name, Counter())
                cameras[name] = {"corrupt": 0, **counts, "frames": self._by_camera[name]}
        self._note_timings((s, t) for each in bulletins for (_, s), t in each.timings.items())
        self._status.note(Progress("", 0, self._counts["frames"], None, cameras))
        self._status.moves = fleet.moves

    def _pass_on(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            self._counts.update(faces=len(frame.faces), tracks=len(frame.tracks_ended))
            self._counts["frames"] += not frame.interruption
            if frame.captured_unix_s is not None:
                self._by_camera[frame.source] += not frame.interruption
            self._sinks.push(self._split.origin, frame)

    def _note_timings(self, timings: Iterable[tuple[str, Timing]]) -> None:
        totals: dict[str, Timing] = {}
        for stage, timing in timings:
            pairs = zip(astuple(totals.get(stage, Timing())), astuple(timing), strict=True)
            totals[stage] = Timing(*(a + b for a, b in pairs))
        near = {node.name for node in self._split.near.nodes[:-1]}
        self._status.timings |= {(_NODES, stage): t for stage, t in totals.items() if stage in near}
