"""Plugins' own typed values on frames, faces and ends of tracks."""

import re
from collections.abc import Mapping
from typing import Any, Generic, Protocol, TypeVar

import msgspec

T = TypeVar("T")


class _Carrier(Protocol):
    @property
    def extras(self) -> Mapping[str, Any]: ...


class Field(Generic[T]):
    """A name and a type, such as `Field("smile", float)`. The type is any that msgspec knows.

    Values are kept as plain data, so they reach other workers, the records and subscribers as they
    are, under `extras`. List the name in the stage's `provides`.
    """

    def __init__(self, name: str, kind: type[T]) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise ValueError(f"a field's name has lower-case letters, digits and _; got {name!r}")
        self.name = name
        self._kind = kind

    def __repr__(self) -> str:
        return f"Field({self.name!r}, {getattr(self._kind, '__name__', self._kind)})"

    def set(self, on: _Carrier, value: T) -> None:
        """On a `Frame`, a `Face` or a `TrackEnd`. NumPy's numbers and arrays become Python's."""
        try:
            plain = _plain(self._typed(_plain(value)))
        except (TypeError, msgspec.ValidationError) as error:
            raise TypeError(f"{self} cannot hold this {type(value).__name__}: {error}") from None
        # A new dict, since copies of a face may share the old one.
        msgspec.structs.force_setattr(on, "extras", {**on.extras, self.name: plain})  # type: ignore[arg-type]

    def get(self, on: _Carrier) -> T | None:
        """From any of those, or from an event. None if it was not set."""
        value = on.extras.get(self.name)
        return None if value is None else self._typed(value)

    def _typed(self, plain: object) -> T:
        return msgspec.convert(plain, self._kind, str_keys=True)


def _plain(value: object) -> Any:
    return msgspec.to_builtins(value, str_keys=True, enc_hook=_from_numpy)


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not plain data")
    return value.tolist()
