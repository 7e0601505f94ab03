"""Writing files that others may be reading, on a disk that may fill up."""

import mmap
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path


def write_atomically(
    path: Path, content: bytes | Iterator[bytes], *, private: bool = False
) -> None:
    """Readers, and other writers of the same path, see the old file or the new, never a part.

    A `private` file is its owner's alone from the first byte.
    """
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        partial.touch(0o600 if private else 0o666, exist_ok=False)
        with partial.open("wb") as file:
            file.writelines(content if isinstance(content, Iterator) else [content])
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the new name and lose its content
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: Path, content: bytes) -> int:
    """Leave no part of the file if there is no room for all of it."""
    try:
        return path.write_bytes(content)
    except OSError as error:
        with suppress(OSError):
            path.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None


def append_whole(file: FileIO, content: bytes) -> int:
    """In one write if at all possible, and leaving no part of it if there is no room."""
    written = 0
    try:
        while written < len(content):
            written += file.write(content[written:])
    except OSError as error:
        file.truncate(file.seek(-written, os.SEEK_CUR))
        raise OSError(error.errno, error.strerror, file.name) from None
    return written


def cut_to_whole_lines(path: Path) -> int:
    """Give the size that is left."""
    with path.open("r+b") as file:
        if not path.stat().st_size:
            return 0
        with mmap.mmap(file.fileno(), 0) as content:
            size = content.rfind(b"\n") + 1
        return file.truncate(size)
