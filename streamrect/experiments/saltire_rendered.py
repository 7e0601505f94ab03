"""Zhang et al.'s experiments on rendered heads (sections 5.2, 5.4, 6.1 and 6.4)."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.evaluation.pipeline import Pipeline
from streamrect.evaluation.table import Cell
from streamrect.experiments.results import COUNT, TEXT, Result, Setup, Table
from streamrect.experiments.saltire_setup import (
    FRONTAL,
    accuracy,
    clustering,
    heads,
    pictures_of,
    recipe,
    studio_recipe,
    whole_pictures,
)
from streamrect.experiments.shared import save_jpeg
from streamrect.face.saltire.classifier import Classifier
from streamrect.face.saltire.feature import feature, sample_lines
from streamrect.face.saltire.lamps import LAMPS
from streamrect.face.saltire.model import SaltireModel
from streamrect.face.saltire.svm import DECODERS, by_elimination
from streamrect.frame import Pose
from streamrect.training.saltire.expressions import EXPRESSIONS, expression_offsets
from streamrect.training.saltire.pictures import FINE_STUDIO, STUDIO, Examples, turn_of
from streamrect.training.saltire.svms import Problem, train_classifier, train_machines
from streamrect.training.saltire.trainer import Recipe, mean_skin, rendered_examples
from streamrect.training.scans import invent_scan
from streamrect.training.skins import SkinModel

_ACCURACY = "{:.2%}"
_PANS_DEG, _TILTS_DEG = (0, 30, 60), (40, 0, -40)
_PARTITIONS, _BINS = 4, 16


def frontal(setup: Setup) -> Iterator[Result]:
    """What each choice in the training set is worth, with the pose given and with it estimated."""
    studio = studio_recipe(setup)
    classifiers = {
        "Representative faces alone": _trained(setup, replace(studio, takes=0, conditions=STUDIO)),
        "In their members' textures": _frontal(setup)[1],
        "With part of their shapes too": _trained(setup, replace(studio, conditions=FINE_STUDIO)),
        "In their textures, with any camera": _trained(
            setup, replace(recipe(setup), lamps=13, stages=1)
        ),
    }
    test, files = _frontal_test(setup), _photographed(setup)
    rows: list[list[Cell]] = []
    for name, classifier in classifiers.items():
        model = setup.scratch / f"saltire-13-{len(rows)}.npz"
        SaltireModel(turn_of(FRONTAL)[None], [classifier], [mean_skin(FRONTAL)]).save(model)
        chosen = [*setup.assignments, "estimate.use=saltire", f"estimate.model={model}"]
        with Pipeline(chosen).run(files) as run:
            lights = [face.light if face else None for face in map(run.faces.get, files)]
        named = [light.lamp_class.index if light and light.lamp_class else -1 for light in lights]
        through = float(np.mean(test.lamps == named))
        machines = classifier.first
        rows.append([name, machines.penalty, machines.gamma, accuracy(classifier, test), through])
    yield Table(
        f"13 lamps, frontal: {len(files)} pictures of unseen heads",
        {"Training set": TEXT, "C": "{:g}", "Gamma": "{:g}"}
        | dict.fromkeys(("Pose and region given", "Through the graph"), _ACCURACY),
        rows,
        "In the graph, faces are 100 px wide in noisy JPEGs, and one that is missed counts wrong.",
    )


def poses(setup: Setup) -> Iterator[Result]:
    """The paper's Table 2."""
    groups = heads(setup).training, heads(setup).testing
    searched, rows = _frontal(setup)[1], []
    for pan_deg in _PANS_DEG[:: 2 if setup.quick else 1]:
        for tilt_deg in (0,) if setup.quick else _TILTS_DEG:
            pose = Pose(pan_deg, tilt_deg, 0)
            own = studio_recipe(setup, pose)
            classifier = searched if pose == FRONTAL else _trained(setup, own, searched)
            scores = [accuracy(classifier, pictures_of(each, pose, LAMPS[13])) for each in groups]
            rows.append([pan_deg, tilt_deg, *scores])
    yield Table(
        f"13 lamps by pose: {len(groups[0])} training heads (I) and {len(groups[1])} others (II)",
        {"Pan": "{}°", "Tilt": "{}°", "Group I": _ACCURACY, "Group II": _ACCURACY},
        rows,
    )


