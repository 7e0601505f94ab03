"""`streamrect models`: list the model files, and fetch those that are not here yet."""

from importlib.metadata import entry_points
from typing import Annotated

import typer


def models(
    prefetch: Annotated[
        bool, typer.Option("--fetch", help="Download what is missing, so that runs work offline.")
    ] = False,
) -> None:
    """List the models that the installed stages use, and where they are kept."""
    from rich.console import Console
    from rich.filesize import decimal
    from rich.table import Table

    from streamrect.storage import SHIPPED
    from streamrect.weights import Weights, fetch, weights_folder

    users: dict[Weights, list[str]] = {}
    for entry in entry_points(group="streamrect.stages"):
        for weights in entry.load().weights:
            users.setdefault(weights, []).append(entry.name)
    if prefetch:
        fetch(users)

    table = Table("Model", "State", "Size", "From", box=None, pad_edge=False)
    for weights in users:
        path, state = weights.path(), weights.state()
        size = decimal(path.stat().st_size) if state == "ready" else ""
        table.add_row(path.name, state, size, weights.credit or weights.wheel)
    for path in sorted(SHIPPED.glob("*.npz")):
        table.add_row(path.name, "ready", decimal(path.stat().st_size), "ships with streamrect")

    console = Console(markup=False, highlight=False)
    console.print(table)
    console.print(f"\nDownloaded models are kept in {weights_folder()}", soft_wrap=True)
    if any(weights.state() != "ready" for weights in users):
        console.print("The first run fetches what it needs. To do that now, add --fetch.")
