"""A worker's traffic with the others: frames go down, and receipts come back up.

Credit runs from end to end. A frame is done when a worker has processed it and all that it
sent on as a result is done, so only a source ever waits, and workers may feed each other in
any pattern.
"""

import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from socket import socketpair

import zmq

from streamrect.engine import messages
from streamrect.engine.messages import End, Findings, Parcel, Receipt
from streamrect.engine.pool import Place, Pools, place_of
from streamrect.engine.sockets import Socket
from streamrect.frame import Frame
from streamrect.picture import MOST_SIDE_PX, Picture

# A receipt costs as much as a frame to send, so they go in batches, except on a live run.
RECEIPT_BATCH = 4
_RECEIPT_DELAY_S = 0.02
_PARCEL_BATCH = 8
"""Without pixels, waking the other worker is most of what a frame costs to send."""


class Ticket:
    """Counts the unfinished work that one frame has caused, starting with its own processing."""

    __slots__ = ("_on_done", "_open")

    def __init__(self, on_done: Callable[[], object] = lambda: None) -> None:
        self._on_done = on_done
        self._open = 1

    def extend(self) -> None:
        self._open += 1

    def settle(self) -> None:
        self._open -= 1
        if not self._open:
            self._on_done()


class _Peer:
    def __init__(self, socket: Socket) -> None:
        self.socket = socket
        # Deques, because a stage may let go of pixels on any thread.
        self.done: deque[int] = deque()
        self.released: deque[int] = deque()
        self.unsent: list[bytes] = []

    def flush(self) -> None:
        if self.unsent:
            self.socket.send_multipart(self.unsent)
            self.unsent = []


class Links:
    def __init__(
        self,
        own: int,
        inbox: Socket | None,
        peers: Mapping[int, Socket],
        pools: Pools,
        live: bool,
        parents: frozenset[str],
    ) -> None:
        """A worker that is alone has no inbox. `parents` are the stages whose frames may come."""
        self.refused = 0
        self._parents = parents
        self.received_bytes = 0
        """The size of the latest message."""
        self._own = own
        self._inbox = inbox
        self._batch = 1 if live else RECEIPT_BATCH
        self._parcel_batch = 1 if live else _PARCEL_BATCH
        self._unread: deque[bytes] = deque()
        self._bell, self._bell_push = socketpair()
        self._bell_push.setblocking(False)
        self._poller = zmq.Poller()
        for readable in (inbox, self._bell.fileno()) if inbox else (self._bell.fileno(),):
            self._poller.register(readable, zmq.POLLIN)
        self._peers = {worker: _Peer(socket) for worker, socket in peers.items()}
        self._pools = pools
        self._serial = 0
        self._awaited: dict[int, Ticket] = {}
        self._lent: dict[int, Picture] = {}  # holding a picture holds its block of the pool
        self._receipts_due_s = 0.0

    def send(
        self, worker: int, unread: frozenset[str], stage: str, frame: Frame, ticket: Ticket
    ) -> None:
        """Pass a frame on. Its picture moves into shared memory, unless it is there already."""
        self._serial += 1
        pixels: Place | Picture | None = None
        if "picture" not in unread:
            if not place_of(frame.picture):
                frame.picture = self._pools.store(frame.picture)
            pixels = place_of(frame.picture) or frame.picture
        if isinstance(pixels, Place):
            self._lent[self._serial] = frame.picture
        ticket.extend()
        self._awaited[self._serial] = ticket
        size = frame.picture.width, frame.picture.height
        parcel = Parcel(self._own, self._serial, stage, Findings.of(frame, unread), pixels, size)
        peer = self._peers[worker]
        peer.unsent.append(messages.encode(parcel))
        if pixels or len(peer.unsent) >= self._parcel_batch:
            peer.flush()

    def send_end(self, worker: int, end: End) -> None:
        self._peers[worker].unsent.append(messages.encode(end))
        self._peers[worker].flush()

    def wake(self) -> None:
        """Cut short the wait in `receive`. Any thread may call this."""
        with suppress(OSError):  # it is ringing already, or closed
            self._bell_push.send(b".")

    def close(self) -> None:
        self._bell.close()
        self._bell_push.close()

    def has_mail(self) -> bool:
        return bool(self._unread) or bool(self._inbox and self._inbox.get(zmq.EVENTS))

    def receive(self) -> Parcel | End | None:
        """Wait a moment for one message. Receipts are dealt with here, and give None."""
        if not (self._unread or self._await_mail()):
            return None
        data = self._unread.popleft()
        message, self.received_bytes = messages.read(data, Parcel | End | Receipt), len(data)
        if not self._is_sound(message):
            self.refused += 1
            return None
        if isinstance(message, Parcel | End):
            return message
        assert isinstance(message, Receipt)
        for serial in message.done:
            self._awaited.pop(serial).settle()
        for serial in message.released:
            del self._lent[serial]
        return None

    def unpack(self, parcel: Parcel) -> tuple[Frame, Ticket]:
        """Return the frame, and a ticket to settle once it has been processed."""
        sender = self._peers[parcel.sender]
        picture = parcel.pixels or Picture.blank(parcel.size)
        if isinstance(picture, Place):
            picture = self._pools.view(picture, partial(sender.released.append, parcel.serial))
        ticket = Ticket(partial(sender.done.append, parcel.serial))
        return parcel.findings.with_picture(picture), ticket

    def _is_sound(self, message: object) -> bool:
        match message:
            case Parcel(sender=sender, stage=stage, pixels=pixels, size=size):
                placed = not isinstance(pixels, Place) or self._pools.holds(pixels)
                sized = all(0 < side <= MOST_SIDE_PX for side in size)
                return sender in self._peers and stage in self._parents and placed and sized
            case Receipt(done, released):
                once = len({*done}) == len(done) and len({*released}) == len(released)
                return once and self._awaited.keys() >= {*done} and self._lent.keys() >= {*released}
            case End(stage):
                return stage in self._parents
        return False

    def _await_mail(self) -> bool:
        self._send_receipts()
        if not self.has_mail():
            for peer in self._peers.values():
                peer.flush()
            if self._bell.fileno() in dict(self._poller.poll(round(_RECEIPT_DELAY_S * 1000))):
                self._bell.recv(4096)
        if self._inbox and self.has_mail():
            self._unread += self._inbox.recv_multipart()
        return bool(self._unread)

    def _send_receipts(self) -> None:
        now_s = time.monotonic()
        overdue = now_s >= self._receipts_due_s
        for peer in self._peers.values():
            owed = max(len(peer.done), len(peer.released))
            if owed >= self._batch or (owed and overdue):
                receipt = Receipt(_drain(peer.done), _drain(peer.released))
                peer.socket.send(messages.encode(receipt))
                self._receipts_due_s = now_s + _RECEIPT_DELAY_S


def _drain(serials: deque[int]) -> list[int]:
    return [serials.popleft() for _ in range(len(serials))]
