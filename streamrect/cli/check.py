"""`streamrect check` and `streamrect schema`: for writing configs."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from streamrect.cli.graphs import Added, Assignments, Without, graph_of
from streamrect.errors import StreamrectError, UsageError

if TYPE_CHECKING:
    from streamrect.engine.graph import Graph, Node


def check(
    config: Annotated[Path | None, Argument(help="By default, the default graph.")] = None,
    assignments: Assignments = None,
    added: Added = None,
    without: Without = None,
) -> None:
    """Check a config and draw its graph. No input is opened, and nothing is written."""
    from rich.console import Console
    from rich.table import Table

    from streamrect.engine.registry import installed

    graph = graph_of(config, assignments or (), added, without)
    for node in graph.nodes:
        try:
            node.stage_class().check(node.options(), ())
        except UsageError:
            raise
        except StreamrectError as error:  # such as a port that the running service has
            print(f"Just now, {error}.")
    names = {entry.value: name for name, entry in installed().items()}
    table = Table("Stage", "Use", "Worker", "Gives", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for node, prefix in _branches(graph, [node for node in graph.nodes if not node.after], ""):
        stage = node.stage_class()
        gives = ", ".join([*sorted(stage.provides), *stage.outputs])
        table.add_row(
            prefix + node.name, names.get(node.target, Path(node.target).name), node.worker, gives
        )
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    for name, fields in graph.left_out.items():
        console.print(f"Left out: {name}, which needs {fields}.")
    console.print(f"{config or 'The graph'} is valid.", soft_wrap=True)


def schema() -> None:
    """Print a JSON Schema for configs, with every installed stage, for an editor to check by."""
    from streamrect.catalog.schema import config_schema

    print(json.dumps(config_schema(), indent=2))


def _branches(
    graph: "Graph", siblings: "Sequence[Node]", indent: str
) -> "Iterator[tuple[Node, str]]":
    """A chain goes straight down, and only a fork is indented."""
    for node in siblings:
        forked, last = bool(siblings[1:] and node.after), node is siblings[-1]
        yield node, indent + (("└─ " if last else "├─ ") if forked else "↓ " * bool(node.after))
        children = graph.children(node.name)
        deeper = indent + (("   " if last else "│  ") if forked else "")
        yield from _branches(graph, [c for c in children if c.after[-1] == node.name], deeper)
        # Where branches merge, the rest is drawn under the last of them.
        yield from ((c, f"{deeper}→ ") for c in children if c.after[-1] != node.name)
