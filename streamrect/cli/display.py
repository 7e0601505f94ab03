"""What a run shows while it works, and when it has ended."""

import sys
import time
from collections import deque
from contextlib import suppress
from datetime import timedelta
from typing import Self

from streamrect.engine.status import Status
from streamrect.evaluation.table import COUNT, MILLISECONDS, TEXT, Cell, Table

_BAR_WIDTH = 24
_LOG_EVERY_S, _LIVE_LOG_EVERY_S = 10.0, 60.0
_LIVE_RATE_OVER_S = 5.0
_CLEAR_LINE = "\r\x1b[K"


class Display:
    """Progress on standard error: one line that is redrawn, or in a log, a new one now and then."""

    def __init__(self, live: bool = False, *, problems: bool = True) -> None:
        self._with_problems = problems
        self._live = live
        self._states: dict[str, str] = {}
        self._recent: deque[tuple[float, int, float]] = deque()
        self._clear = _CLEAR_LINE if sys.stderr.isatty() else ""
        self._logged_s = time.monotonic()
        self._problems_shown = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        _say(self._clear, end="")

    def show(self, status: Status) -> None:
        for problem in status.problems[self._problems_shown :] if self._with_problems else ():
            _say(f"{self._clear}streamrect: {problem}")
        self._problems_shown = len(status.problems)
        for source, state in status.states.items() - self._states.items():
            _say(f"{self._clear}{time.strftime('%F %T')} {source}: {state}")
        self._states = dict(status.states)

        now_s = time.monotonic()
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
        if self._clear:
            _say(self._clear + line, end="")
        elif now_s - self._logged_s >= (_LIVE_LOG_EVERY_S if self._live else _LOG_EVERY_S):
            self._logged_s = now_s
            _say(line)


def _say(text: str, end: str = "\n") -> None:
    with suppress(OSError):  # the terminal has closed, and the run still has tracks to flush
        print(text, end=end, file=sys.stderr, flush=True)


def summary(status: Status, elapsed_s: float) -> str:
    totals = {"frames": status.frames, **status.losses, **status.totals()}
    parts = (f"{n:,} {name.removesuffix('s') if n == 1 else name}" for name, n in totals.items())
    line = f"{', '.join(parts)} in {elapsed_s:.1f} s ({status.frames / elapsed_s:,.0f} frames/s)"
    failed = len(status.problems)
    return f"{line}; {failed} of the inputs could not be read in full" if failed else line


def profile_table(status: Status) -> Table:
    columns = {"Stage": TEXT, "Worker": TEXT, "Frames": COUNT}
    columns |= dict.fromkeys(("Busy", "Queued"), MILLISECONDS)
    rows: list[list[Cell]] = []
    totals = []
    for worker, stages in status.workers.items():
        timings = [status.timings[worker, stage] for stage in stages]
        for stage, timing in zip(stages, timings, strict=True):
            each_ms = (1000 * s / max(timing.frames, 1) for s in (timing.busy_s, timing.queued_s))
            rows.append([stage, worker, timing.frames, *each_ms])
        totals.append(f"{worker} {max(timing.worker_cpu_s for timing in timings):.1f} s")
    note = f"Processor time, with start-up and the decoder's threads: {', '.join(totals)}."
    return Table("A frame's time in each stage, and in the queue before it", columns, rows, note)
