"""Failures that are told to the user in one line, without a traceback."""


class StreamrectError(Exception):
    """The run cannot go on. The command exits with status 1."""


class UsageError(StreamrectError):
    """The call or the config is wrong. The command exits with status 2."""


class Disconnected(StreamrectError):  # noqa: N818
    """A live source is out of reach for now. It is read again, after `wait_s` at least."""

    def __init__(self, reason: str, wait_s: float = 0.0) -> None:
        super().__init__(reason)
        self.wait_s = wait_s
