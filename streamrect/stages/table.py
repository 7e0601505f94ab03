"""The `csv` sink: a row for each face, for spreadsheets."""

import csv
import io
import math
import time
from collections.abc import Iterable

import msgspec

from streamrect.files import append_whole, cut_to_whole_lines
from streamrect.frame import Face, Frame
from streamrect.outputs import record, rows
from streamrect.outputs.reading import replayed
from streamrect.retention import TABLE, TABLES, piece_name
from streamrect.stage import Context, Options, Stage

_BUILT_IN = {*Frame.__struct_fields__, *Face.__struct_fields__}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_BYTE_ORDER_MARK = "\ufeff"
"""Without it, Excel takes UTF-8 for a local code page."""


class Table(Stage[Options]):
    """Writes faces.csv, with a row for each face and a column for each plugin's field."""

    per_source = False
    before = ()
    outputs = (TABLE, TABLES)

    @classmethod
    def unread(cls, options: Options) -> frozenset[str]:
        return frozenset({"picture", "landmarks"})

    @classmethod
    def frames_kept(cls, options: Options, context: Context) -> float:
        return math.inf  # It reads the records again.

    def start(self) -> None:
        context = self.context
        self._columns = [*rows.COLUMNS, *map(rows.column_of, sorted(context.fields - _BUILT_IN))]
        self._path = context.out_dir / TABLE
        if context.resumed and context.live and self._path.exists():
            cut_to_whole_lines(self._path)
            self._set_aside(self._path.stat().st_mtime)
        self._begin()
        if context.resumed and not context.live:
            for frame in replayed(context.out_dir, with_shots=False):
                self._add(frame)

    def process(self, frame: Frame) -> Iterable[Frame]:
        self._add(frame)
        yield frame

    def tick(self) -> None:
        limits = self.context.retention
        full = limits.is_over(self._began_unix_s) or self._file.tell() > limits.piece_bytes
        if self.context.live and full:
            self._file.close()
            self._set_aside(self._began_unix_s)
            self._begin()

    def flush(self) -> Iterable[Frame]:
        self._file.close()
        return ()

    def _begin(self) -> None:
        self._file, self._began_unix_s = self._path.open("wb", buffering=0), time.time()
        self._write([self._columns], _BYTE_ORDER_MARK)

    def _set_aside(self, began_unix_s: float) -> None:
        folder = self.context.out_dir / TABLES
        folder.mkdir(exist_ok=True)
        name = piece_name(began_unix_s, lambda name: (folder / f"{name}.csv").exists())
        self._path.rename(folder / f"{name}.csv")

    def _add(self, frame: Frame) -> None:
        if frame.faces:
            head = record.frame_fields(frame) | record.extra_fields(frame)
            found = (rows.row(head, record.face_fields(face)) for face in frame.faces)
            self._write([_cell(row.get(name)) for name in self._columns] for row in found)

    def _write(self, lines: Iterable[Iterable[object]], first: str = "") -> None:
        text = io.StringIO()
        csv.writer(text).writerows(lines)
        append_whole(self._file, (first + text.getvalue()).encode())


def _cell(value: object) -> object:
    if isinstance(value, dict | list | tuple):
        return msgspec.json.encode(value).decode()
    # A spreadsheet would run such text as a formula.
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value
