"""`streamrect train aam`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from streamrect.cli.training import Ict, ModelFile, Overwrite, Scans, Seed, check_training
from streamrect.errors import UsageError

HEADS = 32


def aam(
    out: ModelFile,
    ict: Ict = None,
    heads: Annotated[int, Option(min=1, max=1000, help="Heads to invent from --ict.")] = HEADS,
    scans: Scans = None,
    london: Annotated[
        Path | None, Option(metavar="DIR", help="The Face Research Lab London Set.")
    ] = None,
    pictures: Annotated[
        Path | None, Option(metavar="DIR", help="Your own pictures, with labels.csv.")
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Compute the appearance models and regressions for frontalize.use=aam."""
    if not (ict or scans or london or pictures):
        raise UsageError("name something to train on: --ict, --scans, --london or --pictures")
    check_training(out, overwrite)

    from rich.progress import track

    from streamrect.stages.still import fetch_weights, largest_face
    from streamrect.training.aam.heads import render_heads
    from streamrect.training.aam.learn import learn
    from streamrect.training.aam.photos import list_labelled, list_london, photograph_people
    from streamrect.training.aam.samples import require
    from streamrect.training.sitters import Sitters

    listed = {f"London {name}": own for name, own in list_london(london).items()} if london else {}
    listed |= list_labelled(pictures) if pictures else {}
    sitters = Sitters(scans, ict, heads, seed)
    meshes, count = sitters.scans(), len(sitters)
    require(*((len(listed), "people") if listed else (count, "heads")))

    fetch_weights()
    people = photograph_people(listed, largest_face, track) if listed else []
    rendered = render_heads(track(meshes, "Heads", count) if count else (), largest_face, seed)
    model = learn(people, rendered, seed)
    model.save(out, private=bool(scans or pictures))
    if left_out := [name for name in listed if name not in {person.name for person in people}]:
        print("Left out, for want of a frontal, evenly lit picture:", ", ".join(left_out))
    print(f"{out}: {len(model.classes)} classes, from {len(people)} people and {count} heads")
