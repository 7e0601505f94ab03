"""Failures that are told to the user in one line, without a traceback."""


class StreamrectError(Exception):
    """The run cannot go on. The command exits with status 1."""


class UsageError(StreamrectError):
    """The call or the config is wrong. The command exits with status 2."""
