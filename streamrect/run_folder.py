"""A run's output folder. A marker in it lists what the run writes, and only that is replaced."""

import shutil
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import count
from pathlib import Path

from streamrect.errors import UsageError

MARKER = ".streamrect-run"


def new_run_folder(parent: Path, outputs: Sequence[str]) -> Path:
    """Make a folder named by the time, and never one that another run has."""
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    names = (stamp if number == 1 else f"{stamp}_{number}" for number in count(1))
    while True:
        folder = parent / next(names)
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        _mark(folder, outputs)
        return folder


def claim_run_folder(
    folder: Path, outputs: Sequence[str], inputs: Iterable[str], *, overwrite: bool
) -> Path:
    """Make the folder ready for `outputs`. It may hold other files, which are left alone."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--out: {folder} is not a folder")
    marker = folder / MARKER
    listed = marker.read_text(encoding="utf-8").splitlines() if marker.exists() else []
    earlier = [path for path in folder.glob("*") if path.name in listed]
    if earlier and not overwrite:
        raise UsageError(f"{folder} holds an earlier run; add --overwrite, or name another folder")
    for path in (folder / name for name in outputs):
        if path.exists() and path not in earlier:
            raise UsageError(f"{path} is in the way, and no run wrote it; name another folder")
    doomed = [path.resolve() for path in earlier]
    for name in inputs if doomed else ():
        if any(map(Path(name).resolve().is_relative_to, doomed)):
            raise UsageError(f"--overwrite would delete the input {name}; name another folder")

    for path in earlier:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    folder.mkdir(parents=True, exist_ok=True)
    _mark(folder, outputs)
    return folder


def _mark(folder: Path, outputs: Sequence[str]) -> None:
    (folder / MARKER).write_text("".join(f"{name}\n" for name in outputs), encoding="utf-8")
