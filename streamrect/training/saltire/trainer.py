"""From heads, and any labelled pictures, to a model: the paper's Figure 1."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamrect.arrays import Floats
from streamrect.boxes import transform
from streamrect.errors import UsageError
from streamrect.face.chart import GRID, from_texture, normals
from streamrect.face.head import load_head
from streamrect.face.landmarks import SCHEME
from streamrect.face.saltire.classifier import Classifier
from streamrect.face.saltire.feature import sample_lines
from streamrect.face.saltire.lamps import LAMPS
from streamrect.face.saltire.model import SaltireModel
from streamrect.face.saltire.region import REGION_SIZE, to_region
from streamrect.face.saltire.strength import Skin
from streamrect.face.saltire.svm import Multiclass
from streamrect.face.scheme import Y_UP
from streamrect.face.tone import LUMA
from streamrect.frame import Pose
from streamrect.training.head import Progress
from streamrect.training.raster import rasterize
from streamrect.training.saltire.clustering import Cluster
from streamrect.training.saltire.pictures import Conditions, Examples, training_set, turn_of
from streamrect.training.saltire.resampling import grid_triangles
from streamrect.training.saltire.svms import FOLDS, train_classifier

_PITCHES_BY_YAW = {
    0: (0, -20, 20, -40, 40),
    20: (0, -20, 20, -40, 40),
    40: (0, -30, 30),
    60: (0, -40, 40),
    80: (0,),
}
POSES = tuple(Pose(y, p, 0) for y, pitches in _PITCHES_BY_YAW.items() for p in pitches)
"""Toward profile a nod only tilts the picture, so fewer pitches are needed."""


@dataclass(frozen=True)
class Recipe:
    lamps: int = 15
    stages: int = 2
    multiclass: Multiclass = "elimination"
    takes: int = 280
    """Sittings for each pose."""
    poses: tuple[Pose, ...] = POSES
    conditions: Conditions = field(default_factory=Conditions)
    expressions: Sequence[Floats] = ()
    seed: int = 0


def train_saltire(
    clusters: Sequence[Cluster],
    recipe: Recipe,
    progress: Progress,
    pictures: Mapping[int, Examples] | None = None,
) -> SaltireModel:
    """`pictures` holds real examples, by the number of their pose."""
    lamps = LAMPS[recipe.lamps]
    classifiers: dict[Pose, Classifier] = {}
    searched = None
    numbered = enumerate(recipe.poses)
    for number, pose in progress(numbered, description="Poses", total=len(recipe.poses)):
        parts = [pictures[number]] if pictures and number in pictures else []
        if clusters:
            parts.append(rendered_examples(clusters, recipe, number))
        if parts and (examples := _usable(parts)):
            # As in the paper, one grid search serves every pose.
            trained = train_classifier(examples, lamps, recipe.stages, recipe.multiclass, searched)
            classifiers[pose], searched = trained, searched or trained
    if not classifiers:
        raise UsageError(
            f"too few pictures: one pose needs {FOLDS} or more under each of two lamp classes"
        )
    turns = np.array([turn_of(pose) for pose in classifiers])
    return SaltireModel(turns, list(classifiers.values()), list(map(mean_skin, classifiers)))


def rendered_examples(clusters: Sequence[Cluster], recipe: Recipe, pose: int = 0) -> Examples:
    rng, lamps = np.random.default_rng([recipe.seed, pose]), LAMPS[recipe.lamps]
    return training_set(
        clusters,
        recipe.poses[pose],
        lamps,
        recipe.takes,
        recipe.conditions,
        rng,
        recipe.expressions,
    )


def mean_skin(pose: Pose) -> Skin:
    """The head model's mean face at a pose, under the 22 lines."""
    head, turn = load_head(), turn_of(pose)
    chart = head.chart
    seen = chart.mean.reshape(-1, 3) @ turn.T * Y_UP
    seen[:, :2] = transform(to_region(head.scheme(SCHEME).mean @ turn.T * Y_UP), seen[:, :2])
    facing = normals(chart.mean[..., 2].copy()) @ turn.T
    values = np.dstack([facing, from_texture(chart.mean_face) @ LUMA, chart.skin])
    image, _ = rasterize(seen, grid_triangles(GRID), values.reshape(-1, 5), REGION_SIZE)
    lines = sample_lines(image).reshape(-1, 5)
    weights = lines[:, 4] ** 4
    return Skin(lines[:, :3], np.maximum(lines[:, 3], 0.01), weights / weights.sum())


def _usable(parts: Iterable[Examples]) -> Examples | None:
    """Joined, less the lamps with too few pictures to cross-validate. None if one lamp is left."""
    regions, lamps, faces = map(
        np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)
    )
    kept = np.bincount(lamps)[lamps] >= FOLDS
    if len(np.unique(lamps[kept])) < 2:
        return None
    return Examples(regions[kept], lamps[kept], faces[kept])
