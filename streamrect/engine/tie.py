"""What joins a worker's stages to whoever runs them: orders one way, and news the other."""

import logging
import time
from collections.abc import Callable
from threading import Event

from streamrect.engine.messages import Message, Note
from streamrect.engine.process import ABANDON, GO, STOP, UNWATCH, WATCH

_PULSE_S = 1.0


class Tie:
    def __init__(self, report: Callable[[Message], None]) -> None:
        """`report` must be safe to call from any thread."""
        self.report = report
        self.go, self.stop, self.abandon, self.watched = (Event() for _ in range(4))
        self.pulse: Callable[[], Message] | None = None
        self._pulse_due_s = 0.0

    def obey(self, order: bytes) -> None:
        if order == UNWATCH:
            self.watched.clear()
        else:
            {GO: self.go, STOP: self.stop, ABANDON: self.abandon, WATCH: self.watched}[order].set()

    def beat(self) -> None:
        """Show that the worker is not stuck. Call often."""
        if self.pulse and time.monotonic() >= self._pulse_due_s:
            self._pulse_due_s = time.monotonic() + _PULSE_S
            self.report(self.pulse())

    def is_stopping(self) -> bool:
        """For stages. One that asks is waiting on purpose."""
        self.beat()
        return self.stop.is_set() or self.abandon.is_set()


class Notes(logging.Handler):
    """Passes on what stages log, since a worker's own standard error is hidden."""

    def __init__(self, tie: Tie) -> None:
        super().__init__(logging.WARNING)
        self._tie = tie

    def emit(self, record: logging.LogRecord) -> None:
        self._tie.report(Note(record.levelno, record.getMessage()))
