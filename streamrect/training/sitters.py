"""The heads that a trainer renders: the user's own scans, and invented ones."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from streamrect.training.ict import IctHead, load_ict
from streamrect.training.scan_files import list_scans, load_scan
from streamrect.training.scans import Scan, invent_scans


class Sitters:
    """They can be counted before any is loaded."""

    def __init__(self, scans: Path | None, ict: Path | None, invented: int, seed: int) -> None:
        self.files = list_scans(scans) if scans else []
        self._ict_path, self._invented, self._seed = ict, invented if ict else 0, seed

    def __len__(self) -> int:
        return len(self.files) + self._invented

    @cached_property
    def ict(self) -> IctHead | None:
        return load_ict(self._ict_path) if self._ict_path else None

    def scans(self) -> Iterator[Scan]:
        """One at a time. The user's come first, so that a bad file is told early."""
        invented = invent_scans(self.ict, self._invented, self._seed) if self.ict else ()
        return chain(map(load_scan, self.files), invented)
