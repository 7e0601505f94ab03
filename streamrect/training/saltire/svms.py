"""Trains the support vector machines with scikit-learn (sections 5.3, 5.4 and 6.3)."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, StratifiedKFold
from sklearn.svm import SVC

from streamrect.arrays import Floats, Indices
from streamrect.face.saltire.classifier import Classifier
from streamrect.face.saltire.feature import VERTICAL, feature, sample_lines
from streamrect.face.saltire.lamps import COLUMNS
from streamrect.face.saltire.svm import Machines, Multiclass, leads
from streamrect.training.saltire.pictures import Examples

FOLDS = 5
_COMPONENTS = 64
_STEP = 1 / 128
"""Support vectors are rounded to this, so that they compress. Features are of length 1."""
_SEARCHED_PICTURES = 1500
_GRID = [{"gamma": [2.0**g], "C": [2.0**c]} for g in (-3, -1, 1, 3) for c in (1, 3, 5, 7)]
"""The smoothest machines come first, and so win a tie."""


@dataclass(frozen=True, eq=False)
class Problem:
    features: Floats
    labels: Indices
    faces: Indices


def train_classifier(
    examples: Examples,
    lamps: Floats,
    stages: int,
    multiclass: Multiclass,
    like: Classifier | None = None,
) -> Classifier:
    """C and gamma come from a grid search, unless `like` has been through one."""
    lines = [sample_lines(region) for region in examples.regions]
    rows, columns = np.divmod(examples.lamps, COLUMNS)
    whole = np.array([feature(each) for each in lines])
    problem = Problem(whole, examples.lamps if stages == 1 else columns, examples.faces)
    first = train_machines(problem, multiclass, like.first if like else None)
    if stages == 1:
        return Classifier(lamps, multiclass, first)
    problem = Problem(np.array([feature(each[VERTICAL]) for each in lines]), rows, examples.faces)
    second = train_machines(problem, multiclass, like.second if like else None)
    return Classifier(lamps, multiclass, first, second)


def train_machines(problem: Problem, multiclass: Multiclass, like: Machines | None) -> Machines:
    count = min(_COMPONENTS, *problem.features.shape)
    pca = PCA(count, svd_solver="randomized", random_state=0).fit(problem.features)
    # Rounded as they are stored, so that the machines are trained on what a run computes with.
    mean, basis = _halved(pca.mean_), _halved(pca.components_)
    points = np.rint((problem.features - mean) @ basis.T / _STEP) * _STEP
    classes, labels = np.unique(problem.labels, return_inverse=True)
    penalty, gamma = (
        (like.penalty, like.gamma) if like else grid_search(points, labels, problem.faces)
    )

    codes = _ecoc_codes(len(classes)) if multiclass == "ecoc" else _pair_codes(len(classes))
    coefficients = np.zeros((len(points), codes.shape[1]), np.float32)
    intercepts = np.zeros(codes.shape[1], np.float32)
    for dichotomy, sides in enumerate(codes[labels].T):
        used = np.flatnonzero(sides)
        svc = SVC(C=penalty, gamma=gamma).fit(points[used], sides[used])
        coefficients[used[svc.support_], dichotomy] = svc.dual_coef_[0]
        intercepts[dichotomy] = svc.intercept_[0]
    kept = coefficients.any(axis=1)
    support, coefficients = points[kept], coefficients[kept]
    kernel = np.exp(-gamma * cdist(points, support, "sqeuclidean"))
    usual = (kernel[labels == k].mean(axis=0) @ coefficients for k in range(len(classes)))
    typical = [leads(codes, decisions + intercepts)[k] for k, decisions in enumerate(usual)]
    return Machines(
        classes,
        codes,
        mean,
        basis,
        support,
        coefficients,
        intercepts,
        gamma,
        penalty,
        np.array(typical),
    )


def grid_search(points: Floats, labels: Indices, faces: Indices) -> tuple[float, float]:
    """The C and gamma that score best in five-fold cross-validation."""
    if not labels.any():
        return 1.0, 1.0  # A single class needs no machine.
    shuffled = np.random.default_rng(0).permutation(len(points))
    by_class = [shuffled[labels[shuffled] == label] for label in np.unique(labels)]
    by_class = [own[: _SEARCHED_PICTURES // len(by_class)] for own in by_class]
    used = np.concatenate(by_class)
    if all(len(np.unique(faces[own])) >= FOLDS for own in by_class):
        folds = StratifiedGroupKFold(FOLDS).split(used, labels[used], faces[used])
    else:  # With too few faces to hold any out, the folds divide the pictures.
        folds = StratifiedKFold(FOLDS).split(used, labels[used])
    search = GridSearchCV(SVC(), _GRID, cv=folds, refit=False)
    best = search.fit(points[used], labels[used]).best_params_
    return best["C"], best["gamma"]


def _pair_codes(count: int) -> Indices:
    """One against one."""
    pairs = list(combinations(range(count), 2))
    codes = np.zeros((count, len(pairs)), np.int8)
    for dichotomy, pair in enumerate(pairs):
        codes[pair, dichotomy] = 1, -1
    return codes


def _ecoc_codes(count: int) -> Indices:
    """Of many random codes of 10 log₂ `count` bits, the one whose nearest words differ most."""
    splits = 2 ** (count - 1) - 1
    bits = min(splits, math.ceil(10 * math.log2(count)))
    rng = np.random.default_rng(0)

    def drawn() -> Indices:
        numbers = 1 + rng.choice(splits, bits, replace=False)
        return np.where(numbers >> np.arange(count)[:, None] & 1, 1, -1)

    def likeness(codes: Indices) -> int:
        return int((codes @ codes.T - 2 * bits * np.eye(count)).max())

    return min((drawn() for _ in range(500)), key=likeness).astype(np.int8)


def _halved(array: Floats) -> Floats:
    return array.astype(np.float16).astype(np.float32)
