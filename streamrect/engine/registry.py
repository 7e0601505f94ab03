"""Finding stages by entry point. A stage's module is imported only when a graph uses it."""

import inspect
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, get_args

from streamrect.engine.wording import describe, suggest
from streamrect.errors import UsageError
from streamrect.stage import Options, Stage

StageClass = type[Stage[Any]]


@cache
def installed() -> Mapping[str, EntryPoint]:
    """Every installed stage, by its name ROLE.USE."""
    return {entry.name: entry for entry in entry_points(group="streamrect.stages")}


def uses_of(role: str) -> list[str]:
    return [name.removeprefix(f"{role}.") for name in installed() if name.startswith(f"{role}.")]


def locate(stage: str, use: str) -> str:
    """Turn a stage's `use`, which is USE, ROLE.USE or module:Class, into module:Class."""
    if ":" in use:
        return use
    for name in (f"{stage}.{use}", use):
        if name in installed():
            return installed()[name].value
    known = uses_of(stage) or installed()
    raise UsageError(f"{stage}.use: no stage {use!r} is installed; {suggest(use, known)}")


def load_stage(target: str) -> StageClass:
    """Import module:Class."""
    try:
        found = resolve_name(target)
    except Exception as error:
        lost = isinstance(error, ModuleNotFoundError) and target.startswith(str(error.name))
        hint = "; install it, or put its folder on PYTHONPATH" if lost else ""
        raise UsageError(f"cannot load {target}: {describe(error)}{hint}") from error
    if not (isinstance(found, type) and issubclass(found, Stage)):
        raise UsageError(f"{target} is not a subclass of streamrect.Stage")
    if inspect.isabstract(found):
        raise UsageError(f"{target} must define {', '.join(sorted(found.__abstractmethods__))}")
    return found


def options_class(stage: StageClass) -> type[Options]:
    """The argument of the stage's `Stage[...]` base."""
    for ancestor in stage.__mro__:
        for base in vars(ancestor).get("__orig_bases__", ()):
            for argument in get_args(base):
                if isinstance(argument, type) and issubclass(argument, Options):
                    return argument
    return Options
