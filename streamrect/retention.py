"""How much a live run keeps.

Its sinks write in pieces, named by the time at which they begin. A piece ends on the hour, or
sooner if it would be a large part of what may be kept. The oldest pieces are deleted.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

LINES, EARLIER_LINES, SHOTS, VIDEOS = "faces.jsonl", "records", "faces", "annotated"
TABLE, TABLES = "faces.csv", "tables"
OPEN_VIDEO_SUFFIX = ".open.mp4"

_HOUR_S, _DAY_S = 3600, 86_400
_PIECES = 20
"""The pieces that are still open cannot be deleted, so each kind gets this share of a limit."""
_STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\dZ(_\d+)?")


class Retention(Struct, frozen=True):
    days: float = 7.0
    gb: float = 10.0

    @property
    def age_s(self) -> float:
        return self.days * _DAY_S

    @property
    def piece_bytes(self) -> float:
        return self.gb * 1e9 / _PIECES

    def is_over(self, began_unix_s: float) -> bool:
        """Whether a piece has run its time."""
        now_s = time.time()
        new_hour = now_s // _HOUR_S != began_unix_s // _HOUR_S
        return new_hour or now_s - began_unix_s > max(self.age_s / _PIECES, 1)


def piece_name(began_unix_s: float, is_taken: Callable[[str], bool]) -> str:
    """In UTC, which has no hour twice. A clock that is set back still has."""
    name = stamp = time.strftime("%Y-%m-%dT%H-%M-%SZ", time.gmtime(began_unix_s))
    number = 1
    while is_taken(name):
        number += 1
        name = f"{stamp}_{number}"
    return name


@dataclass(frozen=True)
class _Piece:
    ended_unix_s: float
    size_bytes: int
    shots: Path | None


class Pruner:
    """Deletes finished pieces, and no file of any other name or place."""

    def __init__(self, out_dir: Path, retention: Retention) -> None:
        self._out_dir = out_dir
        self._retention = retention
        self._pieces: dict[Path, _Piece] = {}  # they never change, so each is measured once

    def prune(self) -> None:
        known, self._pieces = self._pieces, {}
        for path, shots in self._finished():
            with suppress(FileNotFoundError):  # its owner may move a piece away at any time
                self._pieces[path] = known.get(path) or _Piece(
                    path.stat().st_mtime, _size_bytes([path, *_pictures(shots)]), shots
                )
        total_bytes = sum(piece.size_bytes for piece in self._pieces.values())
        total_bytes += _size_bytes([self._out_dir / LINES, self._out_dir / TABLE])
        total_bytes += _size_bytes(self._out_dir.glob(f"{VIDEOS}/*/*{OPEN_VIDEO_SUFFIX}"))
        named = {piece.shots for piece in self._pieces.values()}
        for shots in set(_stamped(self._out_dir / SHOTS, "")) - named:
            with suppress(FileNotFoundError):
                piece = _Piece(shots.stat().st_mtime, _size_bytes(_pictures(shots)), shots)
                total_bytes += piece.size_bytes
                # These are the open piece's, or else their records were moved away.
                if piece.ended_unix_s < time.time() - _HOUR_S:
                    self._pieces[self._out_dir / EARLIER_LINES / f"{shots.name}.jsonl"] = piece
        self._delete_oldest(total_bytes)

    def _delete_oldest(self, total_bytes: int) -> None:
        # Leave room for what is written before the next look.
        allowed_bytes = self._retention.gb * 1e9 * (1 - 1 / _PIECES)
        oldest_unix_s = time.time() - self._retention.age_s
        for path, piece in sorted(self._pieces.items(), key=lambda item: item[1].ended_unix_s):
            if total_bytes <= allowed_bytes and piece.ended_unix_s >= oldest_unix_s:
                break
            # Records first, so that no line names a shot that has gone.
            for file in (path, *_pictures(piece.shots)):
                file.unlink(missing_ok=True)
            if piece.shots:
                with suppress(OSError):  # it holds someone else's file, or never existed
                    piece.shots.rmdir()
            total_bytes -= piece.size_bytes

    def _finished(self) -> Iterator[tuple[Path, Path | None]]:
        """Each piece's file, and the folder of the shots that it names."""
        lines = _stamped(self._out_dir / EARLIER_LINES, ".jsonl")
        yield from ((path, self._out_dir / SHOTS / path.stem) for path in lines)
        yield from ((path, None) for path in _stamped(self._out_dir / TABLES, ".csv"))
        for camera in self._out_dir.glob(f"{VIDEOS}/*/"):
            if not camera.is_symlink():
                yield from ((path, None) for path in _stamped(camera, ".mp4"))


def _stamped(folder: Path, suffix: str) -> list[Path]:
    paths = folder.glob(f"*{suffix}")
    return [path for path in paths if _STAMP.fullmatch(path.name.removesuffix(suffix))]


def _pictures(folder: Path | None) -> list[Path]:
    return list(folder.glob("*.t[0-9]*.png")) if folder else []


def _size_bytes(paths: Iterable[Path]) -> int:
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
