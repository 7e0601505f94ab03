"""Holding a live run's folder to its limits, on a thread that no frame waits for."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from streamrect.retention import Pruner, Retention

_log = logging.getLogger(__name__)
_LOOK_EVERY_S = 10.0
_FASTEST_WRITING_BYTES_S = 20e6


@contextmanager
def keeping(out_dir: Path, retention: Retention) -> Iterator[None]:
    limits = {"days": retention.days, "GB": retention.gb}
    kept = " and ".join(f"{n:g} {unit}" for unit, n in limits.items() if math.isfinite(n))
    terms = f"at most {kept}, deleting its oldest hours" if kept else "everything"
    _log.info("Writing to %s. This run keeps %s (keep_days, keep_gb).", out_dir, terms)
    pruner, ended = Pruner(out_dir, retention), Event()
    every_s = max(min(retention.piece_bytes / _FASTEST_WRITING_BYTES_S, _LOOK_EVERY_S), 0.5)

    def look() -> None:
        try:
            pruner.prune()
        except OSError as error:
            _log.warning("cannot delete %s: %s", error.filename, error.strerror)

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
