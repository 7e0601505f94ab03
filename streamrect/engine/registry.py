"""Finding stages by entry point. A stage's module is imported only when a graph uses it."""

import inspect
import os
import sys
import zlib
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, get_args

from streamrect.engine.config import names_a_file
from streamrect.engine.wording import describe, suggest
from streamrect.errors import UsageError
from streamrect.stage import Options, Stage

StageClass = type[Stage[Any]]

_given: dict[str, StageClass] = {}


@cache
def installed() -> Mapping[str, EntryPoint]:
    """Every installed stage, by its name ROLE.USE."""
    return {entry.name: entry for entry in entry_points(group="streamrect.stages")}


def uses_of(role: str) -> list[str]:
    """A stage that is named without a dot is its role's only one."""
    return [name.removeprefix(f"{role}.") for name in installed() if role == name.partition(".")[0]]


def locate(stage: str, use: str) -> str:
    """Turn a stage's `use`, which is USE, ROLE.USE or a target already, into a target."""
    if ":" in use:
        return str(Path(use).expanduser().absolute()) if names_a_file(use) else use
    for name in (f"{stage}.{use}", use):
        if name in installed():
            return installed()[name].value
    known = uses_of(stage) or installed()
    raise UsageError(f"{stage}.use: no stage {use!r} is installed; {suggest(use, known)}")


def load_stage(target: str) -> StageClass:
    """Import a target: module:Class or file.py:Class."""
    try:
        place, _, name = target.rpartition(":")
        found = _given.get(target) or (
            getattr(_import_file(place), name) if names_a_file(target) else resolve_name(target)
        )
    except (Exception, SystemExit) as error:
        lost = isinstance(error, ModuleNotFoundError) and target.startswith(str(error.name))
        hint = "; install it, or put its folder on PYTHONPATH" if lost else ""
        raise UsageError(f"cannot load {target}: {describe(error)}{hint}") from error
    if not (isinstance(found, type) and issubclass(found, Stage)):
        raise UsageError(f"{target} is not a subclass of streamrect.Stage")
    if inspect.isabstract(found):
        raise UsageError(f"{target} must define {', '.join(sorted(found.__abstractmethods__))}")
    return found


def target_of(stage: StageClass) -> str:
    """For a class that was given in code. If `is_importable`, workers can find it by this too."""
    target = f"{stage.__module__}:{stage.__qualname__}"
    if stage.__module__ == "__main__" or "<locals>" in target:
        target += f"@{id(stage):x}"  # a notebook defines a class anew each time its cell is run
        _given[target] = stage
    return target


def name_of(target: str) -> str:
    """Another host runs only what is installed there, and knows it by this name."""
    for name in (name for name, entry in installed().items() if entry.value == target):
        return name
    raise UsageError(f"{target} is not an installed stage, so it cannot be remote")


def is_importable(target: str) -> bool:
    return target not in _given


@cache
def _import_file(path: str) -> ModuleType:
    name = f"streamrect_local_{zlib.crc32(os.fsencode(path)):x}"
    spec = spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    sys.modules[name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def options_class(stage: StageClass) -> type[Options]:
    """The argument of the stage's `Stage[...]` base."""
    for ancestor in stage.__mro__:
        for base in vars(ancestor).get("__orig_bases__", ()):
            for argument in get_args(base):
                if isinstance(argument, type) and issubclass(argument, Options):
                    return argument
    return Options
