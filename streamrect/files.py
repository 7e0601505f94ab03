"""Writing a file that others may be reading."""

import secrets
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Readers, and other writers of the same path, see the old file or the new, never a part."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
