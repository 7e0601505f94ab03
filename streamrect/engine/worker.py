"""A worker process: it hosts some of the graph's stages, which call each other directly.

Its standard input is its tie to the supervisor. The plan comes first, then a byte tells the
sources to go or to stop, and the end of the input, however that comes about, ends the process.
"""

import dataclasses
import math
import os
import shutil
import signal
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from threading import Event, Thread
from typing import BinaryIO

import cv2
import zmq
from msgspec.structs import replace

from streamrect.engine import messages, sockets
from streamrect.engine.entrance import Entrance
from streamrect.engine.graph import Node
from streamrect.engine.host import Host, StageError
from streamrect.engine.joiner import Joiner
from streamrect.engine.lanes import Part
from streamrect.engine.links import RECEIPT_BATCH, Links, Ticket
from streamrect.engine.messages import End, Failed, Finished, Message, Parcel, Plan, Surplus
from streamrect.engine.pool import Pools
from streamrect.engine.process import GO, STOP_SIGNALS
from streamrect.engine.routes import Routes
from streamrect.engine.wording import describe
from streamrect.frame import Frame
from streamrect.picture import Picture
from streamrect.stage import Context, Source

Report = Callable[[Message], None]

_TICK_S = 1.0


class Worker:
    def __init__(self, plan: Plan, stop: Event, report: Report) -> None:
        graph = plan.graph
        self._own = plan.own
        self._routes = routes = Routes(graph, plan.own)
        self._report = report
        self._links = _link(plan, routes.peers)
        report(messages.Connected())
        parts = {node.name: _parts(node, plan, routes.lane(node)) for node in routes.nodes}
        self._hosts = {n.name: _host(n, parts[n.name], plan, stop) for n in routes.nodes}
        self._entrances = deque(
            Entrance(name, stage, parts[name], graph.settings, plan.live, stop, report, wake)
            for name, host in self._hosts.items()
            for stage, wake in [(host.shared, self._links.wake)]
            if isinstance(stage, Source)
        )
        self._takers = {
            node.name: [host for host in self._hosts.values() if node.name in host.node.after]
            for node in graph.nodes
        }
        self._origins = {chain[-1].name: chain[0].name for chain in map(graph.chain, plan.parts)}
        self._joiners = {
            name: Joiner(plan.parts[origin], graph.settings.queue_bytes)
            for name, origin in self._origins.items()
            if name != origin and self._takers[name]
        }
        """By the last stage of each chain that works in parts."""
        self._ended_parents: Counter[str] = Counter()
        self._tick_due_s = 0.0

    def serve(self) -> None:
        """Work, and go on answering receipts until the supervisor ends the process."""
        for each in self._entrances:
            each.open()
        while True:
            self._attend()
            self._entrances.rotate()
            entrance = next((each for each in self._entrances if each.is_ready()), None)
            if entrance and not self._links.has_mail():
                self._admit(entrance)
            else:
                self._receive()

    def _attend(self) -> None:
        for entrance in self._entrances:
            entrance.attend()
        if time.monotonic() >= self._tick_due_s:
            self._tick_due_s = time.monotonic() + _TICK_S
            for host in self._hosts.values():
                host.tick()

    def _admit(self, entrance: Entrance) -> None:
        host = self._hosts[entrance.name]
        began_s = time.monotonic()
        admitted = entrance.admit()
        host.timing.busy_s += time.monotonic() - began_s
        if admitted:
            frame, ticket = admitted
            self._pass_on(host, host.take(frame), ticket)
            ticket.settle()
        if entrance.done:
            entrance.attend()
            self._entrances.remove(entrance)
            self._finish(host)

    def _receive(self) -> None:
        match self._links.receive():
            case Parcel() as parcel:
                for host in self._takers[parcel.stage]:
                    host.timing.queued_s += time.monotonic() - parcel.sent_s
                frame, ticket = self._links.unpack(parcel)
                size_bytes = math.inf if parcel.pixels else self._links.received_bytes
                self._join(parcel.stage, frame, ticket, size_bytes)
                ticket.settle()
            case End() as end:
                self._deliver_end(end)

    def _pass_on(self, host: Host, frames: Iterable[Frame], ticket: Ticket) -> None:
        name = host.node.name
        for frame in host.timing.of(frames):
            try:
                for worker, unread in self._routes.away[name].items():
                    self._links.send(worker, unread, name, frame, ticket)
                self._join(name, frame, ticket, math.inf)
            except StageError:
                raise
            except Exception as error:  # such as a value that no message can carry
                raise StageError(name, error, frame) from error

    def _join(self, stage: str, frame: Frame, ticket: Ticket, size_bytes: float) -> None:
        joiner = self._joiners.get(stage)
        if joiner is None or joiner.is_live(frame):
            self._deliver(stage, frame, ticket)
            return
        joiner.add(frame, ticket, size_bytes)
        for joined, its_ticket in joiner.ready():
            self._deliver(stage, joined, its_ticket)

    def _deliver(self, stage: str, frame: Frame, ticket: Ticket) -> None:
        """Every branch gets a frame of its own, as it would in a worker of its own."""
        takers = self._takers[stage]
        if takers and frame.picture.y.flags.writeable:
            frame.picture = _read_only(frame.picture)
        for host in takers:
            own = frame if host is takers[-1] else messages.clone(frame)
            self._pass_on(host, host.take(own), ticket)

    def _finish(self, host: Host) -> None:
        end = End(host.node.name, self._routes.lane(host.node))
        self._pass_on(host, host.finish(), Ticket())
        for worker in self._routes.away[end.stage]:
            self._links.send_end(worker, end)
        host.timing.worker_cpu_s = time.process_time()
        self._deliver_end(end)
        self._report(Finished(self._own, end.stage, dict(host.counts), host.timing))

    def _deliver_end(self, end: End) -> None:
        if joiner := self._joiners.get(end.stage):
            joiner.end(end.lane)
            for frame, ticket in joiner.ready():
                self._deliver(end.stage, frame, ticket)
            self._report(Surplus(self._origins[end.stage], dict(joiner.surplus)))
        for host in self._takers[end.stage]:
            self._ended_parents[host.node.name] += 1
            if self._ended_parents[host.node.name] == self._routes.ends_awaited(host.node):
                self._finish(host)


