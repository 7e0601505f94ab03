"""A table of results, which prints as Markdown and is saved with its numbers unrounded."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

TEXT, COUNT, DEGREES, SHARE, MILLISECONDS = "{}", "{:,}", "{:.2f}°", "{:.1%}", "{:.2f} ms"

Cell = str | float | None


@dataclass(frozen=True)
class Table:
    title: str
    columns: Mapping[str, str]
    """Each heading, with the format of the numbers under it. Text is shown as it is."""
    rows: Sequence[Sequence[Cell]]
    """None and NaN stand for no value."""
    note: str = ""

    def records(self) -> list[dict[str, Cell]]:
        """Each row by heading, in plain Python values."""
        return [dict(zip(self.columns, map(_plain, row), strict=True)) for row in self.rows]

    def __str__(self) -> str:
        lines = [[_shown(name, TEXT) for name in self.columns]]
        lines += [list(map(_shown, row.values(), self.columns.values())) for row in self.records()]
        widths = [max(3, *map(cell_len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        forms = self.columns.values()
        body = "\n".join(f"| {' | '.join(map(_padded, line, widths, forms))} |" for line in lines)
        return "\n\n".join(filter(None, (self.title, body, self.note)))


def _plain(cell: Cell) -> Cell:
    cell = getattr(cell, "item", lambda: cell)()  # NumPy's scalars
    return None if isinstance(cell, float) and math.isnan(cell) else cell


def _shown(cell: Cell, form: str) -> str:
    if isinstance(cell, str):
        return "".join(c if c.isprintable() else " " for c in cell).replace("|", r"\|")
    return "–" if cell is None else form.format(cell)


def _padded(text: str, width: int, form: str) -> str:
    space = " " * (width - cell_len(text))
    return text + space if form == TEXT else space + text
