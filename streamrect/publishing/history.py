"""A run's newest events, within a number of bytes, and an account of those that fell out."""

from array import array
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamrect.publishing.wire import Kind

_ENTRY_BYTES = 300
"""What Python spends on an entry besides its body."""


class Entry(NamedTuple):
    kind: Kind
    source: str
    body: bytes


class History:
    """Events are numbered from 1, and those from `first_seq` to `last_seq` are here."""

    def __init__(self, capacity_bytes: int, ledger_events: int = 1 << 20) -> None:
        self.first_seq, self.last_seq = 1, 0
        self._entries: dict[int, Entry] = {}
        self._free_bytes = capacity_bytes
        self._ledger_events = ledger_events
        # Of the events that fell out: how many each topic had, and the topics of the latest.
        self._topics: dict[tuple[Kind, str], int] = {}
        self._totals: list[int] = []
        self._ledger = array("I")

    def __getitem__(self, seq: int) -> Entry:
        return self._entries[seq]

    @property
    def overfull(self) -> bool:
        return self._free_bytes < 0

    def append(self, entry: Entry) -> None:
        self.last_seq += 1
        self._entries[self.last_seq] = entry
        self._free_bytes -= len(entry.body) + _ENTRY_BYTES

    def trim(self, upto_seq: int) -> None:
        """Drop the oldest until the rest fit, but none that is later than `upto_seq`."""
        while self.overfull and self.first_seq <= upto_seq:
            kind, source, body = self._entries.pop(self.first_seq)
            self.first_seq += 1
            self._free_bytes += len(body) + _ENTRY_BYTES
            topic = self._topics.setdefault((kind, source), len(self._topics))
            if topic == len(self._totals):
                self._totals.append(0)
            self._totals[topic] += 1
            self._ledger.append(topic)
        # In steps, since each cut moves all the rest.
        if len(self._ledger) > self._ledger_events + self._ledger_events // 8:
            del self._ledger[: -self._ledger_events]

    def lost(self, after: int, wants: Callable[[Kind, str], bool]) -> dict[str, int] | None:
        """Count the wanted events after `after` that fell out, by kind. None if not known."""
        count = self.first_seq - 1 - after
        if count <= 0:
            return {}
        if after == 0:
            by_topic = self._totals
        elif count <= len(self._ledger):
            by_topic = np.bincount(self._ledger[-count:]).tolist()
        else:
            return None
        lost: Counter[str] = Counter()
        for (kind, source), number in zip(self._topics, by_topic, strict=False):
            if number and wants(kind, source):
                lost[kind] += number
        return dict(lost)
