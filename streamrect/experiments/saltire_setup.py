"""What the experiments on Zhang et al.'s method share: the 320 heads, and their test pictures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.boxes import Crop
from streamrect.experiments.results import Setup
from streamrect.face.rotation import direction_angles
from streamrect.face.saltire.classifier import Classifier
from streamrect.face.saltire.feature import sample_lines
from streamrect.frame import Light, Pose
from streamrect.training.ict import IctHead, load_ict
from streamrect.training.saltire.clustering import Clustering, cluster_faces
from streamrect.training.saltire.pictures import STEADY_STUDIO, STUDIO, Examples, photograph
from streamrect.training.saltire.resampling import resample
from streamrect.training.saltire.trainer import Recipe
from streamrect.training.scans import Scan, invent_scans
from streamrect.training.scene import FACE_WIDTH_CM, cluttered_backdrop, with_noise
from streamrect.training.studio import Sitting

FRONTAL = Pose(0, 0, 0)
_SIZE = 192, 192
_FACE_PX = 100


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
    return replace(recipe(setup), lamps=13, stages=1, poses=(pose,), conditions=STEADY_STUDIO)


def pictures_of(scans: Sequence[Scan], pose: Pose, lamps: Floats) -> Examples:
    """Each whole head, as it was before resampling, under each lamp."""
    rng = np.random.default_rng(0)
    regions = [each for scan in scans for each in photograph(scan, pose, lamps, STUDIO, rng)]
    faces, classes = np.divmod(np.arange(len(regions)), len(lamps))
    return Examples(np.array(regions), classes, faces)


def whole_pictures(
    scan: Scan, pose: Pose, lamps: Iterable[Floats], rng: np.random.Generator
) -> tuple[Floats, list[Pixels]]:
    """The true landmarks, and a noisy picture before clutter for each lamp."""
    view = Crop(0, 0, _SIZE[0] * FACE_WIDTH_CM / _FACE_PX).to_output(_SIZE[0])
    sitting, pictures = Sitting(scan, pose, view, _SIZE), []
    for toward in lamps:
        lamp = Light(*direction_angles(toward), 1 - STUDIO.ambient[0])
        pictures.append(with_noise(sitting.photograph(lamp, cluttered_backdrop(_SIZE, rng)), rng))
    return sitting.points_px, pictures


def accuracy(classifier: Classifier, test: Examples) -> float:
    named = [classifier.classify(sample_lines(region)).lamp for region in test.regions]
    return float(np.mean(test.lamps == named))
