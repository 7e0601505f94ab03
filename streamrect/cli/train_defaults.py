"""`streamrect train profile`, `light`, `relight` and `sides`: what the default stages learn."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from streamrect.cli.training import IctNeeded, London, ModelFile, Overwrite, Seed, check_training

Work = Annotated[
    Path, Option(metavar="DIR", help="Keeps examples and checkpoints, so that a rerun carries on.")
]
HoldOut = Annotated[
    bool, Option("--hold-out", help="Leave out every second London person, to be scored on.")
]


def profile(
    ict: IctNeeded,
    london: London,
    backdrops: Annotated[Path, Option(metavar="DIR", help="Pictures with nobody in them.")],
    work: Work,
    out: ModelFile,
    renders: Annotated[int, Option(min=10, max=50_000, help="Heads to render.")] = 9000,
    hold_out: HoldOut = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train the network that follows a head to full profile, for landmark.profile_model."""
    check_training(out, overwrite, "torch")

    from rich.progress import track

    from streamrect.face.head import load_head
    from streamrect.face.landmarks import SCHEME
    from streamrect.face.reading import save_profile
    from streamrect.media.files import find_files
    from streamrect.stages.still import fetch_weights
    from streamrect.training.ict import load_ict
    from streamrect.training.london import ALL_VIEWS, list_people
    from streamrect.training.photos import read_picture
    from streamrect.training.profile.course import Course

    people = list_people(london, ALL_VIEWS)
    scenes = [read_picture(file).to_rgb() for file in find_files([str(backdrops)])]
    work /= f"{renders}-renders-seed-{seed}"
    check_training(work / "everyone.npz", overwrite=True)
    course = Course(load_ict(ict), load_head().scheme(SCHEME), scenes, renders, seed, work, track)
    fetch_weights()
    save_profile(out, course.train(people, hold_out))
    print(out)


def light(
    ict: IctNeeded,
    out: ModelFile,
    heads: Annotated[int, Option(min=1, max=2000, help="Heads to simulate.")] = 400,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train the network that finds the lamp, for estimate.light_model."""
    check_training(out, overwrite, "torch")

    from rich.progress import track

    from streamrect.training.ict import load_ict
    from streamrect.training.light.course import train_light
    from streamrect.training.skins import SkinModel

    train_light(load_ict(ict), SkinModel.load(), heads, seed, track).save(out)
    print(out)


def relight(
    ict: IctNeeded,
    london: London,
    out: ModelFile,
    steps: Annotated[int, Option(min=1, max=100_000, help="Of 20 examples each.")] = 10_000,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train the network that moves the lamp to the front, for frontalize.relight_model."""
    check_training(out, overwrite, "torch")

    from rich.progress import track

    from streamrect.face.head import load_head
    from streamrect.face.landmarks import SCHEME
    from streamrect.face.relighter import save_relighter
    from streamrect.stages.still import fetch_weights
    from streamrect.training.ict import load_ict
    from streamrect.training.london import FRONTS, list_people, unwarp_front
    from streamrect.training.relight.course import train_relighter

    # Every second person, so that the others can be scored on.
    paths, shapes = [p for each in list_people(london, FRONTS)[::2] for p in each], load_ict(ict)
    fetch_weights()
    model = load_head()
    fronts = [unwarp_front(model.chart, model.scheme(SCHEME), path) for path in paths]
    save_relighter(out, train_relighter(shapes, model.chart, fronts, steps, seed, track))
    print(out)


def sides(
    london: London,
    out: ModelFile,
    profile_model: Annotated[
        str | None, Option(metavar="FILE", help="The one that the runs will use.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn what a side view says about the front, for frontalize.sides_model."""
    check_training(out, overwrite)

    from rich.progress import track

    from streamrect.face.head import load_head
    from streamrect.face.relighter import load_relighter
    from streamrect.face.sides import save_sides
    from streamrect.stages.still import fetch_weights, largest_face
    from streamrect.training.london import ALL_VIEWS, list_people
    from streamrect.training.sides import Teacher

    people = list_people(london, ALL_VIEWS)
    find = partial(largest_face, profile_model=profile_model)
    fetch_weights()
    save_sides(out, Teacher(load_head(), load_relighter(), find).train(people, track))
    print(out)
