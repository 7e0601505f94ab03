"""Everything that passes between processes: msgpack, with a version."""

import time
from typing import Any, Final, Literal, get_origin

import msgspec
import numpy as np
from msgspec import Struct, field
from msgspec.structs import asdict, replace

from streamrect.arrays import Floats, Size
from streamrect.engine.graph import Graph
from streamrect.engine.lanes import Part
from streamrect.engine.pool import Place
from streamrect.engine.timing import Timing
from streamrect.frame import Frame
from streamrect.picture import Picture

_VERSION: Final = 1


class _Message(Struct, frozen=True, tag=True, array_like=True):
    pass


class Plan(_Message, frozen=True):
    """Supervisor to worker, once. Workers are numbered in the order of `graph.workers()`."""

    own: int
    graph: Graph
    parts: dict[str, list[Part]]
    """By source stage."""
    out_dir: bytes
    socket_dir: bytes
    memory_fd: int
    cores: int

    @property
    def live(self) -> bool:
        return any(part.source.kind == "live" for parts in self.parts.values() for part in parts)


class Findings(Frame, kw_only=True):
    """A frame without its pixels."""

    picture: None = None  # type: ignore[assignment]

    @staticmethod
    def of(frame: Frame, unread: frozenset[str] = frozenset()) -> "Findings":
        findings = Findings(**asdict(replace(frame, picture=None)))
        if "landmarks" in unread:
            findings.faces = [replace(face, landmarks=None, head=None) for face in frame.faces]
        return findings

    def with_picture(self, picture: Picture) -> Frame:
        return Frame(**asdict(replace(self, picture=picture)))


class Parcel(_Message, frozen=True):
    """Worker to worker: a frame that `stage` yielded."""

    sender: int
    serial: int
    stage: str
    findings: Findings
    pixels: Place | Picture | None
    """None if nobody would read them."""
    size: Size
    sent_s: float = field(default_factory=time.monotonic)


class Receipt(_Message, frozen=True):
    """Back to the sender of parcels, by their serials."""

    done: list[int]
    """Every stage downstream has had these frames, so their credit is free."""
    released: list[int]
    """Nothing downstream holds these frames' shared pixels any more."""


class End(_Message, frozen=True):
    """Worker to worker: `stage` will yield nothing more."""

    stage: str
    lane: int = 0


class Connected(_Message, frozen=True):
    """Worker to supervisor, as are the rest: it needs the socket files no longer."""


class Started(_Message, frozen=True):
    """Its stages have started, and would take a frame at once."""


class Progress(_Message, frozen=True):
    stage: str
    lane: int
    frames: int
    share: float | None
    losses: dict[str, int]
    """Of live sources' frames: how many were dropped, and how many came corrupt."""


class State(_Message, frozen=True):
    """A live source has connected, or lost its connection."""

    source: str
    text: str


class Problem(_Message, frozen=True):
    """One source could not be read to its end. The run goes on."""

    source: str
    text: str


class Surplus(_Message, frozen=True):
    """What was counted twice, where the parts of a source stage's videos meet."""

    origin: str
    counts: dict[str, int]


class Finished(_Message, frozen=True):
    worker: int
    stage: str
    counts: dict[str, int]
    timing: Timing


class Failed(_Message, frozen=True):
    text: str


_Upward = Connected | Started | Progress | State | Problem | Surplus | Finished | Failed
Message = Plan | Parcel | Receipt | End | _Upward


def encode(message: Message) -> bytes:
    return _ENCODER.encode((_VERSION, message))


def decode(data: bytes) -> Message:
    message: Message = _DECODER.decode(data)[1]
    return message


def clone(frame: Frame) -> Frame:
    """The copy that another worker would get. It shares only the read-only pixels."""
    findings = _FINDINGS.decode(_ENCODER.encode(replace(frame, picture=None)))
    return findings.with_picture(frame.picture)


def _from_numpy(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a frame cannot carry a {type(value).__name__}")


def _to_numpy(kind: type, value: Any) -> Floats:
    if (get_origin(kind) or kind) is not np.ndarray:
        raise TypeError(f"a frame cannot carry a {kind}")
    dtype, shape, data = value
    return np.frombuffer(data, dtype).reshape(shape).copy()


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_from_numpy)
_DECODER = msgspec.msgpack.Decoder(tuple[Literal[1], Message], dec_hook=_to_numpy)
_FINDINGS = msgspec.msgpack.Decoder(Findings, dec_hook=_to_numpy)
