"""Writing a file that others may be reading."""

import os
import secrets
from pathlib import Path


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    """Readers, and other writers of the same path, see the old file or the new, never a part.

    A `private` file is its owner's alone from the first byte.
    """
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        partial.touch(0o600 if private else 0o666, exist_ok=False)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the new name and lose its content
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
