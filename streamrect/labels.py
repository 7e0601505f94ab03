"""The one reader of labelled folders, for scoring and for training. See docs/evaluating.md."""

import codecs
import csv
import io
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from streamrect.errors import UsageError
from streamrect.face.rotation import direction, from_angles, to_angles

TABLE = "labels.csv"
POSE = ("yaw_deg", "pitch_deg", "roll_deg")
AFLW_POSE = ("aflw_yaw", "aflw_pitch", "aflw_roll")
LAMP = ("azimuth_deg", "elevation_deg")
OFF_AXIS = "off_axis_deg"
"""A column that is computed: the angle between the lamp and the camera's axis."""

_SYNONYMS = {
    **dict.fromkeys(("filename", "file_name", "image", "picture", "path"), "file"),
    **dict.fromkeys(("subject", "identity"), "person"),
    **{name[:-4] + unit: name for name in POSE + LAMP for unit in ("", "_degrees")},
}
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_CONDITION = re.compile(r"(.+?)(<=|>=|!=|==|<|>|=)(.*)", re.DOTALL)
_END = "\uffff"
"""Put on a line after the last. A quotation mark that is left open swallows it."""
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True, eq=False)
class Row:
    """One picture. An angle that is not labelled is NaN, and text is empty."""

    file: Path
    cells: dict[str, str]
    """By column, in lower case."""

    def number(self, column: str) -> float:
        return to_number(self.cells.get(column, ""))

    @property
    def person(self) -> str:
        return self.cells.get("person", "")

    @property
    def pose_deg(self) -> tuple[float, float, float]:
        """Yaw, pitch and roll in streamrect's convention, whichever the table has."""
        yaw, pitch, roll = map(self.number, AFLW_POSE)
        if math.isnan(yaw):
            return self.number(POSE[0]), self.number(POSE[1]), self.number(POSE[2])
        about_x, about_y = from_angles(0, pitch, 0), from_angles(-yaw, 0, 0)
        return to_angles(about_x @ about_y @ from_angles(0, 0, roll))

    @property
    def lamp_deg(self) -> tuple[float, float]:
        """Azimuth and elevation."""
        return self.number(LAMP[0]), self.number(LAMP[1])


@dataclass(frozen=True)
class Labels:
    table: Path
    columns: tuple[str, ...]
    rows: tuple[Row, ...]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> str:
        """The column that a user means by that name, which the table must have."""
        if (column := _column_name(name)) not in self.columns:
            known = ", ".join(self.columns)
            raise UsageError(f"{self.table} has no column {name.strip()!r}; it has {known}")
        return column

    def reader(self, quantity: str) -> Callable[[Row], str]:
        """What gives a row's cell for `COLUMN` or `abs(COLUMN)`."""
        inner = re.fullmatch(r"\s*abs\((.*)\)\s*", quantity, re.IGNORECASE)
        column = self.column(inner[1] if inner else quantity)
        return lambda row: row.cells[column].lstrip("+-−") if inner else row.cells[column]

    def where(self, *conditions: str) -> "Labels":
        """The rows that meet them all: `view=front,left`, `series!=1`, `abs(pitch_deg)<=30`."""
        tests = [self._test(condition) for condition in conditions]
        return replace(self, rows=tuple(row for row in self if all(test(row) for test in tests)))

    def _test(self, condition: str) -> Callable[[Row], bool]:
        if not (parts := _CONDITION.fullmatch(condition)):
            raise UsageError(f"{condition!r} is not a condition such as view=front or yaw_deg<45")
        cell, sign, wanted = self.reader(parts[1]), parts[2], _cleaned(parts[3])
        if sign in _ORDERS:
            if math.isnan(limit := to_number(wanted)):
                raise UsageError(f"{condition!r}: {sign} needs a number after it")
            return lambda row: _ORDERS[sign](to_number(cell(row)), limit)
        # People 01 and 1 may be two, but 0 and 0.0 degrees are one angle.
        key = str if _column_name(parts[1]) == "person" else comparable
        keys = {key(value.strip()) for value in wanted.split(",")}
        return lambda row: (key(cell(row)) in keys) == (sign != "!=")


def to_number(cell: str) -> float:
    """NaN if it is none. Takes decimal commas, typeset minus signs and degree signs."""
    text = cell.replace(",", ".").replace("−", "-").removesuffix("°").strip()
    return float(text) if _NUMBER.fullmatch(text) else math.nan


def comparable(cell: str) -> float | str:
    """Equal for cells that say the same."""
    return cell.casefold() if math.isnan(number := to_number(cell)) else number


