"""`streamrect enroll` and `streamrect gallery`: put people in a gallery, and look after it."""

import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from streamrect.errors import StreamrectError, UsageError
from streamrect.stages import DEFAULT_GRAPH

if TYPE_CHECKING:
    from streamrect.embedder import Embedder
    from streamrect.recognition.enrolment import Intake

DEFAULT_GALLERY = Path("people.gallery")

GalleryOption = Annotated[Path, Option("--gallery", metavar="FILE", help="The gallery.")]
EmbedderOption = Annotated[
    str | None,
    Option(
        "--embedder",
        metavar="NAME",
        help="dlib, eigenface or FILE.onnx. By default the gallery's, and dlib for a new one.",
    ),
]
_Folder = Annotated[
    Path, Argument(metavar="DIR", help="A subfolder of pictures for each person, by their name.")
]
_Config = Annotated[Path | None, Option(metavar="FILE", help="As for `streamrect run`.")]
_Assignments = Annotated[
    list[str] | None, Option("--set", metavar="STAGE.OPTION=VALUE", help="Likewise.")
]

app = typer.Typer(help="List and remove enrolled people.", rich_markup_mode=None)


def enroll(
    folder: _Folder,
    path: GalleryOption = DEFAULT_GALLERY,
    embedder_name: EmbedderOption = None,
    config: _Config = None,
    assignments: _Assignments = None,
) -> None:
    """Add people to a gallery, from their pictures."""
    from streamrect.recognition.gallery import check_embedder, load_gallery, locked, open_gallery

    gallery, embedder = open_gallery(path, embedder_name, create=True)
    intake = _take_in(folder, embedder, config, assignments)
    if not intake.pictures:
        raise StreamrectError("no picture could be enrolled")
    with locked(path):
        if path.exists():  # It may have changed while the pictures were read.
            gallery = replace(load_gallery(path), embedder=gallery.embedder)
            check_embedder(path, gallery, embedder)
        grown = gallery.with_pictures(intake.pictures)
        grown.save(path)
    added = counted(len(grown.names) - len(gallery.names), "picture")
    skipped = f" and skipped {len(intake.skipped)}" if intake.skipped else ""
    print(f"Added {added}{skipped}; {path} holds {counted(len(grown.people()), 'person')}")
    if intake.skipped:
        raise typer.Exit(1)


@app.command("list")
def list_people(path: GalleryOption = DEFAULT_GALLERY) -> None:
    """List the people, each with their number of pictures."""
    from streamrect.recognition.gallery import load_gallery

    gallery = load_gallery(path)
    people = gallery.people()
    about = f"embedder {gallery.embedder}, template {gallery.template}"
    print(f"{counted(len(people), 'person')}; {about}", file=sys.stderr)
    for name, pictures in people.items():
        print(f"{name}\t{pictures}")


@app.command()
def remove(
    names: Annotated[list[str], Argument(metavar="NAME")], path: GalleryOption = DEFAULT_GALLERY
) -> None:
    """Remove people, with all that the gallery holds of them."""
    from streamrect.recognition.gallery import load_gallery, locked, normalized

    names = list(dict.fromkeys(map(normalized, names)))
    with locked(path):
        gallery = load_gallery(path)
        for name in names:
            if name not in gallery.names:
                raise UsageError(f"{path} holds no {name!r}; `streamrect gallery list` shows who")
        gallery.without(names).save(path)
    print(f"Removed {counted(len(names), 'person')} from {path}")


@app.command()
def calibrate(
    folder: _Folder,
    path: GalleryOption = DEFAULT_GALLERY,
    config: _Config = None,
    assignments: _Assignments = None,
) -> None:
    """Measure the false-match rate on pictures of your own. Nobody is enrolled."""
    import numpy as np

    from streamrect.recognition.gallery import load_gallery, locked, open_gallery
    from streamrect.recognition.matching import FEWEST_PEOPLE, measure_impostors

    _, embedder = open_gallery(path, None)
    pictures = _take_in(folder, embedder, config, assignments).pictures
    names = [name for name, _ in pictures]
    if len(set(names)) < FEWEST_PEOPLE:
        raise UsageError(f"measuring takes {FEWEST_PEOPLE} people; {folder} has {len(set(names))}")
    impostors = measure_impostors(embedder, names, np.array([vector for _, vector in pictures]))
    with locked(path):
        replace(load_gallery(path), impostors=impostors).save(path)
    print(
        f"Measured {len(names):,} pictures of {len(set(names)):,} people: "
        f"mean {impostors.mean:.4f}, deviation {impostors.deviation:.4f}"
    )


def _take_in(
    folder: Path, embedder: "Embedder", config: Path | None, assignments: list[str] | None
) -> "Intake":
    from streamrect.cli.display import Display
    from streamrect.engine.config import load_config
    from streamrect.recognition.enrolment import take_in

    # So that SIGTERM, too, deletes the shots that are on disk meanwhile.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    template = f"frontalize.template={embedder.template}"
    settings = load_config(DEFAULT_GRAPH, config, [*(assignments or ()), template])
    with Display(problems=False) as display:  # they are listed with the other skipped files
        intake = take_in(folder, embedder, settings, display.show)
    for line in intake.skipped:
        print(f"streamrect: skipped {line}", file=sys.stderr)
    return intake


def counted(number: int, noun: str) -> str:
    plural = "people" if noun == "person" else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"
