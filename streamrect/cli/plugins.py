"""`streamrect plugins`: list the installed stages."""

import inspect


def plugins() -> None:
    """List every installed stage."""
    from rich.console import Console
    from rich.table import Column, Table

    from streamrect.engine.registry import installed, load_stage
    from streamrect.errors import StreamrectError

    names = (Column(name, no_wrap=True) for name in ("Stage", "Package"))
    table = Table(*names, "What it does", box=None, pad_edge=False)
    for name, entry in sorted(installed().items()):
        try:
            stage = load_stage(entry.value)
            about = stage.__doc__ or inspect.getdoc(inspect.getmodule(stage)) or ""
        except StreamrectError as error:
            about = str(error)
        table.add_row(name, entry.dist.name if entry.dist else "", about.partition("\n")[0])
    Console(markup=False, highlight=False).print(table)
