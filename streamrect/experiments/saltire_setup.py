"""What the experiments on Zhang et al.'s method share: the 320 heads, and their test pictures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

import numpy as np

from streamrect.arrays import Floats
from streamrect.experiments.results import Setup
from streamrect.face.saltire.classifier import Classifier
from streamrect.face.saltire.feature import sample_lines
from streamrect.frame import Pose
from streamrect.training.ict import IctHead, load_ict
from streamrect.training.saltire.clustering import Clustering, cluster_faces
from streamrect.training.saltire.pictures import Conditions, Examples, photograph
from streamrect.training.saltire.resampling import resample
from streamrect.training.saltire.trainer import Recipe
from streamrect.training.scans import Scan, invent_scans

T = TypeVar("T")

FRONTAL = Pose(0, 0, 0)
STUDIO = Conditions(
    gamma=(2.2, 2.2),
    ambient=(0.2, 0.2),
    gloss=(1, 1),
    exposure=(1, 1),
    noise_levels=3,
    turn_deg=0,
    slip=0,
)
"""The camera of the rendered test pictures. As in the paper, pose and face region are given."""


@dataclass(frozen=True, eq=False)
class Heads:
    ict: IctHead
    seed: int
    training: list[Scan]
    """The paper's group I. With seed 0 they are the shipped model's."""
    testing: list[Scan]
    """Group II."""


@cache
def heads(setup: Setup) -> Heads:
    ict = load_ict(setup.dataset("heads/ict"))
    if setup.quick:
        few = list(invent_scans(ict, 24, setup.seed + 1))
        return Heads(ict, setup.seed + 1, few[:20], few[20:])
    every = list(invent_scans(ict, 256 + 64, setup.seed))
    return Heads(ict, setup.seed, every[:256], every[256:])


@cache
def clustering(setup: Setup) -> Clustering:
    return cluster_faces([resample(scan) for scan in heads(setup).training], setup.seed)


def recipe(setup: Setup) -> Recipe:
    """That of `streamrect train saltire`."""
    return Recipe(takes=25 if setup.quick else Recipe.takes, seed=setup.seed)


def studio_recipe(setup: Setup, pose: Pose = FRONTAL) -> Recipe:
    """13 lamps at one pose, and the test pictures' camera, as in the paper's section 6.1."""
    conditions = replace(STUDIO, turn_deg=3, slip=0.02)
    return replace(recipe(setup), lamps=13, stages=1, poses=(pose,), conditions=conditions)


def pictures_of(scans: Sequence[Scan], pose: Pose, lamps: Floats) -> Examples:
    """Each whole head, as it was before resampling, under each lamp."""
    rng = np.random.default_rng(0)
    regions = [each for scan in scans for each in photograph(scan, pose, lamps, STUDIO, rng)]
    faces, classes = np.divmod(np.arange(len(regions)), len(lamps))
    return Examples(np.array(regions), classes, faces)


def accuracy(classifier: Classifier, test: Examples) -> float:
    named = [classifier.classify(sample_lines(region)).lamp for region in test.regions]
    return float(np.mean(test.lamps == named))


def silently(items: Iterable[T], /, *, description: str, total: int) -> Iterable[T]:
    return items
