"""How each picture fared on one measure, and the table that sums them up."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from streamrect.evaluation.groups import Group, Grouping
from streamrect.evaluation.table import COUNT, SHARE, TEXT, Cell, Table
from streamrect.labels import Row


@dataclass(frozen=True)
class Outcome:
    row: Row
    found: bool
    values: Mapping[str, float]
    """By heading. An error is left out where the face was missed or the angle has no label."""
    named: Mapping[str, str] = field(default_factory=dict)
    """In recognition, whose picture was nearest, by heading."""


@dataclass(frozen=True)
class Scores:
    title: str
    columns: Mapping[str, str]
    """The headings of the values, with their formats."""
    outcomes: Sequence[Outcome]
    note: str = ""

    @property
    def found(self) -> float:
        """The share of the pictures."""
        return _mean(outcome.found for outcome in self.outcomes)

    def mean(self, heading: str) -> float:
        return _mean(each.values[heading] for each in self.outcomes if heading in each.values)

    def of(self, rows: Iterable[Row]) -> "Scores":
        """These pictures alone."""
        files = {row.file for row in rows}
        return replace(self, outcomes=[each for each in self.outcomes if each.row.file in files])

    def table(self, *by: Grouping) -> Table:
        """A row for each combination of groups that has pictures, and one for them all."""
        groups: defaultdict[tuple[Group, ...], list[Outcome]] = defaultdict(list)
        for outcome in self.outcomes if by else ():
            groups[tuple(each.group(outcome.row) for each in by)].append(outcome)
        rows = [
            [*(name for _, name in key), *replace(self, outcomes=groups[key])._figures()]
            for key in sorted(groups)
        ]
        rows.append([*["all"] * len(by), *self._figures()])
        # In lower case, so that none can be taken for the heading of a figure.
        headings = {each.heading.lower(): TEXT for each in by}
        columns = {**headings, "Pictures": COUNT, "Found": SHARE, **self.columns}
        return Table(self.title, columns, rows, self.note)

    def _figures(self) -> list[Cell]:
        return [len(self.outcomes), self.found, *map(self.mean, self.columns)]


def _mean(values: Iterable[float]) -> float:
    return fmean(list(values) or [math.nan])
