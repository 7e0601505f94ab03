"""Zhang et al.'s one stage and two on real pictures (sections 6.2 and 6.3).

Extended Yale B stands in for CAS-PEAL. Training is on rendered heads alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from streamrect.arrays import Indices
from streamrect.evaluation.pipeline import Pipeline
from streamrect.evaluation.scoring import evaluate
from streamrect.evaluation.table import Cell
from streamrect.experiments.results import COUNT, DEGREES, SHARE, TEXT, Plot, Result, Setup, Table
from streamrect.experiments.saltire_setup import clustering, heads, recipe
from streamrect.experiments.shared import silently
from streamrect.face.rotation import direction, direction_angles
from streamrect.face.saltire.lamps import COLUMNS, LAMPS
from streamrect.labels import read_labels
from streamrect.training.saltire.expressions import expression_offsets
from streamrect.training.saltire.trainer import POSES, train_saltire

_ON_CLASS_DEG = 15
_LAMPS = LAMPS[15]
_MISSED = len(_LAMPS)
_NAMES = ["{}, {}".format(*map(round, direction_angles(toward))) for toward in _LAMPS]


def stages(setup: Setup) -> Iterator[Result]:
    """Two stages are the shipped model. One stage is trained like it, for the frontal poses."""
    labels = read_labels(setup.dataset("yaleb"))
    rows = labels.rows[:: 25 if setup.quick else 1]
    near_axis = labels.where("off_axis_deg<=78")
    nearness = np.array([_LAMPS @ direction(*row.lamp_deg) for row in rows])
    truth, on_class = nearness.argmax(1), nearness.max(1) >= np.cos(np.radians(_ON_CLASS_DEG))

    offsets = expression_offsets(heads(setup).ict)
    how = replace(recipe(setup), stages=1, poses=POSES[:3], expressions=offsets)
    single = setup.scratch / "saltire-one-stage.npz"
    train_saltire(clustering(setup).clusters, how, silently).save(single)

    angles: list[Sequence[Cell]] = []
    classes, matrices = [], {}
    for name, model in {"One stage": [f"estimate.model={single}"], "Two stages": []}.items():
        found = evaluate(Pipeline([*setup.assignments, "estimate.use=saltire", *model]), light=rows)
        lights = [face.light if (face := found.faces[row.file]) else None for row in rows]
        named = np.array([x.lamp_class.index if x and x.lamp_class else _MISSED for x in lights])
        column = (named % COLUMNS == truth % COLUMNS) & (named != _MISSED)
        hits = named == truth, column, named // COLUMNS == truth // COLUMNS
        for which, used in (("on a class", on_class), ("all", np.ones_like(on_class))):
            shares = (np.mean(each[used]) for each in (named != _MISSED, *hits))
            classes.append([name, which, used.sum(), *shares])
        near = found.scores["light"].of(near_axis)
        errors = map(near.mean, ("Azimuth", "Elevation", "Angle"))
        angles.append((name, len(near.outcomes), near.found, *errors))
        matrices[name] = np.zeros((len(_LAMPS), _MISSED + 1), int)
        np.add.at(matrices[name], (truth[on_class], named[on_class]), 1)

    yield Table(
        "Yale B in 15 lamp classes",
        {"Classifier": TEXT, "Lamps": TEXT, "Pictures": COUNT, "Found": SHARE}
        | dict.fromkeys(("Class", "Horizontal", "Vertical"), "{:.2%}"),
        classes,
        f"A picture's class is the nearest. On a class means within {_ON_CLASS_DEG}° of it. "
        "A missed face counts wrong. Two stages are the shipped model, and one is trained here.",
    )
    yield Table(
        "Yale B: error of the interpolated direction, for lamps within 78° of the axis",
        {"Classifier": TEXT, "Pictures": COUNT, "Found": SHARE}
        | dict.fromkeys(("Azimuth", "Elevation", "Angle"), DEGREES),
        angles,
    )
    for name, matrix in matrices.items():
        yield Table(
            f"{name}: error matrix, from the true class (rows) to the one named",
            {"Azimuth, elevation": TEXT}
            | dict.fromkeys([*map(str, range(_MISSED)), "None"], COUNT),
            [[f"{k}: {_NAMES[k]}", *counts] for k, counts in enumerate(matrix) if counts.any()],
        )
    yield Plot("saltire-error-matrix", _figure(matrices))


def _figure(matrices: Mapping[str, Indices]) -> Figure:
    """The paper's Table 5, with its Figure 12 down the side."""
    figure = Figure((10, 4.8), layout="constrained")
    for axes, (name, matrix) in zip(figure.subplots(1, 2), matrices.items(), strict=True):
        totals = matrix.sum(axis=1)
        shares = matrix / np.maximum(totals, 1)[:, None]
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(matrix).tolist():
            colour = "white" if shares[row, column] > 0.55 else "black"
            count = str(matrix[row, column])
            axes.text(column, row, count, ha="center", va="center", color=colour, fontsize=7)
        right = [f"{shares[k, k]:.0%}" if total else "" for k, total in enumerate(totals)]
        axes.secondary_yaxis("right").set_ticks(range(_MISSED), right, fontsize=8)
        axes.set_xticks(range(_MISSED + 1), [*_NAMES, "missed"], rotation=90, fontsize=8)
        axes.set_yticks(range(_MISSED), _NAMES, fontsize=8)
        axes.set(title=name, xlabel="Named: azimuth, elevation", ylabel="True")
    return figure
