"""A run's output folder. A marker in it lists what the run wrote, and only that is replaced."""

import fcntl
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Literal

import msgspec

from streamrect.errors import UsageError
from streamrect.files import write_atomically

MARKER = ".streamrect-run"


class _Marker(msgspec.Struct):
    version: Literal[1]
    paths: list[str]
    """Every file that the run wrote. Until it ends, the files and folders that it may write."""
    job: str = ""
    """A hash of the graph and the inputs, by which `--resume` knows its own run."""
    problems: dict[str, str] = {}
    """By source: where it was damaged."""


def new_run_folder(parent: Path) -> Path:
    """Make a folder named by the time, and never one that another run has."""
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    names = (stamp if number == 1 else f"{stamp}_{number}" for number in count(1))
    while True:
        folder = parent / next(names)
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            return folder


def check_run_folder(
    folder: Path, outputs: Sequence[str], inputs: Iterable[str], *, overwrite: bool
) -> set[Path]:
    """Refuse a folder that cannot take `outputs`. Give the earlier run's files, which would go."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--out: {folder} is not a folder")
    earlier = files_of_run(folder)
    if earlier and not overwrite:
        raise UsageError(
            f"{folder} holds an earlier run; add --overwrite or --resume, or name another folder"
        )
    if foreign := _files(folder, outputs) - earlier:
        raise UsageError(f"{min(foreign)} is in the way, and no run wrote it; name another folder")
    doomed = {path.resolve() for path in earlier}
    for name in inputs if doomed else ():
        if Path(name).resolve() in doomed:
            raise UsageError(f"--overwrite would delete the input {name}; name another folder")
    return earlier


@contextmanager
def claim_run_folder(
    folder: Path,
    outputs: Sequence[str],
    inputs: Iterable[str],
    *,
    overwrite: bool,
    resume: bool = False,
    job: str = "",
) -> Iterator[None]:
    """Hold the folder while `outputs` are written. Other files in it are left alone."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--out: {folder} is not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        if not (resume and files_of_run(folder)):
            _remove(folder, check_run_folder(folder, outputs, inputs, overwrite=overwrite))
        elif _read_marker(folder).job != job:
            causes = "had other inputs or settings, or a file has changed size since"
            raise UsageError(f"--resume: the run in {folder} {causes}")
        _mark(folder, outputs, job, noted_problems(folder) if resume else {})
        try:
            yield
        except BaseException:
            # A run that got nowhere must not stand in the way of the next try.
            _remove(folder, {path for path in _files(folder, outputs) if not path.stat().st_size})
            raise
        finally:
            with suppress(OSError):  # such as a full disk, which the run has reported
                written = (path.relative_to(folder).as_posix() for path in _files(folder, outputs))
                _mark(folder, written, job, noted_problems(folder))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock goes with the process, however that ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another run is writing to {folder}; name another folder") from None
        except OSError:  # Some network file systems have no locks.
            pass
        yield
    finally:
        os.close(descriptor)


def _remove(folder: Path, files: set[Path]) -> None:
    for path in files:
        path.unlink()
    emptied = {folder / parent for path in files for parent in path.relative_to(folder).parents}
    for path in sorted(emptied - {folder}, reverse=True):
        with suppress(OSError):  # it holds someone else's file
            path.rmdir()


def _read_marker(folder: Path) -> _Marker:
    marker = folder / MARKER
    try:
        return msgspec.json.decode(marker.read_bytes(), type=_Marker)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{marker} is damaged, or from a later streamrect: {error}") from error


def noted_problems(folder: Path) -> dict[str, str]:
    return _read_marker(folder).problems if (folder / MARKER).exists() else {}


def note_problems(folder: Path, problems: dict[str, str]) -> None:
    marker = _read_marker(folder)
    _mark(folder, marker.paths, marker.job, problems)


def files_of_run(folder: Path) -> set[Path]:
    """What a run left in this folder, if there was one."""
    if not (folder / MARKER).exists():
        return set()
    listed = _read_marker(folder).paths
    # A folder may have come from anywhere, and its marker must not reach out of it.
    top = folder.resolve()
    inside = [name for name in listed if top in (folder / name).resolve().parents]
    return _files(folder, inside)


def _files(folder: Path, names: Iterable[str]) -> set[Path]:
    paths = (path for name in names for path in (folder / name, *(folder / name).rglob("*")))
    return {path for path in paths if path.is_file()}


def _mark(folder: Path, paths: Iterable[str], job: str, problems: dict[str, str]) -> None:
    write_atomically(folder / MARKER, msgspec.json.encode(_Marker(1, sorted(paths), job, problems)))
