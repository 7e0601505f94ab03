"""The command's own messages, on standard error: as text, or as a line of JSON each."""

import json
import logging
import sys
from contextlib import suppress
from datetime import UTC, datetime

CLEAR_LINE = "\r\x1b[K"


class _Handler(logging.Handler):
    as_json = False

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if self.as_json:
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            head = {"time": time, "level": record.levelname.lower(), "message": text}
            text = json.dumps(head | getattr(record, "fields", {}))
        elif record.levelno >= logging.WARNING:
            text = f"streamrect: {text}"
        say(text)


_HANDLER = _Handler()


def set_up(*, as_json: bool = False) -> None:
    _HANDLER.as_json = as_json
    logger = logging.getLogger("streamrect")
    logger.setLevel(logging.INFO)
    logger.addHandler(_HANDLER)
    logger.propagate = False


def is_json() -> bool:
    return _HANDLER.as_json


def can_redraw() -> bool:
    return sys.stderr.isatty() and not is_json()


def say(text: str, end: str = "\n") -> None:
    """In place of the line of progress, if there is one."""
    with suppress(OSError):  # the terminal has closed, and the run still has tracks to flush
        print(CLEAR_LINE * can_redraw() + text, end=end, file=sys.stderr, flush=True)
