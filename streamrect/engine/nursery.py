"""A fresh interpreter that imports the libraries once, and forks a worker whenever it is asked.

That halves a run's start-up, and lets workers share the memory of their code. Forking is safe here
because this process has no threads and has run nobody's stage. Its arguments are modules to import.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

_GRACE_S = 1.0


def _become_worker(tie: int, errors: int) -> NoReturn:
    os.dup2(tie, 0)
    os.dup2(errors, 2)
    try:
        import_module("streamrect.engine.child").main()
    except SystemExit as end:
        print(end, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def _reap(fates: dict[int, int]) -> None:
    """Write the exit status of each worker that has ended to its pipe."""
    while fates and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        fate = fates.pop(ended[0])
        with suppress(BrokenPipeError):
            os.write(fate, b"%d" % os.waitstatus_to_exitcode(ended[1]))
        os.close(fate)


def main() -> NoReturn:
    gc.disable()
    if sys.platform == "linux":  # macOS's own frameworks do not survive a fork
        for module in ("streamrect.engine.child", *sys.argv[1:]):
            with suppress(Exception):  # the supervisor says so, if the graph needs it
                import_module(module)
    gc.freeze()
    gc.enable()
    orders = socket.socket(fileno=0)
    fates: dict[int, int] = {}  # by process: the pipe that its exit status goes to
    with suppress(ConnectionError):
        while True:
            _reap(fates)
            if not select.select([orders], [], [], 0.02)[0]:
                continue
            order, pipes, _, _ = socket.recv_fds(orders, 1, 3)
            if not order:
                break
            tie, errors, fate = pipes
            if not (pid := os.fork()):
                for other in (fate, *fates.values()):
                    os.close(other)
                _become_worker(tie, errors)
            os.close(tie)
            os.close(errors)
            fates[pid] = fate
            os.write(fate, b"%d " % pid)
    # The supervisor has gone. Workers notice that by themselves, unless they are stuck.
    deadline_s = time.monotonic() + _GRACE_S
    while fates:
        for pid in fates if time.monotonic() > deadline_s else ():
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)
        _reap(fates)
    os._exit(0)


if __name__ == "__main__":
    main()
