"""Starting the workers, following them to the end, and leaving nothing behind."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Event

import zmq

from streamrect.credentials import redact
from streamrect.engine import messages, sockets
from streamrect.engine.graph import Graph
from streamrect.engine.lanes import spread
from streamrect.engine.messages import Failed, Plan
from streamrect.engine.pool import SPAN_BYTES
from streamrect.engine.process import GO, STOP, Crew, WorkerProcess, count_cores
from streamrect.engine.status import Status
from streamrect.errors import StreamrectError
from streamrect.stage import SourceInfo

_POLL_MS = 100


def run_graph(
    graph: Graph,
    sources: Mapping[str, list[SourceInfo]],
    out_dir: Path,
    *,
    stop: Event | None = None,
    on_status: Callable[[Status], None] = lambda status: None,
    verbose: bool = False,
    crew: Crew | None = None,
) -> Status:
    """Run until every source has ended, or `stop` is set and the stages have flushed.

    With `verbose`, workers write to standard error: tracebacks, and their libraries' logs.
    """
    with ExitStack() as cleanup:
        socket_dir = Path(tempfile.mkdtemp(prefix="streamrect-"))
        cleanup.callback(shutil.rmtree, socket_dir, ignore_errors=True)
        context = zmq.Context()
        cleanup.callback(context.destroy, linger=0)
        try:
            inbox = sockets.bind_inbox(context, socket_dir, sockets.SUPERVISOR)
        except zmq.ZMQError as error:
            where = f"{socket_dir.parent}: {zmq.strerror(error.errno or 0)}"
            raise StreamrectError(f"cannot make a socket in {where}; set TMPDIR") from None

        cores = count_cores()
        graph, parts = spread(graph, sources, cores)
        crew = crew or cleanup.enter_context(Crew())
        workers = [crew.hire() for _ in graph.workers()]
        os.ftruncate(crew.memory_fd, len(workers) * SPAN_BYTES)
        for own, worker in enumerate(workers):
            places = bytes(out_dir), bytes(socket_dir), crew.memory_fd
            plan = messages.encode(Plan(own, graph, parts, *places, cores))
            worker.tell(b"%d\n%b" % (len(plan), plan))
        addresses = [each.address for found in sources.values() for each in found if each.address]
        status = Status(graph, partial(redact, urls=addresses))
        _follow(workers, inbox, socket_dir, stop or Event(), status, on_status, verbose)
        return status


def _follow(
    workers: Sequence[WorkerProcess],
    inbox: sockets.Socket,
    socket_dir: Path,
    stop: Event,
    status: Status,
    on_status: Callable[[Status], None],
    verbose: bool,
) -> None:
    def hear(text: str) -> str:
        text = status.hide(text)
        if verbose:
            sys.stderr.write(text)
        return text

    poller = zmq.Poller()
    for readable in (inbox, *(worker.stderr_fd for worker in workers)):
        poller.register(readable, zmq.POLLIN)
    connecting = starting = len(workers)
    stopping = False
    while not status.done:
        ready = dict(poller.poll(_POLL_MS))
        for worker, stages in zip(workers, status.workers.values(), strict=True):
            if cause := worker.cause_of_death(hear):
                raise StreamrectError(f"the worker that runs {', '.join(stages)} {cause}")
        if stop.is_set() and not stopping:
            stopping = True
            for worker in workers:
                worker.tell(STOP)
        match messages.decode(inbox.recv()) if inbox in ready else None:
            case messages.Connected():
                connecting -= 1
                if not connecting:  # from here on, not even SIGKILL can leave a file behind
                    shutil.rmtree(socket_dir)
            case messages.Started():
                starting -= 1
                for worker in () if starting else workers:
                    worker.tell(GO)
            case Failed(text):
                raise StreamrectError(status.hide(text))
            case news if news:
                status.note(news)
                on_status(status)
