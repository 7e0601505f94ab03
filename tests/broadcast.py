"""Publishers with made-up events, and the ways to listen to them."""

import socket
import time
from contextlib import contextmanager
from threading import Event

import msgpack
import zmq

from streamrect import GapEvent, RunEndEvent
from streamrect.publishing.address import Address
from streamrect.publishing.publisher import Publisher

PATIENCE_S = 30
"""Only a failing test waits this long."""


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


class Station(Publisher):
    """Its events have every field of every kind, and the size that a test asks for."""

    def __init__(self, address, history_bytes=1 << 24, **options):
        self.stop, self.sent = Event(), []
        address = Address.parse(address)
        super().__init__(address, history_bytes=history_bytes, stopping=self.stop.is_set, **options)

    def send(self, count=1, kind="shot", source="door", size_bytes=1000):
        nothing = dict.fromkeys(("captured_unix_s", "pose", "light"))
        fields = {
            **dict.fromkeys(("frame", "width", "height", "track", "first_frame", "last_frame"), 1),
            **dict.fromkeys(("time_s", "score", "quality"), 0.5),
            "source": source,
            "box_xywh": [0, 0, 1, 1],
            "reasons": [],
            "faces": [],
            "template": "t",
            "frontal": bytes(size_bytes),
            "aligned": b"",
            "mask": b"",
        }
        for _ in range(count):
            self.sent.append((kind, source))
            self.publish(kind, nothing | fields)

    def settle(self):
        """Wait until the thread has taken in all that was sent."""
        wait_until(lambda: self.history.last_seq == len(self.sent))

    @property
    def history(self):
        return self._hub._history

    def wait_for_subscribers(self, count):
        wait_until(lambda: self._hub._present() == count)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop.set()
        if not self._outbox.closed:
            self.close()


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s, "waited in vain"
        time.sleep(0.005)


def take(subscriber, count):
    events = [subscriber.receive(PATIENCE_S) for _ in range(count)]
    assert None not in events
    return events


def take_upto(subscriber, seq=None):
    """Up to that event, or to the end of the run."""
    events = take(subscriber, 1)
    while events[-1].seq != seq and not isinstance(events[-1], RunEndEvent):
        events += take(subscriber, 1)
    return events


def covered(events):
    """The numbers of the events, and of those that gaps stand for."""
    firsts = (event.first_seq if isinstance(event, GapEvent) else event.seq for event in events)
    return [n for first, e in zip(firsts, events, strict=True) for n in range(first, e.seq + 1)]


@contextmanager
def plain_socket(address, *topics, kind=zmq.SUB, **options):
    with zmq.Context() as context, context.socket(kind) as sub:
        sub.linger, sub.rcvtimeo = 0, PATIENCE_S * 1000
        for name, value in options.items():
            setattr(sub, name, value)
        for topic in topics:
            sub.subscribe(topic)
        sub.connect(address)
        yield sub


def listen_to_end(sub):
    """Each message's topic and map."""
    heard = []
    while not heard or heard[-1][0] != "run_end/":
        topic, body = sub.recv_multipart()
        heard.append((topic.decode(), msgpack.unpackb(body)))
    return heard
