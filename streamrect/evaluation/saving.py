"""Where results go: tables to standard output and, with each picture's line and plots, to files."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from streamrect.evaluation.scoring import Evaluation
from streamrect.evaluation.table import Table
from streamrect.files import write_atomically
from streamrect.labels import Row
from streamrect.run_folder import check_run_folder, claim_run_folder, new_run_folder

SCHEMA = 1
MARKDOWN, JSON, PICTURES, PLOTS = _OUTPUTS = "scores.md", "scores.json", "pictures.jsonl", "plots"


class Output:
    """Earlier results stay until there are new ones."""

    def __init__(self, folder: Path | None, *, overwrite: bool, as_json: bool) -> None:
        self._folder, self._overwrite, self._as_json = folder, overwrite, as_json
        self._tables: list[tuple[str, Table]] = []
        self.call: dict[str, Any] = {}
        """What it takes to repeat the results."""
        self.files: dict[str, bytes] = {}

    def check(self, inputs: Iterable[Path] = ()) -> None:
        """Refuse now what `save` would refuse after all the work."""
        if self._folder:
            check_run_folder(self._folder, _OUTPUTS, map(str, inputs), overwrite=self._overwrite)

    def add_table(self, name: str, table: Table) -> None:
        """`name` is that of its measure or experiment."""
        self._tables.append((name, table))
        if not self._as_json:
            print(table, end="\n\n", flush=True)

    def add_plot(self, name: str, content: bytes) -> None:
        """A plot cannot be printed, so it gets a folder even if none was named."""
        self._folder = self._folder or new_run_folder(Path("runs"))
        self.files[f"{PLOTS}/{name}"] = content

    def save(self) -> None:
        if not self._folder:
            return
        markdown = "\n".join(f"{table}\n" for _, table in self._tables)
        self.files |= {MARKDOWN: markdown.encode(), JSON: self._json()}
        with claim_run_folder(self._folder, list(self.files), (), overwrite=self._overwrite):
            for name, content in self.files.items():
                (self._folder / name).parent.mkdir(exist_ok=True)
                write_atomically(self._folder / name, content)
        self._overwrite = True

    def finish(self) -> None:
        if self._as_json:
            sys.stdout.buffer.write(self._json())
        self.save()
        if self._folder:
            print(*(f"  {self._folder / name}" for name in self.files), sep="\n", file=sys.stderr)

    def _json(self) -> bytes:
        tables = [
            {"name": name, "title": table.title, "rows": table.records(), "note": table.note}
            for name, table in self._tables
        ]
        content = {"schema": SCHEMA, "call": self.call, "tables": tables}
        return msgspec.json.format(msgspec.json.encode(content, enc_hook=str)) + b"\n"


def picture_lines(rows: Iterable[Row], evaluation: Evaluation) -> bytes:
    """A line of JSON for each picture that was run."""
    lines: dict[Path, dict[str, Any]] = {}
    for row in (row for row in rows if row.file in evaluation.faces):
        face = evaluation.faces[row.file]
        estimates = {name: getattr(face, name, None) for name in ("box_xywh", "pose", "light")}
        labels = {"schema": SCHEMA, "file": str(row.file), "labels": row.cells}
        lines[row.file] = {**labels, **estimates, "scores": {}}
    for name, scores in evaluation.scores.items():
        for outcome in scores.outcomes:
            named = {"Nearest": outcome.named} if outcome.named else {}
            figures = {"Found": outcome.found, **outcome.values, **named}
            lines[outcome.row.file]["scores"][name] = figures
    return msgspec.json.Encoder().encode_lines(lines.values())
