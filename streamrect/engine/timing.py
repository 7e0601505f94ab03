"""Where a run's time goes."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from msgspec import Struct

T = TypeVar("T")


class Timing(Struct):
    """One stage's, over a whole run."""

    frames: int = 0
    """That it was given, or for a source, that it gave."""
    busy_s: float = 0.0
    queued_s: float = 0.0
    """How long frames from another worker waited for it, in all."""
    worker_cpu_s: float = 0.0
    """Of its whole process so far, with start-up and the decoder's threads."""

    def of(self, items: Iterable[T]) -> Iterator[T]:
        """Count the time that making them takes, but not what is done with them."""
        began_s = time.monotonic()
        for item in items:
            self.busy_s += time.monotonic() - began_s
            yield item
            began_s = time.monotonic()
        self.busy_s += time.monotonic() - began_s
