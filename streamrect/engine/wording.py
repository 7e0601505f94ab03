"""How the engine words its one-line errors."""

from collections.abc import Iterable
from difflib import get_close_matches

from streamrect.errors import StreamrectError


def suggest(wrong: str, known: Iterable[str]) -> str:
    """The nearest right name, or else all of them."""
    names = sorted(known)
    nearest = get_close_matches(wrong, names, n=1) or [name for name in names if wrong in name]
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(names)}" if names else "there are none"


def describe(error: BaseException) -> str:
    """An exception in one line. Ours are written for users, so their type is left out."""
    text = " ".join(str(error).split())
    if isinstance(error, StreamrectError):
        return text
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
