"""The options by which commands name a graph, and the graph that they make."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streamrect.stages import DEFAULT_GRAPH

if TYPE_CHECKING:
    from streamrect.engine.config import Table
    from streamrect.engine.graph import Graph

Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="STAGE.OPTION=VALUE", help="Set an option; may be repeated."),
]
Added = Annotated[
    list[str] | None,
    Option(
        "--with", metavar="STAGE", help="Add an installed stage, or file.py:Class; may be repeated."
    ),
]
Without = Annotated[
    list[str] | None, Option(metavar="STAGE", help="Take a stage out; may be repeated.")
]


def graph_of(
    config: Path | None,
    changes: "Iterable[str | Table]",
    added: list[str] | None,
    without: list[str] | None,
    source_options: "Table | None" = None,
) -> "Graph":
    from msgspec.structs import replace

    from streamrect.engine.config import load_config
    from streamrect.engine.graph import build_graph

    loaded = load_config(DEFAULT_GRAPH, config, [*map(_table_for, added or ()), *changes])
    # First, so that in a shared worker an event goes out before other sinks do their work.
    stages = dict(sorted(loaded.stages.items(), key=lambda item: item[0] != "zmq"))
    return build_graph(replace(loaded, stages=stages), without or (), source_options)


def _table_for(stage: str) -> "Table":
    if ":" in stage:
        return {stage.rpartition(":")[2].lower(): {"use": stage}}
    role, dot, _ = stage.partition(".")
    return {role: {"use": stage} if dot else {}}
