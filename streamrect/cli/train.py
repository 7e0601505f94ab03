"""`streamrect train`: compute the models that ship with streamrect, or your own."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from streamrect.errors import UsageError

app = typer.Typer(help="Compute models from openly licensed data.", rich_markup_mode=None)


@app.command()
def head(
    ict: Annotated[
        Path, Option(metavar="PATH", help="ICT-FaceKit's FaceXModel folder, or ict.npz.")
    ],
    london: Annotated[Path, Option(metavar="DIR", help="The Face Research Lab London Set.")],
    out: Annotated[Path, Option(metavar="DIR", help="Receives head.npz and skins.npz.")],
    renders: Annotated[int, Option(min=200, help="Rendered heads to calibrate on.")] = 5000,
    seed: Annotated[int, Option(min=0)] = 0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the files in DIR.")] = False,
) -> None:
    """Compute the head model, and the skin model that the renderer draws from."""
    if not (find_spec("numba") and find_spec("scipy")):
        raise UsageError("training needs the `train` extra: pip install '.[train]' in the checkout")
    files = out / "head.npz", out / "skins.npz"
    if not overwrite and (taken := [file for file in files if file.exists()]):
        raise UsageError(f"{taken[0]} exists; name another --out, or add --overwrite")

    from rich.progress import track

    from streamrect import weights
    from streamrect.training.head import train_head
    from streamrect.training.ict import load_ict
    from streamrect.training.london import list_people

    people, shapes = list_people(london), load_ict(ict)
    weights.fetch([weights.FACE_DETECTOR, weights.FACE_LANDMARKS])
    out.mkdir(parents=True, exist_ok=True)
    head_model, skin_model = train_head(shapes, people, renders, seed, track)
    head_model.save(files[0])
    skin_model.save(files[1])
    print(*files, sep="\n")
