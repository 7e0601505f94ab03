"""The engine's own keys in a stage's table: what it is, what it follows, and where it runs."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from streamrect.engine import registry
from streamrect.engine.config import Settings, Table, checked
from streamrect.engine.wording import suggest
from streamrect.errors import UsageError
from streamrect.stage import Source

Encoding = Literal["raw", "png", "jpeg"]

MOST_STAGES = 256
OUTLET = "outlet"
"""Where the Python API takes its frames. They have pixels, so it counts as a video sink."""
_FIRST_SINK = "records"


class Remote(Struct, frozen=True, kw_only=True):
    address: str
    key: str
    server_key: str
    pixels: Encoding = "raw"
    timeout_s: Annotated[float, Meta(gt=0)] = 120.0


class Wiring(Struct, frozen=True, kw_only=True):
    use: str | None = None
    """An installed stage, as USE under its role's name or as ROLE.USE; or a class, as
    module:Class or file.py:Class. In a config, the file's path is from the config's folder."""
    after: str | tuple[str, ...] = ()
    """The stage whose frames it takes. A list merges branches from different source stages."""
    before: str | tuple[str, ...] = ()
    """Puts it in front of these stages: it takes their frames, and they take its."""
    worker: str | int | None = None
    """Any name. Stages with the same name share a process. By default, that of `after`."""
    remote: Remote | None = None
    """Runs it on another host: see [split graphs](cluster.md#a-stage-on-another-host)."""
    inputs: tuple[str, ...] = ()
    """For a source stage: its URLs, files and folders, in place of the command line's."""

    @property
    def parents(self) -> tuple[str, ...]:
        return _names(self.after)

    def target(self, name: str) -> str:
        return registry.locate(name, self.use or registry.uses_of(name)[0])


def wire(tables: Mapping[str, Table], removed: set[str]) -> dict[str, Wiring]:
    """Each stage's keys, with `after` worked out wherever the config leaves it open."""
    if len(tables) > MOST_STAGES:
        raise UsageError(f"the graph has {len(tables):,} stages, and the limit is {MOST_STAGES}")
    wirings = {name: _wiring(name, tables) for name in tables}
    sinks_after = wirings[_FIRST_SINK].parents if _FIRST_SINK in wirings else ()
    inserts: dict[str, tuple[str, ...] | None] = {}
    for name, wiring in wirings.items():
        if wiring.before:
            inserts[name] = _names(wiring.before)
        elif sinks_after and not wiring.after and name not in removed:
            stage = registry.load_stage(wiring.target(name))
            if issubclass(stage, Source):
                continue
            inserts[name] = stage.before and tuple(
                n for n, other in wirings.items() if _roles(n, other) & {*stage.before}
            )
            if not inserts[name] and stage.before is not None:
                wirings[name] = replace(wiring, after=sinks_after)
                del inserts[name]
    for name, followers in inserts.items():
        feed = wirings[_FIRST_SINK].parents if followers is None else wirings[followers[0]].parents
        for other in followers or [n for n, each in wirings.items() if each.parents == feed]:
            if not wirings[other].parents:
                raise UsageError(f"{name} cannot go before {other}, which follows no stage")
            if wirings[other].parents != feed:
                raise UsageError(f"{name} cannot go before stages that follow different ones")
            wirings[other] = replace(wirings[other], after=name)
        wirings[name] = replace(wirings[name], after=wirings[name].after or feed)
    return wirings


def _roles(name: str, wiring: Wiring) -> set[str]:
    """A stage that hides faces must come before every video sink, whatever its table is named."""
    known = (key for key, entry in registry.installed().items() if wiring.use in (key, entry.value))
    return {name, *(key.partition(".")[0] for key in known), *["annotate"] * (name == OUTLET)}


def _names(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


def _wiring(name: str, tables: Mapping[str, Table]) -> Wiring:
    keys = {key: value for key, value in tables[name].items() if key in Wiring.__struct_fields__}
    if isinstance(keys.get("remote"), dict):
        checked(keys["remote"], Remote, f"{name}.remote")
    wiring = checked(keys, Wiring, name)
    if wiring.use is None:
        uses = registry.uses_of(name)
        if not uses:
            others = {*tables, *(each.partition(".")[0] for each in registry.installed())} - {name}
            raise UsageError(f"no stage {name!r} (a new one needs `use`); {suggest(name, others)}")
        if len(uses) > 1:
            raise UsageError(f"{name} needs `use`; choose from {', '.join(uses)}")
    for key in ("after", "before"):
        for other in set(_names(getattr(wiring, key))) - tables.keys():
            raise UsageError(f"{name}.{key}: no stage {other!r}; {suggest(other, tables)}")
    return wiring


def in_order(wirings: Mapping[str, Wiring]) -> list[str]:
    try:
        sorter = TopologicalSorter({name: wiring.parents for name, wiring in wirings.items()})
        return list(sorter.static_order())
    except CycleError as error:
        raise UsageError(f"the graph has a cycle: {' → '.join(error.args[1])}") from None


def place(order: list[str], wirings: Mapping[str, Wiring], settings: Settings) -> dict[str, str]:
    """Stages that are taken out are placed too, so that taking one out moves no other."""
    if settings.placement != "auto":
        return {name: name if settings.placement == "each" else "all" for name in order}
    workers: dict[str, str] = {}
    for name in order:
        wiring = wirings[name]
        inherited = workers[wiring.parents[0]] if wiring.parents else name
        workers[name] = inherited if wiring.worker is None else str(wiring.worker)
    return workers


def ancestors_in(name: str, parents: Mapping[str, tuple[str, ...]]) -> set[str]:
    return set(parents[name]).union(*(ancestors_in(parent, parents) for parent in parents[name]))
