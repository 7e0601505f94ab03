"""`streamrect train`: compute the models that ship with streamrect, or your own."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from streamrect.cli.train_aam import aam
from streamrect.cli.train_defaults import light, profile, relight, sides
from streamrect.cli.train_residual import residual
from streamrect.cli.train_saltire import saltire
from streamrect.cli.training import IctNeeded, London, Seed, check_training

app = typer.Typer(help="Compute models from openly licensed data.", rich_markup_mode=None)


@app.command()
def head(
    ict: IctNeeded,
    london: London,
    out: Annotated[Path, Option(metavar="DIR", help="Receives head.npz and skins.npz.")],
    renders: Annotated[int, Option(min=200, help="Rendered heads to calibrate on.")] = 5000,
    seed: Seed = 0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the files in DIR.")] = False,
) -> None:
    """Compute the head model, and the skin model that the renderer draws from."""
    files = out / "head.npz", out / "skins.npz"
    for file in files:
        check_training(file, overwrite)

    from rich.progress import track

    from streamrect import weights
    from streamrect.training.head import train_head
    from streamrect.training.ict import load_ict
    from streamrect.training.london import list_people

    people, shapes = list_people(london), load_ict(ict)
    weights.fetch([weights.FACE_DETECTOR, weights.FACE_LANDMARKS])
    head_model, skin_model = train_head(shapes, people, renders, seed, track)
    head_model.save(files[0])
    skin_model.save(files[1])
    print(*files, sep="\n")


app.command()(profile)
app.command()(light)
app.command()(relight)
app.command()(sides)
app.command()(aam)
app.command()(residual)
app.command()(saltire)
