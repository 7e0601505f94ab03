"""Starting the workers, following them to the end, and leaving nothing behind."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from threading import Event

import zmq
from msgspec import Struct

from streamrect.credentials import redact
from streamrect.engine import messages, sockets
from streamrect.engine.graph import Graph
from streamrect.engine.messages import Failed, Finished, Plan, Problem, Progress, State
from streamrect.engine.pool import create_pool
from streamrect.engine.timing import Timing
from streamrect.errors import StreamrectError
from streamrect.stage import SourceInfo

_POLL_MS = 100
_LONGEST_LINE_BYTES = 1 << 16
# Workers are the parallelism. Threads inside them would only contend for the same cores.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
GO, STOP = b"+", b"."


class Status(Struct):
    """How a run stands."""

    frames: int = 0
    """Frames that have entered the graph."""
    share: float | None = None
    """How much of the input has been read, if that can be known."""
    losses: dict[str, int] = {}
    """On a live run: how many frames were `dropped`, and how many came `corrupt`."""
    states: dict[str, str] = {}
    """What each live source last said of its connection."""
    problems: list[str] = []
    """A line for each source that could not be read to its end."""
    counts: dict[str, dict[str, int]] = {}
    """The `summary` of each stage that has finished."""
    timings: dict[str, Timing] = {}


def run_graph(
    graph: Graph,
    sources: Mapping[str, list[SourceInfo]],
    out_dir: Path,
    *,
    stop: Event | None = None,
    on_status: Callable[[Status], None] = lambda status: None,
    verbose: bool = False,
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

        pool_fds = []
        for _ in graph.workers():
            pool_fds.append(create_pool())
            cleanup.callback(os.close, pool_fds[-1])
        addresses = [each.address for found in sources.values() for each in found if each.address]
        hide = partial(redact, urls=addresses)
        workers = []
        for number, stages in enumerate(graph.workers().values()):
            workers.append(_WorkerProcess(number, stages, pool_fds, verbose, hide))
            cleanup.callback(workers[-1].kill)

        plan = messages.encode(
            Plan(graph, dict(sources), bytes(out_dir), bytes(socket_dir), pool_fds)
        )
        for worker in workers:
            worker.tell(b"%d\n%b" % (len(plan), plan))
        return _follow(workers, inbox, socket_dir, stop or Event(), on_status, hide)


class _WorkerProcess:
    def __init__(
        self,
        number: int,
        stages: list[str],
        pool_fds: list[int],
        verbose: bool,
        hide: Callable[[str], str],
    ) -> None:
        self.stages = stages
        self._verbose = verbose
        self._hide = hide
        self._last_words = ""
        self._unended = b""
        # The mask is inherited. Ctrl-C goes to the whole process group, and must reach only the
        # supervisor, which stops the sources and lets every stage flush.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "streamrect.engine.worker", str(number)],
                stdin=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=pool_fds,
                env=_ONE_THREAD | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        assert self._process.stdin
        assert self._process.stderr
        self._stdin = self._process.stdin
        self.stderr_fd = self._process.stderr.fileno()
        os.set_blocking(self.stderr_fd, False)

    def tell(self, data: bytes) -> None:
        with suppress(BrokenPipeError):  # `check` says why it died
            self._stdin.write(data)
            self._stdin.flush()

    def check(self) -> None:
        """Take what the worker has written to standard error, and fail if it has died."""
        status = self._process.poll()
        with suppress(BlockingIOError):
            while text := os.read(self.stderr_fd, 1 << 16):
                # By whole lines, or a password could come in two parts and escape the mask.
                ended, newline, rest = (self._unended + text).rpartition(b"\n")
                self._unended = rest[:_LONGEST_LINE_BYTES]
                self._hear(ended + newline)
        if status is None:
            return
        self._hear(self._unended)
        if status < 0:
            cause = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        else:
            lines = self._last_words.splitlines()
            cause = ": ".join([f"exited with status {status}", *lines[-1:]])
        raise StreamrectError(f"the worker that runs {', '.join(self.stages)} {cause}")

    def _hear(self, lines: bytes) -> None:
        text = self._hide(lines.decode(errors="replace"))
        self._last_words = text.strip() or self._last_words
        if self._verbose:
            sys.stderr.write(text)

    def kill(self) -> None:
        """Safe after a good run too: a stage has finished its output when `flush` returns."""
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


def _follow(
    workers: Sequence[_WorkerProcess],
    inbox: sockets.Socket,
    socket_dir: Path,
    stop: Event,
    on_status: Callable[[Status], None],
    hide: Callable[[str], str],
) -> Status:
    poller = zmq.Poller()
    for readable in (inbox, *(worker.stderr_fd for worker in workers)):
        poller.register(readable, zmq.POLLIN)
    status = Status()
    progress: dict[str, Progress] = {}
    connecting = starting = len(workers)
    stopping = False
    while len(status.counts) < sum(len(worker.stages) for worker in workers):
        ready = dict(poller.poll(_POLL_MS))
        for worker in workers:
            worker.check()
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
            case Progress() as latest:
                progress[latest.stage] = latest
                shares = [each.share for each in progress.values() if each.share is not None]
                status.frames = sum(each.frames for each in progress.values())
                status.share = min(shares) if len(shares) == len(progress) else None
                status.losses = sum((Counter(e.losses) for e in progress.values()), Counter())
                on_status(status)
            case State(source, text):
                status.states[source] = text
                on_status(status)
            case Problem(text):
                status.problems.append(hide(text))
                on_status(status)
            case Finished(stage, counts, timing):
                status.counts[stage], status.timings[stage] = counts, timing
            case Failed(text):
                raise StreamrectError(hide(text))
    return status
