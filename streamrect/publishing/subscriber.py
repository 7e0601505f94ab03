"""Typed events from a publisher, in order, with nothing missed in silence."""

import logging
import math
import re
import secrets
import time
import weakref
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import Self

import msgspec
import zmq
import zmq.asyncio
from msgspec.structs import replace
from zmq.utils.monitor import recv_monitor_message

from streamrect.errors import StreamrectError, UsageError
from streamrect.outputs.record import SCHEMA
from streamrect.publishing import keys, wire
from streamrect.publishing.address import DEFAULT_ADDRESS, Address
from streamrect.publishing.events import Event, RestartEvent, RunEndEvent
from streamrect.publishing.wire import Kind, Reply, Request

_log = logging.getLogger(__name__)
_EVENT = msgspec.msgpack.Decoder(Event)
_ASK_AGAIN_S, _LONGEST_WAIT_S = 1.0, 60.0
_LAST_REQUEST_MS = 1000
"""A publisher that waits for its subscribers must hear that they have its last event."""
_REFUSALS = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_WATCHED = (
    _REFUSALS
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_DISCONNECTED
)


class Subscriber:
    """Iterate over it, with `for` or `async for`, until the run ends.

    Args:
        address: What the run was given as `--publish`. The run may start later.
        kinds, sources: Only these. Gaps, restarts and the end of the run always come.
        since: "start" for all that the publisher still has, "now", or an event's `position`.
        follow: Go on after the end of a run, with the next run at that address.
        timeout_s: Raise `TimeoutError` after this long without a publisher.
        key, server_key: This client's .key_secret file, and the publisher's .key file.
    """

    def __init__(
        self,
        address: str | int = DEFAULT_ADDRESS,
        *,
        kinds: Iterable[Kind] | None = None,
        sources: Iterable[str] | None = None,
        since: str = "start",
        follow: bool = False,
        timeout_s: float | None = None,
        key: str | Path | None = None,
        server_key: str | Path | None = None,
    ) -> None:
        self._address = Address.parse(address)
        self._request = _first_request(kinds, sources, since)
        curve = _curve_options(self._address, key, server_key)
        self._run, self._after = self._request.run, self._request.after
        self._follow = follow
        self._timeout_s = math.inf if timeout_s is None else timeout_s
        self._events: deque[Event] = deque()
        self._alone_since_s: float | None = time.monotonic()
        self._ask_due_s, self._patience_s = math.inf, _ASK_AGAIN_S
        self._at_end = self._warned = False

        # Asyncio only waits on the sockets. Reading never waits, so cancelling loses no event.
        socket = zmq.asyncio.Context().socket(zmq.SUB)
        monitor = socket.get_monitor_socket(_WATCHED)
        monitor.rcvhwm = 0  # a full one would block ZeroMQ's own thread
        self._release = weakref.finalize(self, _release, socket, monitor)
        self._socket, self._monitor = wire.Socket(socket), wire.Socket(monitor)
        self._poller, self._async_poller = zmq.Poller(), zmq.asyncio.Poller()
        for each in (socket, monitor):
            self._poller.register(each, zmq.POLLIN)
            self._async_poller.register(each, zmq.POLLIN)
        for option, value in curve.items():
            socket.set(option, value)
        socket.maxmsgsize = wire.MAX_REPLY_BYTES
        socket.ipv6 = self._address.is_ipv6
        wire.keep_alive(self._socket)
        self._topic = self._request.topic()
        socket.subscribe(self._topic)
        socket.connect(str(self._address))

    def receive(self, timeout_s: float | None = None) -> Event | None:
        """The next event, or None if none comes in time."""
        end_s = math.inf if timeout_s is None else time.monotonic() + timeout_s
        while (event := self._take()) is None and time.monotonic() < end_s:
            self._poller.poll(self._wait_ms(end_s))
        return event

    def __iter__(self) -> Iterator[Event]:
        while self._follow or not self._at_end:
            if event := self.receive():
                yield event

    async def __aiter__(self) -> AsyncIterator[Event]:
        while self._follow or not self._at_end:
            if event := self._take():
                yield event
            else:
                await self._async_poller.poll(self._wait_ms())

    def close(self) -> None:
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def _take(self) -> Event | None:
        if not self._release.alive:
            raise StreamrectError("the subscriber is closed")
        while self._monitor.poll(0):
            self._note(recv_monitor_message(self._monitor)["event"])
        while not self._events and self._socket.poll(0):
            self._accept(self._socket.recv_multipart()[-1])
        if self._events:
            event = self._events.popleft()
            self._at_end = isinstance(event, RunEndEvent)
            if self._at_end:
                self._ask()
            return event
        now_s = time.monotonic()
        if self._alone_since_s is None:
            if now_s >= self._ask_due_s:
                self._ask()
        elif now_s >= self._alone_since_s + self._timeout_s:
            raise TimeoutError(f"no publisher at {self._address} for {self._timeout_s:g} s")
        return None

    def _wait_ms(self, end_s: float = math.inf) -> int:
        alone_s = self._alone_since_s
        due_s = self._ask_due_s if alone_s is None else alone_s + self._timeout_s
        return math.ceil(1000 * max(0, min(min(due_s, end_s) - time.monotonic(), _LONGEST_WAIT_S)))

    def _ask(self) -> None:
        """A request also says that the caller is done with all before it, so never ask ahead."""
        serial = self._request.serial + 1
        self._request = replace(self._request, serial=serial, run=self._run, after=self._after)
        earlier, self._topic = self._topic, self._request.topic()
        self._socket.subscribe(self._topic)
        self._socket.unsubscribe(earlier)
        # Asking again repairs a lost request. It also voids a reply on its way, so back off.
        self._ask_due_s = time.monotonic() + self._patience_s
        self._patience_s = min(2 * self._patience_s, _LONGEST_WAIT_S)

    def _accept(self, body: bytes) -> None:
        try:
            reply = msgspec.msgpack.decode(body, type=Reply)
            if reply.schema != SCHEMA:
                raise msgspec.DecodeError(f"its schema is {reply.schema}, not {SCHEMA}")
            events = [_EVENT.decode(event) for event in reply.events]
        except msgspec.DecodeError as error:
            raise StreamrectError(f"cannot read a reply from {self._address}: {error}") from None
        self._ask_due_s, self._patience_s = 0.0, _ASK_AGAIN_S
        if self._run not in (None, reply.run):
            previous = f"{self._run}:{self._after}"
            self._events.append(RestartEvent(run=reply.run, seq=reply.after, previous=previous))
        elif self._run and reply.after != self._after:
            return  # ZeroMQ repeats a request when it reconnects, so replies can come twice
        self._run, self._after = reply.run, reply.upto
        self._events.extend(events)

    def _note(self, happening: int) -> None:
        if happening == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self._alone_since_s, self._warned = None, False
            self._socket.linger = _LAST_REQUEST_MS
            self._ask_due_s = min(self._ask_due_s, time.monotonic() + _ASK_AGAIN_S)
        elif happening == zmq.EVENT_DISCONNECTED:
            self._alone_since_s = self._alone_since_s or time.monotonic()
            self._socket.linger = 0
        elif happening == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            raise StreamrectError(f"{self._address} refused this key: it is not in zmq.clients")
        elif happening & _REFUSALS:
            raise StreamrectError(f"{self._address} refused to talk: both ends need keys, or none")
        elif not self._warned:  # a publisher that is just stopping looks the same, so try again
            self._warned = True
            _log.warning("%s hung up during the handshake; are the keys right?", self._address)


