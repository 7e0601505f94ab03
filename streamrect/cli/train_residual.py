"""`streamrect train residual`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streamrect.cli.training import Ict, Overwrite, Scans, Seed, check_training
from streamrect.errors import UsageError

if TYPE_CHECKING:
    from streamrect.face.residual.gallery import Gallery
    from streamrect.training.residual.rendered import Grid

_MOST_PICTURES = 250_000
"""To render. They take 1 GB, and a quarter of an hour."""


def residual(
    out: Annotated[Path, Option(metavar="FILE", help="Receives the gallery.")],
    ict: Ict = None,
    scans: Scans = None,
    pictures: Annotated[
        Path | None,
        Option(metavar="DIR", help="Your own pictures, with poses or lamps in labels.csv."),
    ] = None,
    heads: Annotated[
        int, Option(min=1, max=64, help="Heads to invent, or pictures to keep for each condition.")
    ] = 24,
    yaw_step: Annotated[float, Option(min=1, max=90, metavar="DEG")] = 15,
    pitch_step: Annotated[float, Option(min=1, max=45, metavar="DEG")] = 22.5,
    light_step: Annotated[
        float, Option(min=1, max=45, metavar="DEG", help="For azimuth and elevation.")
    ] = 22.5,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Compute a gallery for estimate.use=residual."""
    if not (ict or scans or pictures):
        raise UsageError("name something to train on: --ict, --scans or --pictures")
    if pictures and (ict or scans):
        raise UsageError("a gallery is rendered or photographed: give --pictures alone")
    if not yaw_step + pitch_step + light_step > 0:
        raise UsageError("a step must be a number of degrees")
    check_training(out, overwrite)

    from streamrect.training.residual.rendered import Grid

    grid = Grid(yaw_step, pitch_step, light_step, light_step)
    if pictures:
        gallery = _photographed(pictures, heads, grid, seed)
    else:
        gallery = _rendered(ict, scans, heads, grid, seed)
    # Real people can be made out from their scores.
    gallery.save(out, private=bool(scans or pictures))
    conditions, people, _ = gallery.with_mirrors().faces.shape
    each = f"{people} picture{'s' * (people > 1)} each"
    print(f"{out}: {conditions:,} conditions of pose and light, with {each}")


def _rendered(
    ict: Path | None, scans: Path | None, heads: int, grid: "Grid", seed: int
) -> "Gallery":
    from rich.progress import track

    from streamrect.stages.still import fetch_weights
    from streamrect.training.residual.rendered import Setting, gallery_of
    from streamrect.training.sitters import Sitters

    sitters = Sitters(scans, ict, heads, seed)
    people = len(sitters)
    if (count := people * len(grid.poses_deg) * len(grid.lamps_deg)) > _MOST_PICTURES:
        raise UsageError(
            f"that is {count:,} pictures, and the limit is {_MOST_PICTURES:,}; "
            "use fewer heads or larger steps"
        )
    if sitters.files:
        fetch_weights()
    return gallery_of(track(sitters.scans(), "Heads", people), people, grid, Setting(), seed)


def _photographed(folder: Path, people: int, grid: "Grid", seed: int) -> "Gallery":
    from rich.progress import track

    from streamrect.labels import read_labels
    from streamrect.stages.still import fetch_weights, largest_face
    from streamrect.training.residual.photos import align_photos, gallery_of_photos, usable_rows

    rows = usable_rows(labels := read_labels(folder))
    fetch_weights()
    if not (photos := align_photos(track(rows, "Pictures"), largest_face)):
        raise UsageError(f"{folder}: no face was found in any labelled picture")
    print(f"{len(photos):,} of {len(labels):,} pictures have their labels and show a face")
    return gallery_of_photos(photos, people, grid, seed)