def _link(plan: Plan, peers: set[int]) -> Links:
    context: zmq.Context[sockets.Socket] = zmq.Context.instance()
    folder = Path(os.fsdecode(plan.socket_dir))
    inbox = sockets.bind_inbox(context, folder, plan.own)
    outboxes = {peer: sockets.connect(context, folder, peer) for peer in peers}
    # A stage keeps a frame's block after its credit is back, and so does a receipt not yet sent.
    held_frames = sum(node.lookahead_frames for node in plan.graph.nodes) + RECEIPT_BATCH
    pools = Pools(plan.memory_fd, plan.own, plan.graph.settings.queue_bytes, held_frames)
    return Links(plan.own, inbox, outboxes, pools, plan.live)


def _parts(node: Node, plan: Plan, lane: int) -> list[Part]:
    """Those that reach a stage in this worker."""
    parts = (part for origin in node.origins for part in plan.parts[origin])
    return [part for part in parts if node.lanes == 1 or part.lane == lane]


def _host(node: Node, parts: Sequence[Part], plan: Plan, stop: Event) -> Host:
    sources = [part.source for part in parts]
    if node.after:
        whole = (replace(each, address="", span_s=(0.0, math.inf)) for each in sources)
        sources = list(dict.fromkeys(whole))
    context = Context(
        out_dir=Path(os.fsdecode(plan.out_dir)),
        sources=tuple(sources),
        retention=plan.graph.settings.retention,
        cores=max(plan.cores // node.lanes, 1),
        stopping=stop.is_set,
    )
    return Host(node, context)


def _read_only(picture: Picture) -> Picture:
    y, u, v = picture.y.view(), picture.u.view(), picture.v.view()
    y.flags.writeable = u.flags.writeable = v.flags.writeable = False
    return dataclasses.replace(picture, y=y, u=u, v=v)


def _watch_supervisor(tie: BinaryIO, socket_dir: bytes, go: Event, stop: Event) -> None:
    while order := tie.read(1):
        (go if order == GO else stop).set()
    shutil.rmtree(socket_dir, ignore_errors=True)  # the supervisor may have been killed
    os._exit(0)


def _ignore_stop_signals() -> None:
    """They were blocked until now. Unlike a block, a handler is not passed on to children."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, frame: None)
        signal.siginterrupt(number, False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def main() -> None:
    _ignore_stop_signals()
    tie = os.fdopen(0, "rb", closefd=False)
    size = tie.readline()
    if not size:
        return
    plan = messages.decode(tie.read(int(size)))
    assert isinstance(plan, Plan)
    go, stop = Event(), Event()
    watcher = Thread(target=_watch_supervisor, args=(tie, plan.socket_dir, go, stop), daemon=True)
    watcher.start()
    cv2.setNumThreads(1)
    folder = Path(os.fsdecode(plan.socket_dir))
    supervisor = sockets.connect(zmq.Context.instance(), folder, sockets.SUPERVISOR)

    def report(message: Message) -> None:
        supervisor.send(messages.encode(message))

    try:
        worker = Worker(plan, stop, report)
        report(messages.Started())
        if plan.live:  # or frames would go stale in front of a worker that is still starting
            go.wait()
        worker.serve()
    except Exception as error:
        traceback.print_exc()
        report(Failed(describe(error)))
        watcher.join()
