"""What both ends of a connection must agree on, besides the events' own fields."""

from typing import Annotated, Literal, get_args

import msgspec
import zmq
from msgspec import Meta, Raw, Struct

from streamrect.outputs.record import SCHEMA

Socket = zmq.Socket[bytes]
Kind = Literal["track_start", "shot", "track_end", "pose", "outage", "run_end"]
KINDS: tuple[Kind, ...] = get_args(Kind)

FETCH = b"fetch/"
MAX_REQUEST_BYTES = 16 << 10
MAX_REPLY_BYTES = 64 << 20


class Request(Struct, frozen=True, kw_only=True):
    """Asks for the next events. It travels as a subscription, and is the topic of its replies."""

    schema: int
    reader: Annotated[str, Meta(min_length=1, max_length=64)]
    serial: int = 0
    """Makes each request a topic of its own."""
    run: str | None = None
    after: Annotated[int, Meta(ge=0)] | None = 0
    """The last `seq` that the reader is done with; None for whichever is the newest."""
    kinds: frozenset[Kind] | None = None
    sources: frozenset[str] | None = None

    def topic(self) -> bytes:
        return FETCH + msgspec.msgpack.encode(self)

    def wants(self, kind: Kind, source: str) -> bool:
        return kind == "run_end" or (
            (self.kinds is None or kind in self.kinds or kind == "outage")
            and (self.sources is None or source in self.sources)
        )


class Reply(Struct, frozen=True, kw_only=True):
    """All that a request wants of the events with `after` < `seq` <= `upto`."""

    schema: int = SCHEMA
    run: str
    after: int
    upto: int
    events: list[Raw]


def keep_alive(socket: Socket) -> None:
    """Notice a peer that vanished. ZeroMQ's own heartbeat would also cut off one that is busy."""
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = 10
    socket.tcp_keepalive_intvl = 2
    socket.tcp_keepalive_cnt = 5
