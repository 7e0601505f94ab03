"""What late, stalled, restarted and careless subscribers get, over real sockets."""

import asyncio
import random
import select
import socket
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from threading import Event

import msgpack
import pytest
import zmq
from broadcast import (
    PATIENCE_S,
    Station,
    covered,
    free_address,
    listen_to_end,
    plain_socket,
    take,
    take_upto,
    wait_until,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrect import (
    GapEvent,
    RestartEvent,
    RunEndEvent,
    ShotEvent,
    StreamrectError,
    Subscriber,
    UsageError,
)
from streamrect.publishing.history import Entry, History

TOPICS = [(kind, source) for kind in ("shot", "pose", "track_end") for source in ("door", "door2")]


@pytest.fixture
def address():
    return free_address()


@pytest.fixture
def aside():
    """Runs a call on another thread."""
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def test_a_late_subscriber_gets_the_history_and_then_the_news(address):
    with Station(address) as station:
        station.send(5)
        station.settle()
        with Subscriber(address) as late, Subscriber(address, since="now") as new:
            assert covered(take(late, 5)) == [1, 2, 3, 4, 5]
            wait_until(lambda: new.receive(0) is None and new._run)
            station.send()
            assert covered(take(late, 1)) == covered(take(new, 1)) == [6]


def test_a_late_subscriber_is_told_what_fell_out(address):
    with Station(address, history_bytes=20_000) as station:
        station.send(30)
        station.send(20, "pose")
        station.settle()
        with Subscriber(address) as late:
            gap, *rest = take_upto(late, 50)
    assert 5 < len(rest) < 20
    assert (gap.first_seq, gap.lost) == (1, {"shot": 30, "pose": 20 - len(rest)})
    assert covered([gap, *rest]) == list(range(1, 51))


def test_the_loss_of_a_subscribers_last_event_is_told_with_no_later_one(address):
    with Station(address, history_bytes=10_000) as station:
        station.send(2)
        with Subscriber(address, kinds=["shot"], sources=["door"]) as first:
            position = take(first, 2)[-1].position
        station.send(1)
        station.send(20, source="door2")
        station.send(20, "pose")
        station.settle()
        with Subscriber(address, kinds=["shot"], sources=["door"], since=position) as again:
            (gap,) = take(again, 1)
            assert (gap.first_seq, gap.lost) == (3, {"shot": 1})
        # Losing only what was not wanted is no loss.
        with Subscriber(address, kinds=["track_end"], since=position) as other:
            station.send(1, "track_end")
            assert covered(take(other, 1)) == [44]


@pytest.mark.parametrize("seed", range(4))
def test_every_wanted_event_comes_once_in_order_or_is_counted(address, seed):
    rng = random.Random(seed)
    wants = {"kinds": ["shot", "track_end"][: 1 + seed % 2], "sources": ["door"] if seed else None}
    got = []
    with Station(address, history_bytes=40_000) as station:
        subscriber = Subscriber(address, **wants)
        for _ in range(40):
            for _ in range(rng.choice([1, 3, 80])):
                station.send(1, *rng.choice(TOPICS), size_bytes=rng.randrange(3000))
            station.settle()
            got += filter(None, (subscriber.receive(0.01) for _ in range(rng.randrange(5))))
            if rng.random() < 0.3:
                subscriber.close()
                subscriber = Subscriber(
                    address, since=got[-1].position if got else "start", **wants
                )
        station.send()
        with subscriber:
            got += take_upto(subscriber, len(station.sent))

    wanted = {
        seq: kind
        for seq, (kind, source) in enumerate(station.sent, 1)
        if kind in wants["kinds"] and source in (wants["sources"] or [source])
    }
    assert {type(event) for event in got} >= {GapEvent, ShotEvent}
    assert [seq for seq in covered(got) if seq in wanted] == list(wanted)
    for event in got:
        if isinstance(event, GapEvent):
            assert event.lost == Counter(wanted[seq] for seq in covered([event]) if seq in wanted)
        else:
            assert event.seq in wanted


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(TOPICS), st.integers(0, 900)), max_size=40), st.data())
def test_the_history_keeps_its_bound_and_its_account(events, data):
    history = History(3000, ledger_events=16)
    for topic, size_bytes in events:
        history.append(Entry(*topic, bytes(size_bytes)))
        history.trim(history.last_seq)
        kept = range(history.first_seq, history.last_seq + 1)
        assert sum(len(history[seq].body) for seq in kept) <= 3000
    after = data.draw(st.integers(0, len(events)))
    fallen = events[after : history.first_seq - 1]
    lost = history.lost(after, lambda kind, source: source == "door")
    if lost is None:
        assert after > 0
        assert len(fallen) > 16
    else:
        assert lost == Counter(kind for (kind, source), _ in fallen if source == "door")
    assert len(history._ledger) <= 18


