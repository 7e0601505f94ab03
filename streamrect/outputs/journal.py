"""Where records and their shots go. On a live run, each hour's are set aside when it ends."""

import time
from pathlib import Path

from streamrect.retention import EARLIER_LINES, LINES, SHOTS, Retention, piece_name


class Journal:
    def __init__(self, out_dir: Path, retention: Retention | None) -> None:
        """Without `retention`, the whole run is one piece."""
        self._out_dir = out_dir
        self._retention = retention
        (out_dir / SHOTS).mkdir(parents=True, exist_ok=True)
        self._begin()

    def save_shot(self, name: str, content: bytes) -> str:
        """Return its path from the run's folder. Call before writing the line that names it."""
        path = f"{self._shots}/{name}"
        if self._retention:  # only now, so that an hour with nothing in it leaves nothing
            (self._out_dir / self._shots).mkdir(exist_ok=True)
        self._size_bytes += (self._out_dir / path).write_bytes(content)
        return path

    def write_line(self, line: bytes) -> None:
        # One write for each line, so that a reader can follow the run.
        self._size_bytes += self._file.write(line + b"\n")
        self._file.flush()

    def turn_if_due(self) -> None:
        """Call between lines."""
        limits = self._retention
        if limits and (limits.is_over(self._began_unix_s) or self._size_bytes > limits.piece_bytes):
            self.close()
            if self._size_bytes:
                (self._out_dir / EARLIER_LINES).mkdir(exist_ok=True)
                (self._out_dir / LINES).rename(self._earlier(self._name))
            self._begin()

    def close(self) -> None:
        self._file.close()

    def _begin(self) -> None:
        self._file = (self._out_dir / LINES).open("wb")
        self._size_bytes = 0
        self._began_unix_s = time.time()
        self._name = piece_name(self._began_unix_s, self._is_taken)
        self._shots = f"{SHOTS}/{self._name}" if self._retention else SHOTS

    def _is_taken(self, name: str) -> bool:
        return self._earlier(name).exists() or (self._out_dir / SHOTS / name).exists()

    def _earlier(self, name: str) -> Path:
        return self._out_dir / EARLIER_LINES / f"{name}.jsonl"
