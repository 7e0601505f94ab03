"""What each camera has come to, in shared memory, so that it outlives a worker that is killed."""

import ctypes
import mmap
from collections.abc import Sequence


class Account(ctypes.Structure):
    """One camera's, since its workers were started."""

    received: int
    admitted: int
    done: int
    track: int
    time_s: float
    unix_s: float
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("received", "admitted", "done", "track")),
        *((name, ctypes.c_double) for name in ("time_s", "unix_s")),
    )


def open_accounts(cameras: Sequence[str], memory_fd: int = -1) -> dict[str, Account]:
    """They lie at the start of that file. Without one, they are this process's own."""
    size = ctypes.sizeof(Account)
    memory = mmap.mmap(memory_fd, size * len(cameras)) if cameras else bytearray()
    return {name: Account.from_buffer(memory, row * size) for row, name in enumerate(cameras)}
