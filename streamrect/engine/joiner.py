"""Where lanes meet: puts the parts of files back in order. Cameras' frames pass as they come."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

from streamrect.engine.lanes import Part
from streamrect.engine.links import Ticket
from streamrect.engine.stitch import Stitcher
from streamrect.frame import Frame

_OBJECT_BYTES = 2000
"""What a frame takes in memory, beyond the size of its message."""


class Joiner:
    def __init__(self, parts: Sequence[Part], room_bytes: int) -> None:
        """A lane may run ahead by `room_bytes` of findings. Past that it gets no more credit."""
        self.surplus: Counter[str] = Counter()
        self._parts = parts
        self._due = deque(part for part in parts if part.source.kind != "live")
        self._room_bytes = room_bytes
        self._early: defaultdict[int, deque[tuple[Frame, Ticket | int]]] = defaultdict(deque)
        """By lane. Each frame has its ticket, or if it has none, its size."""
        self._early_bytes: Counter[int] = Counter()
        self._ended: set[int] = set()
        self._stitcher: Stitcher | None = None

    def add(self, frame: Frame, ticket: Ticket, size_bytes: float) -> None:
        """The size of one with pixels is infinite. Then call `ready`."""
        lane = self._parts[frame.part].lane
        size_bytes += _OBJECT_BYTES
        if self._early_bytes[lane] + size_bytes <= self._room_bytes:
            self._early_bytes[lane] += int(size_bytes)
            self._early[lane].append((frame, int(size_bytes)))
        else:
            ticket.extend()
            self._early[lane].append((frame, ticket))

    def is_live(self, frame: Frame) -> bool:
        return self._parts[frame.part].source.kind == "live"

    def end(self, lane: int) -> None:
        self._ended.add(lane)

    def ready(self) -> Iterator[tuple[Frame, Ticket]]:
        """The frames whose turn has come, each with the ticket for what is done with it."""
        while self._due:
            part = self._due[0]
            early = self._early[part.lane]
            if not early and part.lane not in self._ended:
                return
            if not early or early[0][0].part != part.number:  # it could not be read
                yield from self._leave_part()
                continue
            frame, held = early.popleft()
            last, ticket = frame.last, held if isinstance(held, Ticket) else Ticket()
            self._early_bytes[part.lane] -= held if isinstance(held, int) else 0
            yield from ((each, ticket) for each in self._stitched(frame, part))
            ticket.settle()
            if last:
                yield from self._leave_part()

    def _stitched(self, frame: Frame, part: Part) -> Iterator[Frame]:
        if part.source.span_s == (0, math.inf):
            return iter([frame])
        self._stitcher = self._stitcher or Stitcher(self.surplus)
        return self._stitcher.take(frame, part.source.span_s)

    def _leave_part(self) -> Iterator[tuple[Frame, Ticket]]:
        if math.isinf(self._due.popleft().source.span_s[1]) and (stitcher := self._stitcher):
            self._stitcher = None
            yield from ((frame, Ticket()) for frame in stitcher.finish())
