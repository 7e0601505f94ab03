"""`streamrect train saltire`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from streamrect.cli.training import Ict, ModelFile, Overwrite, Scans, Seed, check_training
from streamrect.errors import UsageError


def saltire(
    out: ModelFile,
    ict: Ict = None,
    heads: Annotated[int, Option(min=1, max=2000, help="Heads to invent from --ict.")] = 256,
    scans: Scans = None,
    pictures: Annotated[
        Path | None, Option(metavar="DIR", help="Your own pictures, with lamps in labels.csv.")
    ] = None,
    lamps: Annotated[Literal["13", "15"], Option(help="The set of lamp classes.")] = "15",
    stages: Annotated[
        int | None, Option(min=1, max=2, help="[default: 2 for 15 lamps, 1 for 13]")
    ] = None,
    multiclass: Annotated[
        Literal["elimination", "voting", "ecoc"], Option(help="How two-class SVMs are joined.")
    ] = "elimination",
    expressions: Annotated[
        bool, Option("--expressions", help="Give the heads expressions too. Needs --ict.")
    ] = False,
    takes: Annotated[
        int, Option(min=10, max=2000, help="Sittings under every lamp, for each pose.")
    ] = 280,
    frontal: Annotated[bool, Option("--frontal", help="Train the frontal pose alone.")] = False,
    studio: Annotated[
        bool, Option("--studio", help="Like --frontal, for one sRGB camera and a strong lamp.")
    ] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Compute the lamp classifiers for estimate.use=saltire."""
    if not (ict or scans or pictures):
        raise UsageError("name something to train on: --ict, --scans or --pictures")
    if lamps == "13" and stages == 2:
        raise UsageError("two stages need lamps in rows and columns: use --lamps 15, or --stages 1")
    if expressions and not ict:
        raise UsageError("--expressions takes them from the ICT head: add --ict")
    check_training(out, overwrite)

    from rich.progress import track

    from streamrect.labels import read_labels
    from streamrect.stages.still import fetch_weights, largest_face
    from streamrect.training.saltire.clustering import cluster_faces
    from streamrect.training.saltire.expressions import expression_offsets
    from streamrect.training.saltire.photos import photo_examples, rows_with_lamps
    from streamrect.training.saltire.pictures import FINE_STUDIO, Conditions
    from streamrect.training.saltire.resampling import resample
    from streamrect.training.saltire.trainer import POSES, Recipe, train_saltire
    from streamrect.training.sitters import Sitters

    rows = rows_with_lamps(read_labels(pictures)) if pictures else []
    sitters = Sitters(scans, ict, heads, seed)
    recipe = Recipe(
        lamps=int(lamps),
        stages=stages or (2 if lamps == "15" else 1),
        multiclass=multiclass,
        takes=takes,
        poses=POSES[:1] if frontal or studio else POSES,
        conditions=FINE_STUDIO if studio else Conditions(),
        expressions=expression_offsets(sitters.ict) if sitters.ict and expressions else (),
        seed=seed,
    )
    if rows or sitters.files:
        fetch_weights()

    examples, clusters = None, []
    if rows:
        examples, used = photo_examples(track(rows, "Pictures"), recipe, largest_face)
        print(f"{used} of {len(rows)} pictures show a face at a pose and under a lamp of the model")
        if not used:
            raise UsageError(f"{pictures}: no picture can be used; see docs/saltire.md")
    if count := len(sitters):
        faces = [resample(mesh) for mesh in track(sitters.scans(), "Heads", count)]
        clusters = cluster_faces(faces, seed).clusters
    model = train_saltire(clusters, recipe, track, examples)
    model.save(out, private=bool(scans or pictures))
    print(f"{out}: {len(model.turns)} poses, {len(clusters)} representative faces of {count} heads")
