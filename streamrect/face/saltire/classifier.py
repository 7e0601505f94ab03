"""The classifier of one pose: in one stage, or horizontal and then vertical (section 6.3)."""

import math
from dataclasses import dataclass

from streamrect.arrays import Floats
from streamrect.face.saltire.feature import VERTICAL, feature
from streamrect.face.saltire.lamps import COLUMNS
from streamrect.face.saltire.svm import DECODERS, Machines, Multiclass


@dataclass(frozen=True, eq=False)
class Verdict:
    lamp: int
    toward: Floats
    """A unit vector, interpolated between the classes."""
    familiarity: float


@dataclass(frozen=True, eq=False)
class Classifier:
    lamps: Floats
    multiclass: Multiclass
    first: Machines
    """Sees all 22 lines. Alone it names the lamp, and before a second stage the lamp's column."""
    second: Machines | None = None
    """Sees the 5 vertical lines, and names the lamp's row."""

    def classify(self, lines: Floats) -> Verdict:
        whole = feature(lines)
        lamp, shares = self._stage(self.first, whole)
        classes = self.first.classes
        if self.second:
            row, row_shares = self._stage(self.second, feature(lines[VERTICAL]))
            lamp += COLUMNS * row
            classes = (classes + COLUMNS * self.second.classes[:, None]).ravel()
            shares = (row_shares[:, None] * shares).ravel()
        toward = shares @ self.lamps[classes]
        return Verdict(lamp, toward / math.hypot(*toward), self.first.familiarity(whole))

    def _stage(self, machines: Machines, seen: Floats) -> tuple[int, Floats]:
        decisions = machines.decisions(seen)
        winner = DECODERS[self.multiclass](machines.codes, decisions)
        return int(machines.classes[winner]), machines.shares(decisions)
