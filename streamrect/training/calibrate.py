"""Learns from trials where the network's points lie on the head, and how to solve for a head."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from streamrect.arrays import Floats, Indices
from streamrect.face import rotation
from streamrect.face.chart import to_grid
from streamrect.face.scheme import Y_UP, Scheme, align, features, morph, view_terms
from streamrect.training.ict import FACE, IctHead
from streamrect.training.trials import EXPRESSIONS, Trial

IDENTITY_COUNT = 30
PARTED = {"jawOpen": 0.14, "eyeWide": 0.3}
"""The chart's expression: lips and lids are parted, to leave room for teeth and eyes."""
_SCORES = 60
_NOISE_CM = 0.5
"""Real faces differ from rendered ones. This much assumed noise keeps the solver off fine cues."""


def kept_modes(ict: IctHead) -> Floats:
    """The identity and expression modes that the head model keeps."""
    expression = [ict.expression[name] for name in EXPRESSIONS]
    return np.concatenate([ict.identity[:IDENTITY_COUNT], expression])


def find_vertices(ict: IctHead, trials: Sequence[Trial]) -> Indices:
    """For each point, the vertex that stays nearest to it over many heads, poses and expressions.

    Parallax settles the depth, and expression tells the upper lip from the lower.
    """
    cost = np.zeros((len(trials[0].points_px), FACE.stop))
    for trial in [trial for trial in trials if trial.sitter.turn[2, 2] > 0.82][:400]:
        sitter = trial.sitter
        shape = ict.shape(sitter.person.identity, sitter.expression)[FACE]
        vertices = sitter.project(shape @ sitter.turn.T)[:, :2]
        cost += (vertices**2).sum(axis=1) - 2 * trial.points_px[:, :2] @ vertices.T
    nearest: Indices = cost.argmin(axis=1)
    return nearest


def vertices_of(ict: IctHead, scheme: Scheme) -> Indices:
    """Those that a calibrated scheme's points were tied to."""
    return np.asarray(KDTree(ict.mean[FACE]).query(scheme.mean)[1])


def calibrate(ict: IctHead, trials: Sequence[Trial], vertices: Indices) -> Scheme:
    mean, modes = ict.mean[vertices], kept_modes(ict)[:, vertices]
    motion_cm = np.linalg.norm(modes[IDENTITY_COUNT:], axis=(0, 2))
    anchors = 1 / (0.5 + motion_cm)
    anchors /= anchors.sum()

    rigids = [align(mean, trial.points_px, anchors) for trial in trials]
    residuals = np.array([rigid.residual_cm.ravel() for rigid in rigids])
    basis = np.linalg.eigh(residuals.T.astype(float) @ residuals)[1].T[::-1][:_SCORES]
    inputs, targets, views, slips = [], [], [], []
    for trial, rigid, scores in zip(trials, rigids, residuals @ basis.T, strict=True):
        sitter = trial.sitter
        identity = sitter.person.identity[:IDENTITY_COUNT]
        expression = np.array([sitter.expression[name] for name in EXPRESSIONS])
        shape = morph(mean, modes, identity, expression) @ sitter.turn.T
        scale, origin = _scale_and_origin(shape[:, :2], (sitter.project(shape) * Y_UP)[:, :2])
        shift = (origin - rigid.origin_px[:2]) @ rigid.rotation[:2] / rigid.px_per_cm
        turn = rotation.to_vector(rigid.rotation.T @ sitter.turn)
        inputs.append(features(scores, rigid.view))
        targets.append([*turn, np.log(scale / rigid.px_per_cm), *shift, *identity, *expression])
        views.append(view_terms(sitter.turn[2]))
        seen_cm = (trial.points_px[:, :2] * Y_UP[:2] - origin) / scale
        slips.append(((seen_cm - shape[:, :2]) @ sitter.turn[:2]).ravel())

    terms = len(views[0])
    noise = np.where(np.arange(len(inputs[0])) < terms, 0.003, _NOISE_CM)
    solver = _ridge(np.array(inputs), np.array(targets), noise)
    slip = _ridge(np.array(views), np.array(slips), np.full(terms, 0.003))
    cells = to_grid(ict.shape(np.zeros(0), PARTED)[vertices])
    single = (array.astype(np.float32) for array in (anchors, basis, solver, slip, cells))
    return Scheme(mean, modes, IDENTITY_COUNT, *single)


def _scale_and_origin(shape_cm: Floats, points_px: Floats) -> tuple[float, Floats]:
    """The scaled orthographic camera that comes nearest to the true one."""
    shape_mean, points_mean = shape_cm.mean(axis=0), points_px.mean(axis=0)
    centred = shape_cm - shape_mean
    scale = float(np.vdot(centred, points_px - points_mean) / np.vdot(centred, centred))
    return scale, points_mean - scale * shape_mean


def _ridge(inputs: Floats, targets: Floats, noise: Floats) -> Floats:
    """Least squares, as if each input had that much noise."""
    inputs = inputs.astype(float)
    return np.linalg.solve(inputs.T @ inputs + len(inputs) * np.diag(noise**2), inputs.T @ targets)
