"""How a run stands, from what its workers have reported."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from streamrect.credentials import redact
from streamrect.engine import messages
from streamrect.engine.graph import Graph
from streamrect.engine.messages import Finished, Message, Problem, Progress, Pulse, State, Surplus
from streamrect.engine.timing import Timing
from streamrect.stage import SourceInfo


class Status:
    def __init__(self, graph: Graph, sources: Mapping[str, Sequence[SourceInfo]]) -> None:
        self.graph = graph
        self.by_origin = sources
        self.sources = [source for found in sources.values() for source in found]
        self.workers = graph.workers()
        self.states: dict[str, str] = {}
        """What each live source last said of its connection."""
        self.counts: dict[str, dict[str, int]] = {}
        """The `summary` of each stage that has finished, added up over its lanes."""
        self.timings: dict[tuple[str, str], Timing] = {}
        """By worker and stage, since the workers were last started."""
        self.restarts = 0
        self.moves = 0
        """Of cameras between a cluster's nodes."""
        self.heard_s: dict[int, float] = {}
        """When each worker last showed that it is not stuck."""
        self._addresses = [source.address for source in self.sources if source.address]
        self._finished: set[tuple[int, str]] = set()
        self.problem_by_source: dict[str, str] = {}
        self._progress: dict[tuple[str, int], Progress] = {}
        self._surplus: dict[str, dict[str, int]] = {}
        self._refused: dict[int, int] = {}
        self._earlier: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def hide(self, text: str) -> str:
        """Mask the run's credentials."""
        return redact(text, self._addresses)

    def note(self, news: Message) -> None:
        match news:
            case Progress(stage, lane):
                self._progress[stage, lane] = news
            case Pulse(worker, timings, refused):
                name = list(self.workers)[worker]
                self.timings |= {(name, stage): timing for stage, timing in timings.items()}
                self.heard_s[worker], self._refused[worker] = time.monotonic(), refused
            case State(source, text):
                self.states[source] = self.hide(text)
            case Problem(source, text):
                self.problem_by_source.setdefault(source, self.hide(text))
            case Surplus(origin, counts):
                self._surplus[origin] = counts
            case Finished(worker, stage, counts, timing):
                self._finished.add((worker, stage))
                self.timings[list(self.workers)[worker], stage] = timing
                total = self.counts.setdefault(stage, {})
                total |= {name: total.get(name, 0) + count for name, count in counts.items()}
            case messages.Refused():
                self._refused[-1] = self._refused.get(-1, 0) + 1

    def restart(self, accounts: Mapping[str, Mapping[str, int]]) -> None:
        """The workers are gone. `accounts` has the last word on each camera's frames."""
        for progress in self._progress.values():
            for name, counts in progress.cameras.items():
                self._earlier[name]["corrupt"] += counts["corrupt"]
        for name, settled in accounts.items():
            self._earlier[name].update(settled)
        self.restarts += 1
        self.states = dict.fromkeys(self.states, "its workers are being restarted")
        self.counts, self.timings, self.heard_s = {}, {}, {}
        self._progress, self._finished = {}, set()

    @property
    def done(self) -> bool:
        return len(self._finished) >= sum(map(len, self.workers.values()))

    @property
    def cameras(self) -> dict[str, Counter[str]]:
        """For each: its `frames` that entered the graph, and those `dropped`, `corrupt`, `lost`."""
        counts = defaultdict(Counter, {name: c.copy() for name, c in self._earlier.copy().items()})
        for progress in list(self._progress.values()):
            for name, own in progress.cameras.items():
                counts[name].update(own)
        return dict(counts)

    @property
    def frames(self) -> int:
        """That have entered the graph, and were not lost in it."""
        earlier = sum(counts["frames"] for counts in list(self._earlier.values()))
        now = sum(each.frames for each in list(self._progress.values()))
        return earlier + now - self._twice("frames")

    @property
    def share(self) -> float | None:
        """How much of the input has been read, if that can be known."""
        shares = [each.share for each in list(self._progress.values())]
        known = [share for share in shares if share is not None]
        return sum(known) / len(known) if 0 < len(known) == len(shares) else None

    @property
    def losses(self) -> dict[str, int]:
        """Of cameras' frames: how many were `dropped`, came `corrupt`, or were `lost`."""
        total = sum(self.cameras.values(), Counter[str]())
        return {name: total[name] for name in ("dropped", "corrupt", "lost") if total[name]}

    @property
    def refused(self) -> int:
        """Messages between the run's processes that made no sense."""
        return sum(self._refused.copy().values())

    @property
    def problems(self) -> list[str]:
        """A line for each source that could not be read to its end."""
        return list(self.problem_by_source.values())

    def totals(self) -> dict[str, int]:
        """The stages' counts, once all have finished. A restart loses them."""
        refused = {"refused messages": self.refused} if self.refused else {}
        refused |= {"moves": self.moves} if self.moves else {}
        if self.restarts:
            return {"restarts": self.restarts} | refused
        totals = self.graph.totals(self.counts)
        return {name: count - self._twice(name) for name, count in totals.items()} | refused

    def _twice(self, name: str) -> int:
        return sum(counts.get(name, 0) for counts in list(self._surplus.values()))
