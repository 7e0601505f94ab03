"""File names for sources, whose own names may hold anything."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

from streamrect.stage import SourceInfo

_MAX_CHARACTERS = 48
"""At four bytes each, this leaves room for a suffix within the 255 bytes of a file name."""
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def file_stems(sources: Iterable[SourceInfo]) -> dict[str, str]:
    """A different stem for each source's name, even on a disk that ignores case.

    Stems hold letters, digits, `_` and `-`. Sources that would share one get `~2`, `~3`… in order.
    """
    stems = {}
    uses: Counter[str] = Counter()
    for source in sources:
        name = source.name if source.kind == "live" else _last_part(source.name)
        stem = re.sub(r"[^\w-]+", "_", name).strip("_-")[:_MAX_CHARACTERS] or "source"
        if _WINDOWS_DEVICE.fullmatch(stem):
            stem += "_"
        uses[stem.casefold()] += 1
        count = uses[stem.casefold()]
        stems[source.name] = source.stem or (stem if count == 1 else f"{stem}~{count}")
    return stems


def _last_part(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).stem
