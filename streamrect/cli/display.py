"""What a run shows while it works, and when it has ended."""

import logging
import sys
import time
from collections import deque
from datetime import timedelta
from pathlib import Path
from typing import Self

from streamrect.cli import log
from streamrect.engine.status import Status
from streamrect.engine.timing import Timing
from streamrect.evaluation.table import COUNT, MILLISECONDS, TEXT, Cell, Table

_log = logging.getLogger(__name__)
_BAR_WIDTH = 24
_LOG_EVERY_S, _LIVE_LOG_EVERY_S = 10.0, 60.0
_LIVE_RATE_OVER_S = 5.0
_REDRAW_S = 0.1


class Display:
    """Progress on standard error: one line that is redrawn, or in a log, a new one now and then."""

    def __init__(self, live: bool = False, *, problems: bool = True) -> None:
        self._with_problems = problems
        self._live = live
        self._states: dict[str, str] = {}
        self._recent: deque[tuple[float, int, float]] = deque()
        self._logged_s = self._shown_s = time.monotonic()
        self._problems_shown = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        log.say("", end="")

    def show(self, status: Status) -> None:
        for problem in status.problems[self._problems_shown :] if self._with_problems else ():
            _log.error("%s", problem)
        self._problems_shown = len(status.problems)
        for source, state in status.states.items() - self._states.items():
            when = "" if log.is_json() else time.strftime("%F %T ")
            _log.info(
                "%s%s: %s",
                when,
                source,
                state,
                extra={"fields": {"source": source, "state": state}},
            )
        self._states = dict(status.states)

        if (now_s := time.monotonic()) < self._shown_s + _REDRAW_S and self._recent:
            return
        self._shown_s = now_s
        # Rates count from the first report, since start-up says nothing about what is left.
        if self._live or not self._recent:
            self._recent.append((now_s, status.frames, status.share or 0.0))
        while self._live and now_s - self._recent[0][0] > _LIVE_RATE_OVER_S:
            self._recent.popleft()
        first_s, first_frames, first_share = self._recent[0]
        if now_s == first_s:
            return
        rate = (status.frames - first_frames) / (now_s - first_s)
        line = f"{status.frames:,} frames  {rate:,.0f} frames/s"
        line += "".join(f"  {count:,} {name}" for name, count in status.losses.items())
        if status.share and status.share > first_share:
            left_s = (1 - status.share) * (now_s - first_s) / (status.share - first_share)
            bar = ("━" * round(status.share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "·")
            line = f"{bar} {status.share:4.0%}  {line}  {timedelta(seconds=round(left_s))} left"
        if log.can_redraw():
            log.say(line, end="")
        elif now_s - self._logged_s >= (_LIVE_LOG_EVERY_S if self._live else _LOG_EVERY_S):
            self._logged_s = now_s
            counts = {"frames": status.frames, "share": status.share, **status.losses}
            _log.info("%s", line, extra={"fields": counts})


def sum_up(
    status: Status, folder: Path | str, elapsed_s: float, *, profile: bool, piped: bool
) -> None:
    """On standard output, unless the records have that."""
    totals = {"frames": status.frames, **status.losses, **status.totals()}
    parts = (f"{n:,} {name.removesuffix('s') if n == 1 else name}" for name, n in totals.items())
    line = f"{', '.join(parts)} in {elapsed_s:.1f} s ({status.frames / elapsed_s:,.0f} frames/s)"
    if failed := len(status.problems):
        line += f"; {failed} of the inputs could not be read in full"
    if log.is_json():
        fields = {"counts": totals, "problems": failed, "elapsed_s": round(elapsed_s, 2)}
        _log.info("%s", line, extra={"fields": fields | {"out": str(folder)}})
    else:
        paths = (path for name in status.graph.outputs() if (path := Path(folder, name)).exists())
        listed = [f"  {path}{'/' * path.is_dir()}" for path in paths] or [f"  {folder}"]
        print(line, *listed, sep="\n", file=sys.stderr if piped else sys.stdout)
    if profile:
        print(f"\n{profile_table(status)}", file=sys.stderr if piped else sys.stdout)


def profile_table(status: Status) -> Table:
    columns = {"Stage": TEXT, "Worker": TEXT, "Frames": COUNT}
    columns |= dict.fromkeys(("Busy", "Queued"), MILLISECONDS)
    rows: list[list[Cell]] = []
    totals = []
    for worker, stages in status.workers.items():
        timings = [status.timings.get((worker, stage), Timing()) for stage in stages]
        for stage, timing in zip(stages, timings, strict=True):
            each_ms = (1000 * s / max(timing.frames, 1) for s in (timing.busy_s, timing.queued_s))
            rows.append([stage, worker, timing.frames, *each_ms])
        totals.append(f"{worker} {max(timing.worker_cpu_s for timing in timings):.1f} s")
    note = f"Processor time, with start-up and the decoder's threads: {', '.join(totals)}."
    return Table("A frame's time in each stage, and in the queue before it", columns, rows, note)
