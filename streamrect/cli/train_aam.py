"""`streamrect train aam`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Option

from streamrect.cli.training import check_training
from streamrect.errors import UsageError

HEADS = 32


def aam(
    out: Annotated[Path, Option(metavar="FILE", help="Receives the model.")],
    ict: Annotated[
        Path | None, Option(metavar="PATH", help="ICT-FaceKit's FaceXModel folder, or ict.npz.")
    ] = None,
    heads: Annotated[int, Option(min=1, max=1000, help="Heads to invent from --ict.")] = HEADS,
    scans: Annotated[
        Path | None, Option(metavar="PATH", help="Your own head scan, or a folder of them.")
    ] = None,
    london: Annotated[
        Path | None, Option(metavar="DIR", help="The Face Research Lab London Set.")
    ] = None,
    pictures: Annotated[
        Path | None, Option(metavar="DIR", help="Your own pictures, with labels.csv.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE.")] = False,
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
    from streamrect.training.ict import load_ict
    from streamrect.training.scan_files import list_scans, load_scan
    from streamrect.training.scans import invent_scans

    listed = {f"London {name}": own for name, own in list_london(london).items()} if london else {}
    listed |= list_labelled(pictures) if pictures else {}
    files = list_scans(scans) if scans else []
    meshes = chain(map(load_scan, files), invent_scans(load_ict(ict), heads, seed) if ict else ())
    count = len(files) + (heads if ict else 0)
    require(*((len(listed), "people") if listed else (count, "heads")))

    fetch_weights()
    people = photograph_people(listed, largest_face, track) if listed else []
    rendered = render_heads(track(meshes, "Heads", count) if count else (), largest_face, seed)
    model = learn(people, rendered, seed)
    model.save(out)
    if left_out := [name for name in listed if name not in {person.name for person in people}]:
        print("Left out, for want of a frontal, evenly lit picture:", ", ".join(left_out))
    print(f"{out}: {len(model.classes)} classes, from {len(people)} people and {count} heads")
