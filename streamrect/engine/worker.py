"""A worker process: it hosts some of the graph's stages, which call each other directly.

Its standard input is its tie to the supervisor. The plan comes first, then a byte tells the
sources to go or to stop, and the end of the input, however that comes about, ends the process.
"""

import dataclasses
import os
import shutil
import signal
import sys
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterable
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
from streamrect.engine.links import RECEIPT_BATCH, Links, Ticket
from streamrect.engine.messages import End, Failed, Finished, Message, Parcel, Plan
from streamrect.engine.pool import Pools
from streamrect.engine.supervisor import GO, STOP_SIGNALS
from streamrect.engine.wording import describe
from streamrect.frame import Frame
from streamrect.picture import Picture
from streamrect.stage import Context, Source

Report = Callable[[Message], None]

_TICK_S = 1.0


class Worker:
    def __init__(self, plan: Plan, own: int, stop: Event, report: Report) -> None:
        graph = plan.graph
        number = {name: index for index, name in enumerate(graph.workers())}
        worker_of = {node.name: number[node.worker] for node in graph.nodes}
        mine = [node for node in graph.nodes if worker_of[node.name] == own]
        edges = [(parent, node.name) for node in graph.nodes for parent in node.after]
        crossings = [{worker_of[parent], worker_of[child]} for parent, child in edges]
        peers = {worker for ends in crossings if own in ends for worker in ends} - {own}

        self._report = report
        self._links = _link(plan, own, peers)
        report(messages.Connected())
        self._hosts = {node.name: _host(node, plan, stop) for node in mine}
        self._entrances = deque(
            Entrance(name, host.shared, graph.settings, plan.live, stop, report, self._links.wake)
            for name, host in self._hosts.items()
            if isinstance(host.shared, Source)
        )
        # Who takes each stage's frames: stages here, and for a stage here, other workers.
        self._takers = {
            name: [host for host in self._hosts.values() if name in host.node.after]
            for name in worker_of
        }
        self._away = {
            name: sorted({worker_of[child] for parent, child in edges if parent == name} - {own})
            for name in self._hosts
        }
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
                self._deliver(parcel.stage, frame, ticket)
                ticket.settle()
            case End(stage):
                self._deliver_end(stage)

    def _pass_on(self, host: Host, frames: Iterable[Frame], ticket: Ticket) -> None:
        name = host.node.name
        for frame in host.timing.of(frames):
            try:
                for worker in self._away[name]:
                    self._links.send(worker, name, frame, ticket)
                self._deliver(name, frame, ticket)
            except StageError:
                raise
            except Exception as error:  # such as a value that no message can carry
                raise StageError(name, error, frame) from error

    def _deliver(self, stage: str, frame: Frame, ticket: Ticket) -> None:
        """Every branch gets a frame of its own, as it would in a worker of its own."""
        takers = self._takers[stage]
        if takers and frame.picture.y.flags.writeable:
            frame.picture = _read_only(frame.picture)
        for host in takers:
            own = frame if host is takers[-1] else messages.clone(frame)
            self._pass_on(host, host.take(own), ticket)

    def _finish(self, host: Host) -> None:
        name = host.node.name
        self._pass_on(host, host.finish(), Ticket())
        for worker in self._away[name]:
            self._links.send_end(worker, name)
        host.timing.worker_cpu_s = time.process_time()
        self._report(Finished(name, dict(host.counts), host.timing))
        self._deliver_end(name)

    def _deliver_end(self, stage: str) -> None:
        for host in self._takers[stage]:
            self._ended_parents[host.node.name] += 1
            if self._ended_parents[host.node.name] == len(host.node.after):
                self._finish(host)


def _link(plan: Plan, own: int, peers: set[int]) -> Links:
    context: zmq.Context[sockets.Socket] = zmq.Context.instance()
    folder = Path(os.fsdecode(plan.socket_dir))
    inbox = sockets.bind_inbox(context, folder, own)
    outboxes = {peer: sockets.connect(context, folder, peer) for peer in peers}
    # A stage keeps a frame's block after its credit is back, and so does a receipt not yet sent.
    held_frames = sum(node.lookahead_frames for node in plan.graph.nodes) + RECEIPT_BATCH
    pools = Pools(plan.pool_fds, own, plan.graph.settings.queue_bytes, held_frames)
    return Links(own, inbox, outboxes, pools, plan.live)


def _host(node: Node, plan: Plan, stop: Event) -> Host:
    sources = [source for origin in node.origins for source in plan.sources[origin]]
    context = Context(
        out_dir=Path(os.fsdecode(plan.out_dir)),
        sources=tuple(replace(each, address="") if node.after else each for each in sources),
        retention=plan.graph.settings.retention,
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


def main(own: int) -> None:
    _ignore_stop_signals()
    # Python aborts at exit if a thread is still reading `sys.stdin` itself.
    tie = os.fdopen(sys.stdin.fileno(), "rb", closefd=False)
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
        worker = Worker(plan, own, stop, report)
        report(messages.Started())
        if plan.live:  # or frames would go stale in front of a worker that is still starting
            go.wait()
        worker.serve()
    except Exception as error:
        traceback.print_exc()
        report(Failed(describe(error)))
        watcher.join()


if __name__ == "__main__":
    main(int(sys.argv[1]))
