"""Zhang et al.'s method against Huang et al.'s (section 6.5), each with its shipped model."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from streamrect.arrays import Floats
from streamrect.evaluation.pipeline import Pipeline
from streamrect.evaluation.scoring import evaluate
from streamrect.evaluation.table import Cell
from streamrect.experiments.results import (
    COUNT,
    DEGREES,
    MILLISECONDS,
    SHARE,
    TEXT,
    Result,
    Setup,
    Table,
)
from streamrect.experiments.saltire_setup import heads, whole_pictures
from streamrect.face.landmarks import SCHEME
from streamrect.face.residual.alignment import three_points
from streamrect.face.residual.estimator import estimate
from streamrect.face.residual.gallery import load_gallery
from streamrect.face.rotation import direction
from streamrect.face.saltire.model import estimate_light, load_saltire
from streamrect.frame import Frame, Light, Pose
from streamrect.labels import read_labels
from streamrect.picture import Picture
from streamrect.stage import Context
from streamrect.stages.estimate import Observation
from streamrect.stages.saltire import SaltireEstimate, SaltireOptions
from streamrect.stages.still import fetch_weights, largest_face
from streamrect.training.saltire.pictures import turn_of

_METHODS = ("saltire", "residual")
_POSES_EACH, _LAMPS_EACH = 4, 2
_YALE_LAMPS = ("azimuth_deg=-25,0,25", "elevation_deg=-35,0,45")
_COLUMNS = {"Method": TEXT, "Pictures": COUNT, "Found": SHARE} | dict.fromkeys(
    ("Azimuth", "Azimuth deviation", "Elevation", "Elevation deviation"), DEGREES
)


def head_to_head(setup: Setup) -> Iterator[Result]:
    """The paper's Tables 3 and 4."""
    rng, truth = np.random.default_rng(setup.seed), []
    lights: dict[str, list[Light | None]] = {method: [] for method in _METHODS}
    for scan in heads(setup).testing * _POSES_EACH:
        pose = Pose(rng.uniform(-90, 90), rng.uniform(-45, 45), 0)
        lamps_deg = rng.uniform(-45, 45, (_LAMPS_EACH, 2))
        truth += lamps_deg.tolist()
        points_px, pictures = whole_pictures(scan, pose, [direction(*x) for x in lamps_deg], rng)
        for picture in map(Picture.from_rgb, pictures):
            ours = estimate_light(load_saltire(), picture, points_px, turn_of(pose))
            theirs = estimate(load_gallery(), picture, three_points(SCHEME, points_px))
            lights["saltire"].append(ours)
            lights["residual"].append(theirs.light if theirs else None)
    yield Table(
        "Error of the lamp on unseen heads: yaw ±90°, and pitch and both lamp angles ±45°",
        _COLUMNS,
        [[method, *_figures(lights[method], np.array(truth))] for method in _METHODS],
        "Both are given the true landmarks. As in the paper, saltire is given the pose too.",
    )

    pictures_by_lamp = read_labels(setup.dataset("yaleb")).where(*_YALE_LAMPS)
    rows = pictures_by_lamp.rows[:: 10 if setup.quick else 1]
    figures: list[Sequence[Cell]] = []
    for method in _METHODS:
        faces = evaluate(Pipeline([*setup.assignments, f"estimate.use={method}"]), light=rows).faces
        found = [face.light if (face := faces[row.file]) else None for row in rows]
        figures.append((method, *_figures(found, np.array([row.lamp_deg for row in rows]))))
    title = "Error of the lamp on Yale B: the axis, 25° to each side, 45° above and 35° below"
    yield Table(title, _COLUMNS, figures)


def speed(setup: Setup) -> Iterator[Result]:
    """As in a run, the networks go before each face, and empty the processor's caches."""
    fetch_weights()
    stage = SaltireEstimate(SaltireOptions(), Context(out_dir=Path(), sources=()))
    stage.start()
    rng = np.random.default_rng(setup.seed)
    times_s: dict[str, list[float]] = {"Light by saltire": [], "The stage, with the head fit": []}
    alone_s, whole_s = times_s.values()
    for scan in heads(setup).testing:
        pose = Pose(rng.uniform(-45, 45), rng.uniform(-20, 20), rng.uniform(-10, 10))
        (rgb,) = whole_pictures(scan, pose, [direction(*rng.uniform(-45, 45, 2))], rng)[1]
        face = largest_face(picture := Picture.from_rgb(rgb))
        if not (face and face.landmarks and face.head and face.pose):
            continue
        started_s = time.thread_time()
        stage.estimate(Observation(0, 0, picture, face.landmarks, face.head, face.pose))
        alone_s.append(time.thread_time() - started_s)

        largest_face(picture)
        started_s = time.thread_time()
        list(stage.process(Frame(source="", index=0, time_s=0, picture=picture, faces=[face])))
        whole_s.append(time.thread_time() - started_s)
    yield Table(
        "Processor time for a face",
        {"Work": TEXT, "Faces": COUNT, "Median": MILLISECONDS, "p95": MILLISECONDS},
        [
            [name, len(each), *1000 * np.percentile(each, (50, 95))]
            for name, each in times_s.items()
        ],
    )


def _figures(lights: Sequence[Light | None], truth_deg: Floats) -> list[float]:
    found = np.array([light is not None for light in lights])
    angles_deg = [(light.azimuth_deg, light.elevation_deg) for light in lights if light]
    azimuth, elevation = np.abs(np.reshape(angles_deg, (-1, 2)) - truth_deg[found]).T
    spreads = azimuth.mean(), azimuth.std(), elevation.mean(), elevation.std()
    return [len(lights), float(found.mean()), *spreads]