def test_stalled_subscribers_neither_hold_up_the_publisher_nor_fill_its_memory(address):
    with (
        Station(address, history_bytes=1 << 20) as station,
        Subscriber(address) as stalled,
        plain_socket(address, b"", rcvhwm=1) as deaf,
    ):
        station.wait_for_subscribers(2)
        tracemalloc.start()
        station.send(2000, size_bytes=50_000)
        station.settle()
        held_bytes, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert held_bytes < 3 << 20

        events = take_upto(stalled, 2000)
        assert covered(events) == list(range(1, 2001))
        assert sum(isinstance(event, GapEvent) for event in events) == 1
        queued = 0
        while deaf.poll(200) and deaf.recv_multipart():
            queued += 1
        assert 0 < queued < 1000


def test_a_busy_subscriber_gets_the_rest_after_the_publisher_has_gone(address):
    with Subscriber(address, timeout_s=PATIENCE_S) as busy:
        with Station(address) as station:
            station.send()
            events = take(busy, 1)
            station.send(100, size_bytes=50_000)
        events += busy
    assert covered(events) == list(range(1, 103))
    assert isinstance(events[-1], RunEndEvent)


def test_a_restarted_publisher_is_noticed(address):
    with Subscriber(address, follow=True, timeout_s=PATIENCE_S) as subscriber:
        events, runs = iter(subscriber), []
        for _ in range(2):
            with Station(address) as station:
                station.send(2)
                runs.append([next(events) for _ in range(2 + len(runs))])
            runs[-1].append(next(events))
    (old, _, end), (restart, *new) = runs
    assert restart == RestartEvent(run=station.run, seq=0, previous=end.position)
    assert old.run != station.run
    assert [(event.run, event.seq) for event in new] == [(station.run, n) for n in (1, 2, 3)]

    with Station(address) as station, Subscriber(address, since=old.position) as resumed:
        station.send()
        assert [type(event) for event in take(resumed, 2)] == [RestartEvent, ShotEvent]


def test_a_cut_connection_loses_and_repeats_nothing(address, aside):
    over, passed = Event(), []

    def relay(server):
        """Hangs up in the middle of a connection's second reply, or when nothing moves."""
        while not over.is_set():
            with (
                suppress(OSError),
                server.accept()[0] as near,
                socket.create_connection(("127.0.0.1", int(address.split(":")[2]))) as far,
            ):
                count = 0
                while count < 700_000 and (ends := select.select([near, far], [], [], 0.3)[0]):
                    if not (data := ends[0].recv(1 << 16)):
                        break
                    (far if ends[0] is near else near).sendall(data)
                    count += len(data)
                passed.append(count)

    def passed_a_reply(times):
        subscriber._socket.poll(0)  # lets ZeroMQ repeat the request, and reads nothing
        return sum(count > 500_000 for count in passed) >= times

    with Station(address) as station, socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(0.1)
        station.send(40, size_bytes=50_000)
        station.settle()
        relaying = aside(relay, server)
        with Subscriber(server.getsockname()[1]) as subscriber:
            wait_until(lambda: passed_a_reply(times=2))
            events = take(subscriber, 40)
        over.set()
        relaying.result(PATIENCE_S)
    assert covered(events) == list(range(1, 41))
    assert max(passed) >= 700_000


def test_a_listener_gets_its_topics_and_nobody_elses_replies(address):
    with (
        Station(address) as station,
        plain_socket(address, b"") as everything,
        plain_socket(address, b"shot/yard", b"run_end") as yard,
        plain_socket(address, b"fetch") as nosy,
        Subscriber(address) as reader,
    ):
        station.wait_for_subscribers(3)
        for source in ("door", "yard", "yard"):
            station.send(source=source)
            take(reader, 1)
        station.close()
        assert [(topic, e["seq"], e["topic_seq"]) for topic, e in listen_to_end(everything)] == [
            ("shot/door", 1, 1),
            ("shot/yard", 2, 1),
            ("shot/yard", 3, 2),
            ("run_end/", 4, 1),
        ]
        assert [event["seq"] for _, event in listen_to_end(yard)] == [2, 3, 4]
        assert not nosy.poll(0)


