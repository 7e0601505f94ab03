"""Worker processes. This imports little, so that they can start before the graph is known."""

import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
GO, STOP, ABANDON, WATCH, UNWATCH = b"+", b".", b"!", b"w", b"u"

_LONGEST_LINE_BYTES = 1 << 16
_DYING_S = 5.0


def with_one_thread() -> dict[str, str]:
    """The environment for a process that has yet to import NumPy.

    Workers are the parallelism. More threads would contend for the same cores, slow the import,
    and round differently from one machine to the next.
    """
    libraries = "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM"
    return {f"{library}_THREADS": "1" for library in libraries} | dict(os.environ)


def count_cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class WorkerProcess:
    def __init__(self, nursery: socket.socket) -> None:
        self._last_words = ""
        self._unended = b""
        self._told = b""
        (tie, self._tie), (self.stderr_fd, errors), (self._fate, fate) = (os.pipe() for _ in "abc")
        with suppress(ConnectionError):  # `cause_of_death` will tell
            socket.send_fds(nursery, [b"+"], [tie, errors, fate])
        for theirs in (tie, errors, fate):
            os.close(theirs)
        for ours in (self.stderr_fd, self._fate):
            os.set_blocking(ours, False)

    def tell(self, data: bytes) -> None:
        with suppress(BrokenPipeError), open(self._tie, "wb", closefd=False) as tie:
            tie.write(data)

    def cause_of_death(self, hear: Callable[[str], str]) -> str | None:
        """Also passes its standard error through `hear`, which gives what may be shown of it."""

        def take(lines: bytes) -> None:
            if lines:
                self._last_words = hear(lines.decode(errors="replace")).strip() or self._last_words

        status = self._status()
        with suppress(BlockingIOError):
            while text := os.read(self.stderr_fd, 1 << 16):
                # By whole lines, or a password could come in two parts and escape the mask.
                ended, newline, rest = (self._unended + text).rpartition(b"\n")
                self._unended = rest[:_LONGEST_LINE_BYTES]
                take(ended + newline)
        if status is None:
            return None
        take(self._unended)
        if status < 0:
            return f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return ": ".join([f"exited with status {status}", *self._last_words.splitlines()[-1:]])

    def kill(self) -> None:
        """Safe after a good run too: a stage has finished its output when `flush` returns."""
        self._status()
        if self._told.endswith(b" "):  # no exit status has come
            with suppress(ProcessLookupError):
                os.kill(int(self._told.split()[0]), signal.SIGKILL)
        os.close(self._tie)
        # Until it has gone, it could still write to a file or hold a port.
        while self._status() is None and select.select([self._fate], [], [], _DYING_S)[0]:
            pass
        os.close(self.stderr_fd)
        os.close(self._fate)

    def _status(self) -> int | None:
        """The nursery tells its process number, and at last its exit status."""
        try:
            while text := os.read(self._fate, 64):
                self._told += text
        except BlockingIOError:
            return None
        _, _, status = self._told.partition(b" ")
        return int(status) if status else -signal.SIGKILL  # the nursery itself was killed


class Crew:
    """Workers, and the memory that they share."""

    def __init__(self, modules: Sequence[str] = ()) -> None:
        """Make it early. The `modules` are imported meanwhile, and must start no threads."""
        self.memory_fd = nameless_file()
        self._modules = modules
        self._workers: list[WorkerProcess] = []
        self._start_nursery()

    def _start_nursery(self) -> None:
        self._used = False
        self._orders, theirs = socket.socketpair()
        # The mask is inherited. Ctrl-C goes to the whole process group, and must reach only the
        # supervisor, which stops the sources and lets every stage flush.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._nursery = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "streamrect.engine.nursery", *self._modules],
                stdin=theirs.fileno(),
                pass_fds=[self.memory_fd],
                env=with_one_thread() | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._used:  # it may still be importing
            self._nursery.kill()
        self.dismiss()
        self._orders.close()
        self._nursery.wait()
        os.close(self.memory_fd)

    def hire(self) -> WorkerProcess:
        if self._nursery.poll() is not None:  # it was killed
            self._orders.close()
            self._start_nursery()
        self._used = True
        self._workers.append(WorkerProcess(self._orders))
        return self._workers[-1]

    def dismiss(self) -> None:
        while self._workers:
            self._workers.pop().kill()


def nameless_file() -> int:
    """It vanishes with the last process that has it open, and no other user can reach it."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("streamrect")
    fd, path = tempfile.mkstemp()
    os.unlink(path)  # noqa: PTH108
    return fd