def read_labels(path: Path) -> Labels:
    """From a folder that holds labels.csv, or from a table of any name.

    Every picture that it names exists, beside the table or in `files/`, and every angle is a
    number or blank.
    """
    table = path / TABLE if path.is_dir() else path
    if not table.is_file():
        wanted = f"holds no {TABLE}, with a row for each picture" if path.is_dir() else ""
        raise UsageError(f"{path}: {wanted or 'no such file or folder'}")
    (_, names), *lines = _lines(table)
    header = _header(table, names)
    # Some scripts end every line with a separator. On one line alone, it means shifted cells.
    widest = max(len(header), min((len(cells) for _, cells in lines), default=0))
    rows: list[Row] = []
    first_lines: dict[Path, int] = {}
    for number, cells in lines:
        try:
            if len(cells) > widest or any(cells[len(header) :]):
                hint = "with decimal commas, separate the cells by semicolons"
                raise ValueError(f"{len(cells)} cells under {len(header)} columns; {hint}")
            row = _row(table.parent, header, cells)
            if (first := first_lines.setdefault(row.file.absolute(), number)) != number:
                raise ValueError(f"{row.cells['file']!r} is on line {first} too")
        except ValueError as error:
            raise UsageError(f"{table}, line {number}: {error}") from None
        rows.append(row)
    if not rows:
        raise UsageError(f"{table} has a header but no rows")
    return Labels(table, tuple(rows[0].cells), tuple(rows))


def _lines(table: Path) -> list[tuple[int, list[str]]]:
    """Each line that is not blank, with its number. The first has a column `file`."""
    text = re.sub(r'\A"?sep=."?(?=[\r\n])', "", _decoded(table))  # Excel's hint
    for delimiter in ",;\t":
        stream = io.StringIO(f"{text}\n{_END}", newline="")
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
        lines: list[tuple[int, list[str]]] = []
        number = 1
        with suppress(csv.Error):  # a cell that is too long, which is told below
            for cells in ([_cleaned(cell) for cell in line] for line in reader):
                if cells == [_END] and lines:
                    return lines
                if any(cells):
                    if not (lines or "file" in map(_column_name, cells)):
                        break
                    lines.append((number, cells))
                if cells and cells[-1].endswith(_END):
                    break
                number = reader.line_num + 1
        if lines:
            raise UsageError(f"{table}, line {number}: a quotation mark is not closed")
    found = f"it begins {text.strip().splitlines()[0][:60]!r}" if text.strip() else "it is empty"
    raise UsageError(f"{table} needs a first line of column names, one of them `file`; {found}")


def _decoded(table: Path) -> str:
    """Spreadsheets save UTF-8, UTF-16 with a mark, or Windows' own Western encoding."""
    with table.open("rb") as file:
        start = file.read(512)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return (start + file.read()).decode("utf-16", errors="replace")
        if b"\0" in start:
            raise UsageError(f"{table} is not a table of text; save it as CSV")
        content = start + file.read()
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")


def _cleaned(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def _column_name(text: str) -> str:
    name = "_".join(re.findall(r"\w+", _cleaned(text).casefold()))
    return _SYNONYMS.get(name, name)


def _header(table: Path, cells: Sequence[str]) -> list[str]:
    plain = [cell.casefold() for cell in cells]
    # Beside a column `file`, one called `image` is just another column.
    header = [
        own if (name := _column_name(own)) != own and name in plain else name for own in plain
    ]
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UsageError(f"{table} has two columns for {twice[0]}")
    if set(AFLW_POSE) & set(header) and (set(AFLW_POSE) - set(header) or set(POSE) & set(header)):
        ours, theirs = ", ".join(POSE), ", ".join(AFLW_POSE)
        raise UsageError(f"{table} must give pose by all of {theirs}, or else by any of {ours}")
    return header


def _row(folder: Path, header: Sequence[str], values: Sequence[str]) -> Row:
    padded = [*values, *[""] * len(header)]
    cells = {name: value for name, value in zip(header, padded, strict=False) if name}
    for name in (name for name in POSE + AFLW_POSE + LAMP if name in cells):
        if cells[name].casefold() in _NO_VALUE:
            cells[name] = ""
        elif not abs(to_number(cells[name])) <= 360:
            raise ValueError(f"{name} is {cells[name][:40]!r}, which is not an angle in degrees")
    if len({bool(cells.get(name)) for name in AFLW_POSE}) > 1:
        raise ValueError("AFLW's three angles mean nothing apart; give all of them or none")
    row = Row(_find(folder, cells["file"]), cells)
    if set(LAMP) <= cells.keys() and OFF_AXIS not in cells:
        off_axis_deg = math.degrees(math.acos(direction(*row.lamp_deg)[2]))
        cells[OFF_AXIS] = "" if math.isnan(off_axis_deg) else f"{round(off_axis_deg, 3):g}"
    return row


def _find(folder: Path, name: str) -> Path:
    if not name:
        raise ValueError("the cell for `file` is blank")
    # As Windows writes a path, and as macOS spells a name.
    portable = name.replace("\\", "/")
    for spelling in (portable, unicodedata.normalize("NFD", portable)):
        for file in (folder / "files" / spelling, folder / spelling):
            if file.is_file():
                return file
    raise ValueError(f"no picture {name!r} in {folder} or {folder / 'files'}")
