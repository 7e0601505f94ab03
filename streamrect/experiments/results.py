"""What an experiment is given, and what it yields."""

from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from streamrect.errors import UsageError
from streamrect.evaluation.table import COUNT, DEGREES, MILLISECONDS, SHARE, TEXT, Table

__all__ = ["COUNT", "DEGREES", "MILLISECONDS", "SHARE", "TEXT", "Plot", "Result", "Setup", "Table"]


@dataclass(frozen=True)
class Setup:
    """One call's experiments all get the same, so it can key a `functools.cache`."""

    data: Path
    """The folder of data sets: heads/ict, london, yaleb and so on."""
    scratch: Path
    """An empty folder that lasts until the call ends."""
    seed: int = 0
    quick: bool = False
    """Use a small sample, to see that it works."""
    assignments: tuple[str, ...] = ()
    """The call's `--set` options, for experiments that run a graph."""

    def dataset(self, name: str) -> Path:
        if not (path := self.data / name).exists():
            raise UsageError(f"this experiment needs the data set {path}")
        return path


@dataclass(frozen=True)
class Plot:
    name: str
    """It is saved as NAME.png."""
    figure: Figure
    """Made by `Figure(layout="constrained")`, so that no window system is needed."""


Result = Table | Plot
