"""Finding experiments by name, and running them."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import filter as matching
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from streamrect.engine.wording import suggest
from streamrect.errors import UsageError
from streamrect.evaluation.pipeline import Pipeline
from streamrect.evaluation.table import Table
from streamrect.experiments import EXPERIMENTS

if TYPE_CHECKING:
    from streamrect.experiments.results import Setup

_LIBRARIES = ("matplotlib", "numba", "scipy", "sklearn")
_DOTS_PER_INCH = 100
_QUICK = "This is a small sample, which gives no figure to quote."


def select(patterns: Iterable[str]) -> list[str]:
    """The experiments that these names stand for, which may hold `*`. All can be run."""
    names: dict[str, None] = {}
    for pattern in patterns:
        if not (found := matching(EXPERIMENTS, pattern)):
            raise UsageError(f"no experiment {pattern!r}; {suggest(pattern, EXPERIMENTS)}")
        names |= dict.fromkeys(found)
    if not all(map(find_spec, _LIBRARIES)):
        raise UsageError(
            "experiments need the `experiments` extra: pip install '.[experiments]' in the checkout"
        )
    return list(names)


def check_assignments(names: Sequence[str], assignments: Sequence[str]) -> None:
    """Refuse now a `--set` that is wrong, or that would silently do nothing."""
    if assignments and not any(EXPERIMENTS[name].graphs for name in names):
        raise UsageError(f"--set has no effect: no graph is run by {', '.join(names)}")
    keys = {assignment.partition("=")[0].strip() for assignment in assignments}
    for name in names:
        for method in EXPERIMENTS[name].graphs:
            stage = method.partition(".")[0]
            for option in ("use", "model") if EXPERIMENTS[name].trains else ("use",):
                if f"{stage}.{option}" in keys:
                    raise UsageError(
                        f"{name} chooses {stage}.{option} itself; leave out that --set"
                    )
            Pipeline([*assignments, method]).provides()


def conduct(name: str, setup: "Setup") -> Iterator[Table | tuple[str, bytes]]:
    """Each table as it is ready, and each plot as a file's name and content."""
    for result in resolve_name(f"{__package__}.{EXPERIMENTS[name].function}")(setup):
        if isinstance(result, Table):
            yield replace(result, note=f"{result.note} {_QUICK}".strip()) if setup.quick else result
        else:
            result.figure.savefig(png := io.BytesIO(), format="png", dpi=_DOTS_PER_INCH)
            yield f"{result.name}.png", png.getvalue()
