"""The `report` sink: one HTML page with each track's shots, and its pose and light over time."""

import time
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from streamrect.files import write_atomically
from streamrect.frame import Frame
from streamrect.outputs.history import RunHistory
from streamrect.outputs.page import render_report
from streamrect.stage import Options, Stage

_PAGE = "report.html"
_REFRESH_S = 30.0


class ReportOptions(Options, frozen=True, kw_only=True):
    max_tracks: Annotated[int, Meta(ge=1)] = 100
    """Beyond this many, the longest are shown, or a camera's latest. A still's face is a track."""
    max_shots: Annotated[int, Meta(ge=3)] = 4
    """For each track, besides its final shot."""
    max_plotted_frames: Annotated[int, Meta(ge=3)] = 500
    """For each track."""


class Report(Stage[ReportOptions]):
    """Writes report.html when the run ends, and twice a minute on a live run."""

    per_source = False
    outputs = (_PAGE,)

    @classmethod
    def unread(cls, options: ReportOptions) -> frozenset[str]:
        return frozenset({"picture", "landmarks"})

    def start(self) -> None:
        options = self.options
        self._history = RunHistory(
            options.max_tracks, options.max_plotted_frames, options.max_shots
        )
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

    def _write(self) -> None:
        self._history.forget(time.time() - self.context.retention.age_s)
        page = render_report(self._history, self.context.sources)
        write_atomically(self.context.out_dir / _PAGE, page.encode(errors="replace"))