def test_a_waiting_publisher_loses_nothing_to_slow_or_restarting_subscribers(address, aside):
    def publish():
        station.send(600, size_bytes=50_000)
        station.close()

    with Station(address, history_bytes=200_000, wait_for=2) as station, ExitStack() as stack:
        publishing = aside(publish)
        reader = stack.enter_context(Subscriber(address))
        assert reader.receive(0.7) is None  # one is not enough

        listener = stack.enter_context(plain_socket(address, b"", rcvhwm=1))
        events = []
        while event := reader.receive(0.5 if events else PATIENCE_S):
            events.append(event)
        assert len(events) < 600  # the listener, which has not read yet, holds the run up
        listening = aside(listen_to_end, listener)
        for stop_seq in (len(events) + 5, 600):
            events += take_upto(reader, stop_seq)
            reader.close()
            with pytest.raises(TimeoutError):
                publishing.result(0.3)
            reader = stack.enter_context(Subscriber(address, since=events[-1].position))
        events += take_upto(reader)
        reader.close()
        publishing.result(PATIENCE_S)
        heard = listening.result(PATIENCE_S)
    assert [event.seq for event in events] == list(range(1, 602))
    assert [event["seq"] for _, event in heard] == list(range(1, 602))


def test_a_filter_does_not_hold_up_a_waiting_publisher(address, aside):
    with (
        Station(address, history_bytes=1, wait_for=1) as station,
        Subscriber(address, kinds="track_end") as subscriber,
    ):
        publishing = aside(lambda: (station.send(200), station.close()))
        assert covered(take_upto(subscriber)) == [201]
        publishing.result(PATIENCE_S)


def test_a_subscriber_that_is_never_closed_still_lets_a_waiting_publisher_end(address, aside):
    with Station(address, wait_for=1) as station:
        publishing = aside(station.close)
        assert covered(list(Subscriber(address, timeout_s=PATIENCE_S))) == [1]
        publishing.result(PATIENCE_S)


def test_malformed_requests_are_counted_and_disturb_nobody(address):
    good = {"schema": 1, "reader": "r"}
    changes = [{"schema": 2}, {"after": -1}, {"after": 99}, {"kinds": ["x"]}, {"reader": 7}]
    bodies = [msgpack.packb(good | change) for change in changes]
    bodies += [
        b"",
        b"\xc1",
        b"\x81\xa1\xff\x00",
        b"\x81\xa1x" + b"\x91" * 9000,
        b"\xdd\xff\xff\xff\xff",
    ]
    junk = [b"", b"\x07hello", b"\x01nonsense", *(b"\x01fetch/" + body for body in bodies)]
    with (
        Station(address) as station,
        Subscriber(address) as subscriber,
        plain_socket(address, kind=zmq.XSUB) as careless,
        plain_socket(address, kind=zmq.XSUB) as wordy,
    ):
        wordy.send(b"\x01shot/" + bytes(20_000))
        for message in junk:
            careless.send(message)
            station.send()
            take(subscriber, 1)
        wait_until(lambda: station.counts.get("refused requests") == len(junk))
        station.wait_for_subscribers(1)
        assert not careless.poll(0)


def test_asyncio_gives_the_same_events_and_cancelling_loses_none(address):
    async def listen():
        events = []
        async with Subscriber(address) as subscriber:
            for _ in range(5):
                with pytest.raises(TimeoutError):  # so the loop runs while the subscriber waits
                    await asyncio.wait_for(anext(aiter(subscriber)), 0.02)
                station.send()
                events.append(await anext(aiter(subscriber)))
            closing = asyncio.create_task(asyncio.to_thread(station.close))
            events += [event async for event in subscriber]
            await closing
        return events

    with Station(address) as station:
        events = asyncio.run(asyncio.wait_for(listen(), PATIENCE_S))
    assert covered(events) == [1, 2, 3, 4, 5, 6]


def test_a_subscriber_can_give_up_on_a_publisher_that_never_comes(address):
    subscriber = Subscriber(address, timeout_s=0.1)
    with subscriber, pytest.raises(TimeoutError, match=f"no publisher at {address}"):
        list(subscriber)
    with pytest.raises(StreamrectError, match="closed"):
        subscriber.receive()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            msgpack.packb({"schema": 2, "run": "r", "after": 0, "upto": 0, "events": []}),
            "schema is 2",
        ),
        (b"\xc1", "cannot read a reply"),
    ],
)
def test_a_reply_that_cannot_be_read_is_an_error(address, body, reason):
    with zmq.Context() as context, context.socket(zmq.XPUB) as other:
        other.linger, other.rcvtimeo = 0, PATIENCE_S * 1000
        other.bind(address)
        with Subscriber(address) as subscriber:
            other.send_multipart([other.recv()[1:], body])
            wait_until(lambda: subscriber._socket.poll(0))
            with pytest.raises(StreamrectError, match=reason):
                subscriber.receive(PATIENCE_S)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"kinds": ["shots"]}, "no kind of event 'shots'"),
        ({"since": "yesterday"}, "got 'yesterday'"),
        ({"sources": ["x" * 20_000]}, "must fit in 16 kB"),
        ({"key": "mine.key_secret"}, "both its own key and the server's"),
    ],
)
def test_wrong_arguments_are_refused(address, arguments, reason):
    with pytest.raises(UsageError, match=reason):
        Subscriber(address, **arguments)