def _release(socket: zmq.asyncio.Socket, monitor: zmq.asyncio.Socket) -> None:
    socket.disable_monitor()
    monitor.close(0)
    socket.close()
    socket.context.term()


def _first_request(
    kinds: Iterable[Kind] | None, sources: Iterable[str] | None, since: str
) -> Request:
    request = Request(schema=SCHEMA, reader=secrets.token_hex(8))
    if kinds is not None:
        request = replace(request, kinds=frozenset([kinds] if isinstance(kinds, str) else kinds))
    if sources is not None:
        names = [sources] if isinstance(sources, str) else map(str, sources)
        request = replace(request, sources=frozenset(names))
    for kind in set(request.kinds or ()) - set(wire.KINDS):
        raise UsageError(f"no kind of event {kind!r}; choose from {', '.join(wire.KINDS)}")
    if len(request.topic()) > wire.MAX_REQUEST_BYTES - 256:  # room for a position
        raise UsageError(f"the names in `sources` must fit in {wire.MAX_REQUEST_BYTES >> 10} kB")
    if since in ("start", "now"):
        return replace(request, after=0 if since == "start" else None)
    if match := re.fullmatch(r"(\w{1,64}):(\d{1,18})", str(since).strip(), re.ASCII):
        return replace(request, run=match[1], after=int(match[2]))
    raise UsageError(f"since is 'start', 'now' or an event's position; got {since!r}")


def _curve_options(
    address: Address, key: str | Path | None, server_key: str | Path | None
) -> dict[int, bytes]:
    if key is None and server_key is None:
        if address.is_loopback:
            return {}
        raise UsageError(f"{address} is not loopback, so it needs a key and the server's key")
    if key is None or server_key is None:
        raise UsageError("a subscriber needs both its own key and the server's key, or neither")
    public, secret = keys.load_pair(key)
    return {
        zmq.CURVE_SERVERKEY: keys.load_public(server_key),
        zmq.CURVE_PUBLICKEY: public,
        zmq.CURVE_SECRETKEY: secret,
    }