def features(setup: Setup) -> Iterator[Result]:
    """The paper's Table 1. Each feature has its own grid search."""
    examples, test = _frontal(setup)[0], _frontal_test(setup)
    kinds: dict[str, Callable[[Pixels], Floats]] = {
        "Saltire over cross": lambda region: feature(sample_lines(region)),
        "All pixels of the region": lambda region: feature(region.astype(np.float32)),
        "Histograms of 4×4 partitions": _histograms,
    }
    rows = []
    for name, of in kinds.items():
        problem = Problem(np.array(list(map(of, examples.regions))), examples.lamps, examples.faces)
        machines = train_machines(problem, "elimination", None)
        named = [by_elimination(machines.codes, machines.decisions(of(r))) for r in test.regions]
        rows.append((name, len(machines.mean), float(np.mean(test.lamps == named))))
    columns = {"Feature": TEXT, "Length": COUNT, "Accuracy": _ACCURACY}
    yield Table("Features: 13 lamps, frontal, unseen heads", columns, rows)


def multiclass(setup: Setup) -> Iterator[Result]:
    examples, searched = _frontal(setup)
    rows = []
    for scheme in DECODERS:
        classifier = train_classifier(examples, LAMPS[13], 1, scheme, searched)
        score = accuracy(classifier, _frontal_test(setup))
        rows.append((scheme, classifier.first.codes.shape[1], score))
    columns = {"Scheme": TEXT, "SVMs": COUNT, "Accuracy": _ACCURACY}
    yield Table("Multi-class schemes: 13 lamps, frontal, unseen heads", columns, rows)


def expressions(setup: Setup) -> Iterator[Result]:
    """Section 6.4, and the future work: the same test heads, trained without and with."""
    ict, skins, first = heads(setup).ict, SkinModel.load(), len(heads(setup).training)
    offsets = expression_offsets(ict)
    classifiers = {}
    for name, plain in (("15 lamps", recipe(setup)), ("13 lamps", studio_recipe(setup))):
        classifiers[name] = searched = (
            _trained(setup, plain) if plain.stages == 2 else _frontal(setup)[1]
        )
        expressive = _trained(setup, replace(plain, expressions=offsets), searched)
        classifiers[f"{name}, trained with"] = expressive
    scores = {}
    for name, mix in {"neutral": {}, **EXPRESSIONS}.items():
        scans = []
        for number, neutral in enumerate(heads(setup).testing, first):
            scan = invent_scan(ict, skins, np.random.default_rng([heads(setup).seed, number]), mix)
            # A run draws the region from the face at rest.
            scans.append(replace(scan, points_cm=neutral.points_cm))
        tests = {count: pictures_of(scans, FRONTAL, lamps) for count, lamps in LAMPS.items()}
        scores[name] = [accuracy(c, tests[len(c.lamps)]) for c in classifiers.values()]
    scores["all but neutral"] = np.mean([scores[name] for name in EXPRESSIONS], axis=0).tolist()
    yield Table(
        "Expressions: frontal, unseen heads",
        {"Expression": TEXT} | dict.fromkeys(classifiers, _ACCURACY),
        [[name, *each] for name, each in scores.items()],
        "The 15 lamps are classified in two stages.",
    )


def _trained(setup: Setup, how: Recipe, like: Classifier | None = None) -> Classifier:
    examples = rendered_examples(clustering(setup).clusters, how)
    return train_classifier(examples, LAMPS[how.lamps], how.stages, how.multiclass, like)


@cache
def _frontal(setup: Setup) -> tuple[Examples, Classifier]:
    examples = rendered_examples(clustering(setup).clusters, studio_recipe(setup))
    return examples, train_classifier(examples, LAMPS[13], 1, "elimination")


@cache
def _frontal_test(setup: Setup) -> Examples:
    return pictures_of(heads(setup).testing, FRONTAL, LAMPS[13])


def _photographed(setup: Setup) -> list[Path]:
    """The same heads and lamps as whole pictures."""
    rng, files = np.random.default_rng(setup.seed), list[Path]()
    for scan in heads(setup).testing:
        for rgb in whole_pictures(scan, FRONTAL, LAMPS[13], rng)[1]:
            files.append(save_jpeg(setup.scratch / f"saltire-{len(files)}.jpg", rgb))
    return files


def _histograms(region: Pixels) -> Floats:
    """Of levels relative to the region's own mean and spread, as the other features have them."""
    levels = feature(region.astype(np.float32)) * len(region)
    bins = np.clip((levels + 2.5) / 5 * _BINS, 0, _BINS - 1).astype(int)
    rows, columns = np.indices(region.shape).reshape(2, -1) * _PARTITIONS // len(region)
    counts = np.bincount(
        (rows * _PARTITIONS + columns) * _BINS + bins, None, _PARTITIONS**2 * _BINS
    )
    return feature(counts.astype(np.float32))
