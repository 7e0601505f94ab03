"""Models on disk: named arrays with a kind and a version. Loading one never runs code."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from streamrect.arrays import Floats
from streamrect.errors import UsageError
from streamrect.files import write_atomically

SHIPPED = Path(__file__).parent / "data"
_MOST_BYTES = 4 << 30


def save_arrays(
    path: Path, kind: str, version: int, arrays: Mapping[str, Any], *, private: bool = False
) -> None:
    content = io.BytesIO()
    np.savez_compressed(content, kind=kind, version=version, **arrays)
    write_atomically(path, content.getvalue(), private=private)


def load_arrays(path: Path, kind: str, version: int) -> dict[str, Floats]:
    """Half-precision arrays come back as single precision, which NumPy computes with."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            assert stored.zip
            if sum(member.file_size for member in stored.zip.infolist()) > _MOST_BYTES:
                raise UsageError(f"{path}: it unpacks to more than the limit of 4 GB")
            arrays = {name: stored[name].view() for name in stored}
        found_kind, found_version = str(arrays.pop("kind")), int(arrays.pop("version"))
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UsageError:
        raise
    except Exception as error:  # Between them, zipfile and NumPy raise a dozen kinds on damage.
        raise UsageError(f"{path}: not a streamrect {kind} file, or damaged") from error
    if (found_kind, found_version) != (kind, version):
        raise UsageError(
            f"{path}: holds {found_kind} version {found_version}; expected {kind} version {version}"
        )
    return {k: a.astype(np.float32) if a.dtype == np.float16 else a for k, a in arrays.items()}
