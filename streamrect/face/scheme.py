"""How one landmark network's points correspond to the head model, and the fit that follows.

The points are first laid rigidly over the mean head. What is left over is nearly linear in the
person's shape, their expression and the remaining turn, so one matrix solves for all three. That
matrix is measured on rendered heads, so it also undoes the network's habits: it flattens faces
and understates large turns.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamrect.arrays import Floats
from streamrect.face import rotation
from streamrect.face.chart import ramp
from streamrect.frame import HeadFit

Y_UP = np.array([1, -1, 1], np.float32)
"""Multiplies points to go between the picture's axes and the camera's."""
_USUAL_MISFIT_CM = {3: 0.01, 2: 0.25}
"""By the points' dimensions. 2D detectors place each point by itself, and so miss by more."""
_HANDOVER_COSINES = math.cos(math.radians(42)), math.cos(math.radians(60))


@dataclass(frozen=True, eq=False)
class Alignment:
    """A similarity from the head's centimetres to pixels, with y up."""

    rotation: Floats
    px_per_cm: float
    origin_px: Floats
    residual_cm: Floats
    """(n, 3): the points, taken back to the head's axes, less the shape they were laid over."""

    @property
    def view(self) -> Floats:
        """The direction to the camera, in the head's axes."""
        toward_camera: Floats = self.rotation[2]
        return toward_camera


def align(shape_cm: Floats, points_px: Floats, weights: Floats) -> Alignment:
    """The weighted least-squares similarity (Umeyama 1991). The weights sum to one."""
    points = points_px * Y_UP[: points_px.shape[1]]
    shape_mean, points_mean = weights @ shape_cm, weights @ points
    shape, points = shape_cm - shape_mean, points - points_mean
    weighted = shape * weights[:, None]
    if points.shape[1] == 2:
        # Points without depth take the shape's own, as the best affine camera sees it.
        right, up = np.linalg.solve(weighted.T @ shape, weighted.T @ points).T
        toward = np.cross(right, up)
        points = np.column_stack([points, shape @ toward / np.linalg.norm(toward) ** 0.5])
        points_mean = np.append(points_mean, 0)
    u, spread, vt = np.linalg.svd(points.T @ weighted)
    if np.linalg.det(u @ vt) < 0:
        u[:, 2] *= -1
        spread[2] *= -1
    turn, scale = u @ vt, float(spread.sum() / np.vdot(weighted, shape))
    origin = points_mean - scale * turn @ shape_mean
    return Alignment(turn, scale, origin, points @ (turn / scale) - shape)


def rigid_effects(points: Floats) -> Floats:
    """(6, n, 2): how points move across the view under a small turn, zoom and shift."""
    x, y, z = points.T
    one, zero = np.ones_like(x), np.zeros_like(x)
    return np.array([[zero, z, -y, x, one, zero], [-z, zero, x, y, zero, one]]).transpose(1, 2, 0)


def view_terms(view: Floats) -> Floats:
    """A polynomial basis for anything that changes smoothly with the view."""
    x, y, _ = view.tolist()
    xx = x * x
    return np.array([1, x, xx, y, x * y, y * y, xx * x, xx * y, xx * xx, xx * xx * x], np.float32)


def features(scores: Floats, view: Floats) -> Floats:
    """The solver's input: each principal score of the residual may count differently by view."""
    terms = view_terms(view)
    return np.concatenate([terms, (terms[:3, None] * scores).ravel()])


@dataclass(frozen=True, eq=False)
class Scheme:
    mean: Floats
    """(n, 3): where each point lies on the mean head."""
    modes: Floats
    """(identity + expression modes, n, 3)."""
    identity_count: int
    anchors: Floats
    """(n,): weights for the rigid fit, high where expression moves the face least."""
    basis: Floats
    """(scores, 3n): the residual's principal components."""
    solver: Floats
    """From `features` to turn (3), log scale, shift (3), identity and expression."""
    slip: Floats
    """(view terms, 3n): how far the network's points lie from their true places, by view."""
    cells: Floats
    """(n, 2): where each point lies in the face chart."""

    @cached_property
    def frontal_slip_cm(self) -> Floats:
        slip: Floats = self.slip[0].reshape(-1, 3)
        return slip

    @staticmethod
    def handed_over(view: Floats) -> float:
        """How far the profile network has taken over. Its points do not slip as the head turns."""
        return float(ramp(view[2], *_HANDOVER_COSINES))

    def expected_cm(self, head: HeadFit, view: Floats) -> Floats:
        """Where the network would put its points on this head, seen from a direction."""
        shape = morph(self.mean, self.modes, head.identity, head.expression)
        points: Floats = shape + self.slip_cm(view)
        return points

    def slip_cm(self, view: Floats) -> Floats:
        slip: Floats = (view_terms(view) @ self.slip).reshape(-1, 3)
        slip += self.handed_over(view) * (self.frontal_slip_cm - slip)
        return slip

    def fit(self, points_px: Floats) -> HeadFit:
        rigid = align(self.mean, points_px, self.anchors)
        residual = rigid.residual_cm.ravel()
        scores = self.basis @ residual
        solution = features(scores, rigid.view) @ self.solver
        origin = rigid.origin_px + rigid.px_per_cm * rigid.rotation @ solution[4:7]
        unexplained = max(float(residual @ residual - scores @ scores), 0)
        return HeadFit(
            rigid.rotation @ rotation.from_vector(solution[:3]),
            rigid.px_per_cm * math.exp(solution[3]),
            (float(origin[0]), -float(origin[1])),
            solution[7 : 7 + self.identity_count],
            solution[7 + self.identity_count :],
            math.sqrt(unexplained / len(self.mean)) / _USUAL_MISFIT_CM[points_px.shape[1]],
        )

    def offsets_px(self, head: HeadFit, points_px: Floats) -> Floats:
        """(n, 2): from each point of a fitted head to where the picture shows it."""
        expected = project(head, self.expected_cm(head, head.rotation[2]))
        offsets: Floats = points_px[:, :2] - expected
        return offsets


def morph(mean: Floats, modes: Floats, identity: Floats, expression: Floats) -> Floats:
    weights = np.concatenate([identity, expression], dtype=np.float32)
    shape: Floats = mean + (weights @ modes.reshape(len(modes), -1)).reshape(mean.shape)
    return shape


def project(head: HeadFit, points_cm: Floats) -> Floats:
    """From the head's axes to pixels, for points of any leading shape."""
    to_px = (head.px_per_cm * head.rotation[:2].T * Y_UP[:2]).astype(np.float32)
    flat = points_cm.reshape(-1, 3) @ to_px + np.array(head.origin_px, np.float32)
    return flat.reshape(*points_cm.shape[:-1], 2)
