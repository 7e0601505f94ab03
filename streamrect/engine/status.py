"""How a run stands, from what its workers have reported."""

from collections import Counter
from collections.abc import Callable

from streamrect.engine.graph import Graph
from streamrect.engine.messages import Finished, Message, Problem, Progress, State, Surplus
from streamrect.engine.timing import Timing


class Status:
    def __init__(self, graph: Graph, hide: Callable[[str], str]) -> None:
        self.hide = hide
        """Masks the run's credentials in a text."""
        self.workers = graph.workers()
        self.states: dict[str, str] = {}
        """What each live source last said of its connection."""
        self.counts: dict[str, dict[str, int]] = {}
        """The `summary` of each stage that has finished, added up over its lanes."""
        self.timings: dict[tuple[str, str], Timing] = {}
        """By worker and stage."""
        self._graph = graph
        self._problems: dict[str, str] = {}
        self._progress: dict[tuple[str, int], Progress] = {}
        self._surplus: dict[str, dict[str, int]] = {}

    def note(self, news: Message) -> None:
        match news:
            case Progress(stage, lane):
                self._progress[stage, lane] = news
            case State(source, text):
                self.states[source] = text
            case Problem(source, text):
                self._problems.setdefault(source, self.hide(text))
            case Surplus(origin, counts):
                self._surplus[origin] = counts
            case Finished(worker, stage, counts, timing):
                self.timings[list(self.workers)[worker], stage] = timing
                total = self.counts.setdefault(stage, {})
                total |= {name: total.get(name, 0) + count for name, count in counts.items()}

    @property
    def done(self) -> bool:
        return len(self.timings) == sum(map(len, self.workers.values()))

    @property
    def frames(self) -> int:
        """That have entered the graph."""
        return sum(each.frames for each in self._progress.values()) - self._twice("frames")

    @property
    def share(self) -> float | None:
        """How much of the input has been read, if that can be known."""
        shares = [each.share for each in self._progress.values() if each.share is not None]
        return sum(shares) / len(shares) if 0 < len(shares) == len(self._progress) else None

    @property
    def losses(self) -> dict[str, int]:
        """On a live run: how many frames were `dropped`, and how many came `corrupt`."""
        return sum((Counter(each.losses) for each in self._progress.values()), Counter())

    @property
    def problems(self) -> list[str]:
        """A line for each source that could not be read to its end."""
        return list(self._problems.values())

    def totals(self) -> dict[str, int]:
        """The stages' counts, once all have finished."""
        return {k: count - self._twice(k) for k, count in self._graph.totals(self.counts).items()}

    def _twice(self, name: str) -> int:
        return sum(counts.get(name, 0) for counts in self._surplus.values())
