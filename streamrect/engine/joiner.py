"""Where lanes meet: puts the parts of files back in order. Cameras' frames pass as they come."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

from streamrect.engine.lanes import Part
from streamrect.engine.links import Ticket
from streamrect.engine.stitch import Stitcher, count_as_surplus
from streamrect.frame import Frame
from streamrect.picture import Picture

_OBJECT_BYTES = 2000
"""What a frame takes in memory, beyond the size of its message."""


class Joiner:
    def __init__(self, parts: Sequence[Part], room_bytes: int, reads_pixels: bool) -> None:
        """A lane may run ahead by `room_bytes` of findings. Past that it gets no more credit."""
        self._reads_pixels = reads_pixels
        self._stopped = False
        self.surplus: Counter[str] = Counter()
        self._parts = parts
        self._due = deque(part for part in parts if part.source.kind != "live")
        self._room_bytes = room_bytes
        self._early: defaultdict[int, deque[tuple[Frame, Ticket | int]]] = defaultdict(deque)
        """By lane. Each frame has its ticket, or if it has none, its size."""
        self._early_bytes: Counter[int] = Counter()
        self._ended: dict[int, bool] = {}
        """For each lane that has: whether the run was stopped."""
        self._stitcher: Stitcher | None = None

    def add(self, frame: Frame, ticket: Ticket, size_bytes: int) -> None:
        """Given the size of its message. Then call `ready`."""
        lane = self._parts[frame.part].lane
        if not self._reads_pixels and self._due and frame.part != self._due[0].number:
            frame.picture = Picture.blank((frame.picture.width, frame.picture.height))
        size_bytes += _OBJECT_BYTES
        if frame.picture.is_blank and self._early_bytes[lane] + size_bytes <= self._room_bytes:
            self._early_bytes[lane] += size_bytes
            self._early[lane].append((frame, size_bytes))
        else:
            ticket.extend()
            self._early[lane].append((frame, ticket))

    def is_live(self, frame: Frame) -> bool:
        return self._parts[frame.part].source.kind == "live"

    def end(self, lane: int, stopped: bool) -> None:
        self._ended[lane] = stopped

    def ready(self) -> Iterator[tuple[Frame, Ticket]]:
        """The frames whose turn has come, each with the ticket for what is done with it."""
        while self._due:
            part = self._due[0]
            early = self._early[part.lane]
            if not early and part.lane not in self._ended:
                return
            if not early or early[0][0].part != part.number:  # it was not read
                self._stopped |= not early and self._ended[part.lane]
                yield from self._leave_part()
                continue
            frame, held = early.popleft()
            last, ticket = frame.last, held if isinstance(held, Ticket) else Ticket()
            self._early_bytes[part.lane] -= held if isinstance(held, int) else 0
            if self._stopped:  # What comes after a hole is of no use.
                count_as_surplus(frame, self.surplus)
            else:
                self._stopped = frame.stopped
                yield from ((each, ticket) for each in self._stitched(frame, part))
            ticket.settle()
            if last:
                yield from self._leave_part()

    def _stitched(self, frame: Frame, part: Part) -> Iterator[Frame]:
        # A cluster's node has a lone part, which is stitched where the others are.
        if part.source.span_s == (0, math.inf) or not (part.source.earlier or len(self._parts) > 1):
            return iter([frame])
        self._stitcher = self._stitcher or Stitcher(self.surplus, part.source.earlier)
        return self._stitcher.take(frame, part.source.span_s)

    def _leave_part(self) -> Iterator[tuple[Frame, Ticket]]:
        if math.isinf(self._due.popleft().source.span_s[1]) and (stitcher := self._stitcher):
            self._stitcher = None
            yield from ((frame, Ticket()) for frame in stitcher.finish())
