"""Splitting a table's pictures into rows, by their labels."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from streamrect.errors import UsageError
from streamrect.labels import Labels, Row, comparable, to_number

_BLANK = (math.inf, ""), "blank"

Group = tuple[tuple[float, str], str]
"""Its place in the order, and its name."""


@dataclass(frozen=True)
class Grouping:
    heading: str
    group: Callable[[Row], Group]


def grouping(labels: Labels, text: str) -> Grouping:
    """`view` gives a group for each value, and `abs(yaw_deg):30,60` gives three bands."""
    quantity, colon, cuts = text.partition(":")
    cell, heading = labels.reader(quantity), quantity.strip()
    if not colon:
        as_text = "(" not in heading and labels.column(heading) == "person"
        return Grouping(heading, lambda row: _by_value(cell(row), as_text))

    edges = [to_number(cut) for cut in cuts.split(",")]
    if not all(low < high for low, high in pairwise([-math.inf, *edges])):
        raise UsageError(f"{text!r}: bands take rising numbers, as in abs(yaw_deg):30,60")
    if word := next((c for c in map(cell, labels) if c and math.isnan(to_number(c))), None):
        raise UsageError(f"{text!r}: bands need numbers, and that column holds {word!r}")
    between = (f"{low:g} to {high:g}" for low, high in pairwise(edges))
    names = [f"under {edges[0]:g}", *between, f"{edges[-1]:g} and over"]

    def band(row: Row) -> Group:
        index = bisect_right(edges, to_number(cell(row)))
        return ((index, ""), names[index]) if cell(row) else _BLANK

    return Grouping(heading, band)


def _by_value(cell: str, as_text: bool) -> Group:
    if not cell:
        return _BLANK
    if as_text:
        return (0, cell), cell
    value = comparable(cell)
    if isinstance(value, str):
        return (-math.inf, value), value
    return (value, ""), f"{value + 0.0:.15g}"
