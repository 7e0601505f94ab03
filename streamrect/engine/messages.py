"""Everything that passes between processes: msgpack, with a version."""

import re
import time
from pathlib import Path
from typing import Any, Final, Literal, TypeVar, get_origin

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
from streamrect.stage import SourceInfo

StructT = TypeVar("StructT", bound=Struct)

_VERSION: Final = 1
_NUMBERS = re.compile(r"[<>|][biuf][1248]")


class _Message(Struct, frozen=True, tag=True, array_like=True):
    pass


class Plan(_Message, frozen=True):
    """Supervisor to worker, once. Workers are numbered in the order of `graph.workers()`."""

    own: int
    graph: Graph
    sources: dict[str, list[SourceInfo]]
    parts: dict[str, list[Part]]
    """Both by source stage."""
    out_dir: bytes
    cores: int
    socket_dir: bytes = b""
    memory_fd: int = -1
    resumed: bool = False

    @property
    def cameras(self) -> list[str]:
        sources = (part.source for parts in self.parts.values() for part in parts)
        return [source.name for source in sources if source.kind == "live"]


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
    stopped: bool = False


class Connected(_Message, frozen=True):
    """Worker to supervisor, as are the rest: it needs the socket files no longer."""


class Started(_Message, frozen=True):
    """Its stages have started, and would take a frame at once."""


class Progress(_Message, frozen=True):
    stage: str
    lane: int
    frames: int
    share: float | None
    cameras: dict[str, dict[str, int]]
    """For each: how many `frames` were admitted, were `dropped`, and came `corrupt`."""


class Pulse(_Message, frozen=True):
    """About once a second, from a worker that is not stuck."""

    worker: int
    timings: dict[str, Timing]
    refused: int


class Note(_Message, frozen=True):
    """What a stage has logged."""

    level: int
    text: str


class Glimpse(_Message, frozen=True):
    """For the dashboard."""

    data: bytes


class StopWanted(_Message, frozen=True):
    pass


class Abandoned(_Message, frozen=True):
    """The run has broken, and this worker has saved what it could."""

    worker: int


class Refused(_Message, frozen=True):
    """Stands for a message that made no sense."""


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


Upward = (
    Connected
    | Started
    | Progress
    | Pulse
    | Note
    | Glimpse
    | StopWanted
    | Abandoned
    | Refused
    | State
    | Problem
    | Surplus
    | Finished
    | Failed
)
Message = Plan | Parcel | Receipt | End | Upward


def encode(message: Message) -> bytes:
    return _ENCODER.encode((_VERSION, message))


def decode(data: bytes) -> Message:
    message: Message = _DECODER.decode(data)[1]
    return message


def read(data: bytes, expected: Any) -> Message | None:
    """None if it is malformed, of another version, or not of an expected kind."""
    try:
        message = decode(data)
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError):
        return None
    return message if isinstance(message, expected) else None


def clone(frame: Frame) -> Frame:
    """The copy that another worker would get. It shares only the read-only pixels."""
    return decode_findings(encode_struct(Findings.of(frame))).with_picture(frame.picture)


def encode_struct(value: Struct) -> bytes:
    return _ENCODER.encode(value)


def decode_struct(data: bytes, kind: type[StructT]) -> StructT:
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_to_numpy)


def decode_findings(data: bytes) -> Findings:
    return _FINDINGS.decode(data)


def _from_numpy(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):  # as an option that was given in code
        return str(value)
    raise TypeError(f"a frame cannot carry a {type(value).__name__}")


def _to_numpy(kind: type, value: Any) -> Floats:
    if (get_origin(kind) or kind) is not np.ndarray:
        raise TypeError(f"a frame cannot carry a {kind}")
    dtype, shape, data = value
    if not _NUMBERS.fullmatch(dtype):
        raise TypeError(f"an array cannot hold {dtype!r}")
    return np.frombuffer(data, dtype).reshape(shape).copy()


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_from_numpy)
_DECODER = msgspec.msgpack.Decoder(tuple[Literal[1], Message], dec_hook=_to_numpy)
_FINDINGS = msgspec.msgpack.Decoder(Findings, dec_hook=_to_numpy)
