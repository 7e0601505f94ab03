"""`streamrect models`: list the model files, and fetch those that are not here yet."""

from typing import Annotated

import typer


def models(
    prefetch: Annotated[
        bool, typer.Option("--fetch", help="Download what is missing, so that runs work offline.")
    ] = False,
) -> None:
    """List the models that the installed stages and embedders use, and where they are kept."""
    from rich.console import Console
    from rich.filesize import decimal
    from rich.table import Column, Table

    from streamrect.catalog.stages import installed_stages
    from streamrect.engine.registry import load_stage
    from streamrect.recognition import embedders
    from streamrect.storage import SHIPPED
    from streamrect.weights import fetch, weights_folder

    stages = (load_stage(each.target) for each in installed_stages() if not each.error)
    lists = [stage.weights for stage in stages]
    lists += [embedders.embedder_class(name).weights for name in embedders.installed()]
    used = dict.fromkeys(weights for each in lists for weights in each)
    if prefetch:
        fetch(used)

    table = Table(Column("Model", no_wrap=True), "State", "Size", "From", box=None, pad_edge=False)
    for weights in used:
        path, state = weights.path(), weights.state()
        size = decimal(path.stat().st_size) if state == "ready" else ""
        table.add_row(path.name, state, size, weights.credit or weights.origin)
    for path in sorted(SHIPPED.glob("*.npz")):
        table.add_row(path.name, "ready", decimal(path.stat().st_size), "ships with streamrect")

    console = Console(markup=False, highlight=False)
    console.print(table)
    console.print(f"\nDownloaded models are kept in {weights_folder()}", soft_wrap=True)
    if any(weights.state() != "ready" for weights in used):
        console.print("The first run fetches what it needs. To do that now, add --fetch.")
