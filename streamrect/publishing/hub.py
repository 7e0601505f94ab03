"""One XPUB socket that serves two sorts of subscriber.

A *listener* is a plain SUB socket, and is sent each event as it happens. A *reader* subscribes to
a request, and is answered from the history on that topic. It has one request open at a time, so
nothing queues up for it, and what it misses depends on the history alone.
"""

from collections import Counter
from dataclasses import dataclass

import msgspec
import zmq
from msgspec import Raw

from streamrect.outputs.record import SCHEMA
from streamrect.publishing.history import Entry, History
from streamrect.publishing.wire import FETCH, KINDS, Reply, Request, Socket

_REPLY_BYTES = 512 << 10
_HEARD_AT_ONCE = 64
_MAX_TOPICS = 10_000
_PREFIXES = [f"{kind}/".encode() for kind in KINDS]
_CANCEL, _SUBSCRIBE = b"\0", b"\1"


@dataclass
class _Reader:
    request: Request
    topic: bytes
    done_seq: int
    """It needs nothing up to here any more."""
    sent_seq: int
    """Where its next reply starts."""
    seen_seq: int
    """Nothing from `sent_seq` to here is for it."""
    answered: bool = False


class Hub:
    """Not thread-safe. The socket must be in XPUB_MANUAL mode."""

    def __init__(self, socket: Socket, run: str, history: History, wait_for: int) -> None:
        self.counts: Counter[str] = Counter()
        self._socket = socket
        self._run = run
        self._history = history
        self._wait_for = wait_for
        self._readers: dict[str, _Reader] = {}
        self._listeners: dict[bytes, list[int]] = {}  # each topic's connections
        self._broadcast_seq = 0
        self._ended = False
        socket.set(zmq.XPUB_NODROP, wait_for > 0)

    @property
    def waits(self) -> bool:
        """Whether subscribers set the pace, so that they lose nothing."""
        return self._wait_for > 0

    @property
    def ready(self) -> bool:
        """Whether it can take another event."""
        return not self.waits or (self._in_step() and not self._history.overfull)

    @property
    def delivered(self) -> bool:
        """Whether the run has ended, and every subscriber has been served to its end."""
        last_seq = self._history.last_seq
        done = (reader.done_seq == last_seq for reader in self._readers.values())
        return self._ended and self._in_step() and all(done)

    def stop_waiting(self) -> None:
        self._wait_for = 0
        self._socket.set(zmq.XPUB_NODROP, 0)

    def add(self, entry: Entry) -> None:
        self._history.append(entry)
        self._ended = entry.kind == "run_end"

    def step(self) -> None:
        """Hear the subscribers, send what is due, and forget what no longer fits."""
        for _ in range(_HEARD_AT_ONCE):
            if not self._socket.poll(0):
                break
            self._hear(self._socket.recv(copy=False))
        self._broadcast()
        # When the run ends, a busy reader is sent the rest unasked: soon there is nobody to ask.
        leaving = self._ended and not self.waits
        for reader in self._readers.values():
            while (leaving or not reader.answered) and self._answer(reader):
                pass
        if not self.waits:
            self._history.trim(self._history.last_seq - 1)
        elif self._present() >= self._wait_for:
            done = (reader.done_seq for reader in self._readers.values())
            self._history.trim(min([self._broadcast_seq, *done]))

    def _present(self) -> int:
        return len(self._readers) + len(set().union(*self._listeners.values()))

    def _in_step(self) -> bool:
        return self._present() >= self._wait_for and self._broadcast_seq == self._history.last_seq

    def _hear(self, message: zmq.Frame) -> None:
        """In manual mode, `subscribe` acts for whichever peer sent the last message."""
        verb, topic = message.bytes[:1], message.bytes[1:]
        if verb == _SUBSCRIBE and len(self._readers) + len(self._listeners) < _MAX_TOPICS:
            if topic.startswith(FETCH):
                self._open_request(topic)
            else:
                self._add_listener(topic, message)
        elif verb == _CANCEL:
            self._cancel(topic, message)
        else:
            self.counts["refused requests"] += 1

    def _open_request(self, topic: bytes) -> None:
        last_seq = self._history.last_seq
        try:
            request = msgspec.msgpack.decode(topic.removeprefix(FETCH), type=Request)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            self.counts["refused requests"] += 1
            return
        after = last_seq if request.after is None else request.after
        if request.run not in (None, self._run):
            after = 0
        if request.schema != SCHEMA or after > last_seq:
            self.counts["refused requests"] += 1
            return
        self._socket.subscribe(topic)
        self._readers[request.reader] = _Reader(request, topic, after, after, after)

    def _add_listener(self, topic: bytes, message: zmq.Frame) -> None:
        if not any(each.startswith(topic) or topic.startswith(each) for each in _PREFIXES):
            self.counts["refused requests"] += 1
            return
        for prefix in _narrowed(topic):
            self._socket.subscribe(prefix)
        self._listeners.setdefault(topic, []).append(_connection(message))

    def _cancel(self, topic: bytes, message: zmq.Frame) -> None:
        """ZeroMQ also sends this for each topic of a peer that has gone."""
        for prefix in _narrowed(topic):
            self._socket.unsubscribe(prefix)
        # Whoever leaves with the last event has been served, and still counts as present.
        last_seq = self._history.last_seq if self._ended else -1
        for name, reader in list(self._readers.items()):
            if reader.topic == topic and reader.done_seq != last_seq:
                del self._readers[name]
        if (connections := self._listeners.get(topic)) and self._broadcast_seq != last_seq:
            connection = _connection(message)
            connections.remove(connection if connection in connections else connections[-1])
            if not connections:
                del self._listeners[topic]

    def _broadcast(self) -> None:
        while self._broadcast_seq < self._history.last_seq:
            kind, source, body = self._history[self._broadcast_seq + 1]
            if not self._send(f"{kind}/{source}".encode(), body):
                return
            self._broadcast_seq += 1

    def _answer(self, reader: _Reader) -> bool:
        """Send one reply, if there is anything to say."""
        history, request = self._history, reader.request
        events = []
        seq = max(reader.seen_seq, history.first_seq - 1)
        if (lost := history.lost(reader.seen_seq, request.wants)) != {}:
            gap = {"schema": SCHEMA, "kind": "gap", "run": self._run, "seq": seq}
            gap |= {"first_seq": reader.seen_seq + 1, "lost": lost}
            events.append(Raw(msgspec.msgpack.encode(gap)))
        size_bytes = 0
        while seq < history.last_seq and size_bytes < _REPLY_BYTES:
            seq += 1
            kind, source, body = history[seq]
            if request.wants(kind, source):
                events.append(Raw(body))
                size_bytes += len(body)

        # A reader that does not know this run is told of it at once, so that it has a position.
        placed = request.run == self._run and request.after is not None
        if not events and (placed or reader.answered):
            reader.seen_seq = seq
            if not reader.answered:
                reader.done_seq = seq
            return False
        reply = Reply(run=self._run, after=reader.sent_seq, upto=seq, events=events)
        if not self._send(reader.topic, msgspec.msgpack.encode(reply)):
            return False
        reader.sent_seq = reader.seen_seq = seq
        reader.answered = True
        return True

    def _send(self, topic: bytes, body: bytes) -> bool:
        """False if a subscriber's queue is full and we wait for it. Otherwise ZeroMQ drops."""
        try:
            self._socket.send_multipart([topic, body], zmq.NOBLOCK)
        except zmq.Again:
            return False
        return True


def _narrowed(topic: bytes) -> list[bytes]:
    """The empty topic stands for every kind of event, but not for the replies to others."""
    return [topic] if topic else [prefix[:1] for prefix in _PREFIXES]


def _connection(message: zmq.Frame) -> int:
    """-1 in what ZeroMQ sends for a peer that has gone."""
    try:
        return int(message.get(zmq.SRCFD))
    except zmq.ZMQError:
        return -1
