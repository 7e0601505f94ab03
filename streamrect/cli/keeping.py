"""Holding a live run's folder to its limits, on a thread that no frame waits for."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from streamrect.retention import Pruner, Retention

_LOOK_EVERY_S = 10.0
_FASTEST_WRITING_BYTES_S = 20e6


@contextmanager
def keeping(out_dir: Path, retention: Retention) -> Iterator[None]:
    limits = {"days": retention.days, "GB": retention.gb}
    kept = " and ".join(f"{n:g} {unit}" for unit, n in limits.items() if math.isfinite(n))
    terms = f"at most {kept}, deleting its oldest hours" if kept else "everything"
    print(f"Writing to {out_dir}. This run keeps {terms} (keep_days, keep_gb).", file=sys.stderr)
    print("Ctrl-C stops it.", file=sys.stderr)
    pruner, ended = Pruner(out_dir, retention), Event()
    every_s = max(min(retention.piece_bytes / _FASTEST_WRITING_BYTES_S, _LOOK_EVERY_S), 0.5)

    def look() -> None:
        try:
            pruner.prune()
        except OSError as error:
            print(f"streamrect: cannot delete {error.filename}: {error.strerror}", file=sys.stderr)

    def watch() -> None:
        while not ended.wait(every_s):
            look()
        look()

    thread = Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
