"""The life of a worker's process.

Its standard input is its tie to the supervisor. The plan comes first, then a byte for each order,
and the end of the input, however that comes about, ends the process.
"""

import logging
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path
from threading import Lock, Thread
from typing import BinaryIO

import cv2
import zmq

from streamrect.engine import messages, sockets
from streamrect.engine.links import RECEIPT_BATCH, Links
from streamrect.engine.messages import Abandoned, Failed, Message, Plan
from streamrect.engine.pool import Pools
from streamrect.engine.process import STOP_SIGNALS
from streamrect.engine.routes import Routes
from streamrect.engine.tie import Notes, Tie
from streamrect.engine.wording import describe
from streamrect.engine.worker import Worker


def main() -> None:
    _ignore_stop_signals()
    orders = os.fdopen(0, "rb", closefd=False)
    if not (size := orders.readline()):
        return
    plan = messages.decode(orders.read(int(size)))
    assert isinstance(plan, Plan)
    folder, lock = Path(os.fsdecode(plan.socket_dir)), Lock()

    def report(message: Message) -> None:
        with lock:
            supervisor.send(messages.encode(message))

    tie = Tie(report)
    listener = Thread(target=_listen, args=(orders, folder, tie), daemon=True)
    listener.start()
    supervisor = sockets.connect(zmq.Context.instance(), folder, sockets.SUPERVISOR)
    logging.root.addHandler(Notes(tie))
    cv2.setNumThreads(1)
    if any(node.table.get("stdout") for node in plan.graph.nodes):  # It is the records' alone.
        sys.stdout = sys.stderr
    _serve(plan, folder, tie)
    report(Abandoned(plan.own))
    listener.join()


def _serve(plan: Plan, folder: Path, tie: Tie) -> None:
    """Work, and go on answering receipts. It returns only if the run breaks."""
    worker = None
    try:
        routes = Routes(plan.graph, plan.own)
        links = _link(plan, routes, folder)
        tie.report(messages.Connected())
        worker = Worker(plan, routes, links, tie)
        tie.report(messages.Started())
        # Or a camera's frames would go stale in front of a worker that is still starting.
        while plan.cameras and not (tie.go.wait(0.01) or tie.abandon.is_set()):
            tie.beat()
        worker.open()
        while not tie.abandon.is_set():
            worker.step()
        worker.drain()
    except Exception as error:
        traceback.print_exc()
        tie.report(Failed(describe(error)))
    if worker:
        worker.abandon()


def _link(plan: Plan, routes: Routes, folder: Path) -> Links:
    context: zmq.Context[sockets.Socket] = zmq.Context.instance()
    inbox = sockets.bind_inbox(context, folder, plan.own)
    outboxes = {peer: sockets.connect(context, folder, peer) for peer in routes.peers}
    # A stage keeps a frame's block after its credit is back, and so does a receipt not yet sent.
    held_frames = sum(node.lookahead_frames for node in plan.graph.nodes) + RECEIPT_BATCH
    pools = Pools(plan.memory_fd, plan.own, plan.graph.settings.queue_bytes, held_frames)
    return Links(plan.own, inbox, outboxes, pools, bool(plan.cameras), routes.parents)


def _listen(orders: BinaryIO, socket_dir: Path, tie: Tie) -> None:
    while order := orders.read(1):
        tie.obey(order)
    shutil.rmtree(socket_dir, ignore_errors=True)  # the supervisor may have been killed
    os._exit(0)


def _ignore_stop_signals() -> None:
    """They were blocked until now. Unlike a block, a handler is not passed on to children."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, frame: None)
        signal.siginterrupt(number, False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
