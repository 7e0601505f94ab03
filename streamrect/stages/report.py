"""The `report` sink: one HTML page with each track's shots, and its pose and light over time."""

import math
import time
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from streamrect.files import write_atomically
from streamrect.frame import Frame
from streamrect.outputs.history import RunHistory
from streamrect.outputs.page import render_report
from streamrect.outputs.reading import replayed
from streamrect.stage import Context, Options, Stage

_PAGE = "report.html"
_REFRESH_S = 30.0


class ReportOptions(Options, frozen=True, kw_only=True):
    max_tracks: Annotated[int, Meta(ge=1)] = 100
    """Beyond this many, the longest are shown, or a camera's latest. A still's face is a track."""
    max_shots: Annotated[int, Meta(ge=3)] = 4
    """For each track, besides its final shot: evenly spread, with the first and the latest."""
    max_plotted_frames: Annotated[int, Meta(ge=3)] = 500
    """For each track, evenly spread, so a brief movement in a long track may not show."""


class Report(Stage[ReportOptions]):
    """Writes report.html when the run ends, and twice a minute on a live run."""

    per_source = False
    before = ()
    outputs = (_PAGE,)

    @classmethod
    def unread(cls, options: ReportOptions) -> frozenset[str]:
        return frozenset({"picture", "landmarks"})

    @classmethod
    def frames_kept(cls, options: ReportOptions, context: Context) -> float:
        return math.inf  # It reads the records again.

    def start(self) -> None:
        options = self.options
        self._history = RunHistory(
            options.max_tracks, options.max_plotted_frames, options.max_shots
        )
        if self.context.resumed and not self.context.live:
            for frame in replayed(self.context.out_dir, with_shots=True):
                self._history.add(frame)
        self._due_s = 0.0
        self.tick()

    def process(self, frame: Frame) -> Iterable[Frame]:
        self._history.add(frame)
        yield frame

    def tick(self) -> None:
        if self.context.live and time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + _REFRESH_S
            self._write()

    def flush(self) -> Iterable[Frame]:
        self._write()
        return ()

    def abandon(self) -> None:
        if self._history.frames:
            self._write()

    def _write(self) -> None:
        self._history.forget(time.time() - self.context.retention.age_s)
        pieces = render_report(self._history, self.context.sources)
        write_atomically(self.context.out_dir / _PAGE, (p.encode(errors="replace") for p in pieces))
