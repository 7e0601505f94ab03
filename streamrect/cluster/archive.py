"""Files as Ray's tasks, which it retries. Their findings come back in the order of the inputs."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import ray
from msgspec.structs import replace

from streamrect import buckets
from streamrect.cluster.nodes import count_cluster_cores
from streamrect.cluster.orders import Order, order_for
from streamrect.cluster.split import Split, pack, unpack
from streamrect.engine.inline import Inline, Outlet
from streamrect.engine.joiner import Joiner
from streamrect.engine.lanes import Part, cut
from streamrect.engine.links import Ticket
from streamrect.engine.timing import Timing
from streamrect.engine.wording import describe
from streamrect.errors import StreamrectError
from streamrect.frame import Frame
from streamrect.stage import SourceInfo

_STILLS_PER_TASK = 32
_TASKS_PER_CORE = 3
_RETRIES = 5


@dataclass
class Outcome:
    frames: list[bytes] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    timings: dict[str, Timing] = field(default_factory=dict)
    error: str = ""


class Archive:
    def __init__(self, split: Split, sources: Mapping[str, Sequence[SourceInfo]], out: str) -> None:
        alone, graph = sum(map(len, sources.values())) == 1, split.near_with(Outlet)
        self._tasks: list[tuple[Order, list[Part]]] = []
        parts: list[Part] = []
        for origin, found in sources.items():
            in_parts = split.takes_parts(origin)
            for group in _groups(
                [piece for each in found for piece in cut(each, in_parts, whole=True)]
            ):
                numbered = [Part(len(parts) + n, 0, piece) for n, piece in enumerate(group)]
                # Where a resumed file goes on is the concern of the joiner here.
                fresh = [replace(piece, earlier=None) for piece in group]
                self._tasks.append((order_for(graph, origin, fresh, out, alone=alone), numbered))
                parts += numbered
        self._joiner = Joiner(parts, 0, reads_pixels=False)
        self.share = 0.0

    def results(self, stop: Event) -> Iterator[tuple[list[Frame], Outcome]]:
        """Each task's, once. While none is ready, an empty one comes now and then."""
        task = ray.remote(_work).options(num_cpus=1, max_retries=_RETRIES)
        waiting = ((task.remote(order.encode()), parts) for order, parts in self._tasks)
        running = deque(islice(waiting, _TASKS_PER_CORE * count_cluster_cores()))
        while running and not stop.is_set():
            if not ray.wait([running[0][0]], timeout=0.2)[0]:
                yield [], Outcome()
                continue
            result, parts = running.popleft()
            running += islice(
                waiting, max(_TASKS_PER_CORE * count_cluster_cores() - len(running), 0)
            )
            try:
                outcome: Outcome = ray.get(result)
            except ray.exceptions.RayError as error:
                raise StreamrectError(f"{parts[0].source.name}: {describe(error)}") from None
            if outcome.error:
                raise StreamrectError(outcome.error)
            self.share += 1 / len(self._tasks)
            numbers = {part.source.name: part.number for part in parts}
            for frame in unpack(outcome.frames):
                frame.part = numbers[frame.source]
                self._joiner.add(frame, Ticket(), 0)
            yield self._ready(), outcome
        for result, _ in running:
            ray.cancel(result, force=True)
        self._joiner.end(0, stop.is_set())
        yield self._ready(), Outcome()

    def _ready(self) -> list[Frame]:
        return [frame for frame, _ in self._joiner.ready()]


def _groups(pieces: Sequence[SourceInfo]) -> Iterator[list[SourceInfo]]:
    for kind, alike in groupby(pieces, lambda piece: piece.kind):
        while group := list(islice(alike, _STILLS_PER_TASK if kind == "still" else 1)):
            yield group


def _work(data: bytes) -> Outcome:
    """What it writes appears whole and at once, so a second try just puts the same in its place."""
    order = Order.take(data)
    unread = order.graph.nodes[-1].unread
    try:
        with TemporaryDirectory(prefix="streamrect-") as scratch:
            inline = Inline(order.graph, order.sources, Path(scratch), cores=1)
            frames = [pack(frame, unread) for frame in inline.read()]
            buckets.commit(Path(scratch), order.out)
    except (StreamrectError, OSError) as error:
        return Outcome(error=describe(error))
    timings = {stage: timing for (_, stage), timing in inline.status.timings.items()}
    return Outcome(frames, inline.status.problem_by_source, timings)
