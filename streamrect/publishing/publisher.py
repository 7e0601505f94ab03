"""The publishing socket, and the thread that serves it so that frames never wait for it."""

import math
import secrets
import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Thread

import msgspec
import zmq

from streamrect.errors import StreamrectError, UsageError
from streamrect.outputs.record import SCHEMA, Fields
from streamrect.publishing import wire
from streamrect.publishing.address import Address
from streamrect.publishing.history import Entry, History
from streamrect.publishing.hub import Hub
from streamrect.publishing.keys import Curve

_INBOX = "inproc://events"
_INBOX_EVENTS = 32
_QUEUED_PER_SUBSCRIBER = 256
_JOIN_S = 0.5
"""Subscribers that were started first retry five to ten times a second. Events wait for them."""
_FAREWELL_S = 1.0
_TICK_MS = 20


def check_address(address: Address, curve: Curve | None) -> None:
    if address.ip is None:
        raise UsageError(f"cannot publish on {address}: give an IP address, not a host's name")
    if not (curve or address.is_loopback):
        raise UsageError(
            f"{address} is not loopback, so it needs zmq.key and zmq.clients;"
            " `streamrect keys` makes the keys"
        )


def check_port(address: Address) -> None:
    with socket.socket(socket.AF_INET6 if address.is_ipv6 else socket.AF_INET) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as ZeroMQ does
        try:
            trial.bind((address.host, address.port))
        except OSError as error:
            raise _cannot_bind(address, error.errno) from None


class Publisher:
    """With `wait_for`, `publish` and `close` wait for that many subscribers, until `stopping`."""

    def __init__(
        self,
        address: Address,
        *,
        history_bytes: int,
        curve: Curve | None = None,
        wait_for: int = 0,
        stopping: Callable[[], bool] = lambda: False,
    ) -> None:
        check_address(address, curve)
        self.run = secrets.token_hex(8)
        self._stopping = stopping
        self._seq = 0
        self._topic_seqs: Counter[tuple[str, str]] = Counter()
        self._failure: Exception | None = None
        with ExitStack() as cleanup:
            context: zmq.Context[wire.Socket] = zmq.Context()
            cleanup.callback(context.term)
            self._socket = _listen(context, address, curve, cleanup)
            self._inbox = cleanup.enter_context(context.socket(zmq.PULL))
            self._outbox = context.socket(zmq.PUSH)
            self._inbox.rcvhwm = self._outbox.sndhwm = _INBOX_EVENTS
            self._outbox.sndtimeo = 10 * _TICK_MS
            self._inbox.bind(_INBOX)
            self._outbox.connect(_INBOX)
            self._hub = Hub(self._socket, self.run, History(history_bytes), wait_for)
            self._thread = Thread(target=self._serve, args=[cleanup.pop_all()], daemon=True)
        self._thread.start()

    @property
    def counts(self) -> dict[str, int]:
        return {"events": self._seq, **self._hub.counts}

    def publish(self, kind: wire.Kind, fields: Fields) -> None:
        source = fields["source"]
        self._seq += 1
        self._topic_seqs[kind, source] += 1
        head = {"schema": SCHEMA, "kind": kind, "run": self.run, "seq": self._seq}
        body = msgspec.msgpack.encode(head | {"topic_seq": self._topic_seqs[kind, source]} | fields)
        message = msgspec.msgpack.encode(Entry(kind, source, body))
        while not self._failure:
            with suppress(zmq.Again):
                self._outbox.send(message)
                return
        raise self._failure

    def close(self) -> None:
        """Publish the end of the run, and give subscribers time to get it."""
        with self._outbox:
            self.publish("run_end", {"source": ""})
        while self._thread.is_alive() and self._hub.waits and not self._stopping():
            self._thread.join(_TICK_MS / 1000)
        self._thread.join(3 * _FAREWELL_S)
        if self._failure:
            raise self._failure

    def _serve(self, cleanup: ExitStack) -> None:
        with cleanup:
            try:
                self._relay()
            except Exception as error:
                self._failure = error
            self._socket.linger = -1 if self._hub.waits else round(1000 * _FAREWELL_S)

    def _relay(self) -> None:
        hub, poller = self._hub, zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        opens_s, closes_s, ended = time.monotonic() + _JOIN_S, math.inf, False
        while not hub.delivered and time.monotonic() < closes_s:
            if hub.waits and self._stopping():
                hub.stop_waiting()
            if ended and not hub.waits:
                closes_s = min(closes_s, time.monotonic() + _FAREWELL_S)
            taking = hub.ready and not ended and time.monotonic() >= opens_s
            poller.register(self._inbox, zmq.POLLIN if taking else 0)
            if self._inbox in dict(poller.poll(None if taking and not hub.waits else _TICK_MS)):
                entry = msgspec.msgpack.decode(self._inbox.recv(), type=Entry)
                hub.add(entry)
                ended = entry.kind == "run_end"
            hub.step()


def _listen(
    context: zmq.Context[wire.Socket], address: Address, curve: Curve | None, cleanup: ExitStack
) -> wire.Socket:
    if curve:
        xpub = curve.server_socket(context, zmq.XPUB, cleanup)
    else:
        xpub = cleanup.enter_context(context.socket(zmq.XPUB))
    xpub.set(zmq.XPUB_MANUAL, 1)
    xpub.sndhwm = _QUEUED_PER_SUBSCRIBER
    xpub.maxmsgsize = wire.MAX_REQUEST_BYTES
    xpub.ipv6 = address.is_ipv6
    wire.keep_alive(xpub)
    try:
        xpub.bind(str(address))
    except zmq.ZMQError as error:
        raise _cannot_bind(address, error.errno) from None
    return xpub


def _cannot_bind(address: Address, errno: int | None) -> StreamrectError:
    return StreamrectError(f"cannot publish on {address}: {zmq.strerror(errno or 0).lower()}")
