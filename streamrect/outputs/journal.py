"""Where records and their shots go. On a live run, each hour's are set aside when it ends."""

import time
from pathlib import Path
from typing import Literal

from streamrect.files import append_whole, cut_to_whole_lines, write_whole
from streamrect.retention import EARLIER_LINES, LINES, SHOTS, Retention, piece_name


class Journal:
    def __init__(self, out_dir: Path, retention: Retention | None, resumed: bool = False) -> None:
        """Without `retention`, the whole run is one piece."""
        self._out_dir = out_dir
        self._retention = retention
        (out_dir / SHOTS).mkdir(parents=True, exist_ok=True)
        if resumed and retention:
            self._set_aside_unfinished()
        self._begin("ab" if resumed else "wb")

    def save_shot(self, name: str, content: bytes) -> str:
        """Return its path from the run's folder. Call before writing the line that names it."""
        path = f"{self._shots}/{name}"
        if self._retention:  # only now, so that an hour with nothing in it leaves nothing
            (self._out_dir / self._shots).mkdir(exist_ok=True)
        self._size_bytes += write_whole(self._out_dir / path, content)
        return path

    def holds(self, shot_path: str) -> bool:
        """Whether a shot is kept as long as the next line."""
        return shot_path.startswith(f"{self._shots}/")

    def write_line(self, line: bytes) -> None:
        # One write for each line, so that a reader can follow the run.
        self._size_bytes += append_whole(self._file, line + b"\n")

    def turn_if_due(self) -> None:
        """Call between lines."""
        limits = self._retention
        if limits and (limits.is_over(self._began_unix_s) or self._size_bytes > limits.piece_bytes):
            self.close()
            if self._size_bytes:
                (self._out_dir / EARLIER_LINES).mkdir(exist_ok=True)
                (self._out_dir / LINES).rename(self._earlier(self._name))
            self._begin("wb")

    def close(self) -> None:
        self._file.close()

    def _set_aside_unfinished(self) -> None:
        """Close the piece of a worker that was killed, under the name of its shots' folder."""
        lines = self._out_dir / LINES
        if not (lines.exists() and cut_to_whole_lines(lines)):
            return
        folders = sorted(path.name for path in (self._out_dir / SHOTS).glob("*Z*/"))
        name = next((name for name in folders[-1:] if not self._earlier(name).exists()), None)
        (self._out_dir / EARLIER_LINES).mkdir(exist_ok=True)
        lines.rename(self._earlier(name or piece_name(lines.stat().st_mtime, self._is_taken)))

    def _begin(self, mode: Literal["ab", "wb"]) -> None:
        self._file = (self._out_dir / LINES).open(mode, buffering=0)
        self._size_bytes = 0
        self._began_unix_s = time.time()
        self._name = piece_name(self._began_unix_s, self._is_taken)
        self._shots = f"{SHOTS}/{self._name}" if self._retention else SHOTS

    def _is_taken(self, name: str) -> bool:
        return self._earlier(name).exists() or (self._out_dir / SHOTS / name).exists()

    def _earlier(self, name: str) -> Path:
        return self._out_dir / EARLIER_LINES / f"{name}.jsonl"
