"""The reconstruction residual, and the two ways to find where it is least.

Equation and step numbers are the paper's.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.polynomial import polyval

from streamrect.arrays import Floats, Indices
from streamrect.face.residual.gallery import Axis, Gallery

_NEIGHBOURS = 6
"""The k of step 1(b)."""
Kernels = tuple[float, float]
"""Equation 4's standard deviation, for yaw and for the rest. λ is 2 × its square."""
KERNELS_DEG: Kernels = (27.0, 14.0)
_NARROWEST_KERNEL = 0.6
"""In the gallery's steps, so that the curve reaches past halfway to the next value."""
_RIDGE = 0.001
"""Of the mean distance to a face. It keeps C invertible where two faces are alike."""
_HOLD = 1.15
"""On a track, a residual up to this many times the least counts as just as low."""


@dataclass(frozen=True, eq=False)
class Curve:
    """The residual against one variable."""

    values_deg: Floats
    boundary: Floats
    """The least residual that was sampled at each value."""
    start_deg: float
    """The x_min of equation 4."""
    kernel_deg: float
    coefficients: Floats
    """The β of equation 3, for x measured from the start in kernel widths."""

    def __call__(self, x_deg: Floats) -> Floats:
        y: Floats = polyval((x_deg - self.start_deg) / self.kernel_deg, self.coefficients)
        return y


@dataclass(frozen=True, eq=False)
class Minimum:
    angles_deg: Floats
    """Yaw, pitch, azimuth and elevation."""
    residual: float
    """The least of those computed."""
    strength: float
    """That of the gallery's lamps, mixed by the weights of that reconstruction."""
    curves: tuple[Curve, ...] = ()

    @property
    def next_start_deg(self) -> Floats:
        """The estimate, held back halfway. Undamped, it swings to and fro on a still picture."""
        starts_deg = [curve.start_deg for curve in self.curves] or self.angles_deg
        halfway_deg: Floats = (self.angles_deg + starts_deg) / 2
        return halfway_deg


def reconstruct(z: Floats, faces: Floats) -> tuple[Floats, Floats]:
    """Equation 1 for each condition of (conditions, people, scores): R, and the weights W."""
    differences = z - faces
    c = (differences @ differences.transpose(0, 2, 1)).astype(float)
    people = faces.shape[1]
    ridge = _RIDGE * np.einsum("cii->c", c) / people + 1e-12
    w = np.linalg.solve(c + ridge[:, None, None] * np.eye(people), np.ones(people))
    w /= w.sum(axis=1, keepdims=True)
    return np.vecdot(w, np.vecdot(c, w[:, None])), w


def brute_force(gallery: Gallery, z: Floats) -> Minimum:
    """Section 3.1: the condition with the least residual."""
    residuals, weights = reconstruct(z, gallery.faces)
    best = residuals.argmin()
    strength = _strength(gallery, best, weights[best])
    return Minimum(gallery.conditions_deg[best], float(residuals[best]), strength)


def regression(
    gallery: Gallery, z: Floats, kernels_deg: Kernels = KERNELS_DEG, last_deg: Floats | None = None
) -> Minimum:
    """Algorithm 1. On a track, `last_deg` is the `next_start_deg` of the frame before."""
    # 1. Residuals of the nearest neighbours along each variable.
    sampled = neighbours(gallery, z)
    residuals = np.full(len(gallery.faces), np.inf)
    residuals[sampled], weights = reconstruct(z, gallery.faces[sampled])

    # 2. A curve through the lower boundary, for each variable.
    curves = []
    for index, axis in enumerate(gallery.axes):
        boundary = lower_boundary(axis, residuals)
        start_deg = _start(axis, boundary, np.nan if last_deg is None else last_deg[index])
        kernel_deg = max(kernels_deg[index > 0], _NARROWEST_KERNEL * axis.step_deg)
        curves.append(fit_curve(axis.values_deg, boundary, start_deg, kernel_deg))

    # 3. The bounded minimum of each curve.
    angles_deg = np.array([bounded_minimum(curve) for curve in curves])
    best = residuals.argmin()
    strength = _strength(gallery, best, weights[residuals[sampled].argmin()])
    return Minimum(angles_deg, float(residuals[best]), strength, tuple(curves))


def regression_twice(
    gallery: Gallery, z: Floats, kernels_deg: Kernels = KERNELS_DEG, last_deg: Floats | None = None
) -> Minimum:
    """Algorithm 1, and then again for the lamp alone, at the pose that it found.

    This is not in the paper. Between a sparse gallery's poses, the first pass takes some of the
    head's turn for a turn of the lamp.
    """
    first = regression(gallery, z, kernels_deg, last_deg)
    if (posed := gallery.at_pose(*first.angles_deg[:2])) is None:
        return first
    second = regression(posed, z, kernels_deg, last_deg)
    return replace(second, curves=first.curves[:2] + second.curves[2:])


def neighbours(gallery: Gallery, z: Floats) -> Indices:
    """Steps 1(a) and (b): at each value of each variable, the k conditions nearest to z.

    A condition stands for its pictures by their mean, which ranks by pose and lamp, not by person.
    """
    differences = gallery.mean_faces - z
    distances = np.vecdot(differences, differences)
    nearest = [
        members[distances[members].argsort()[:_NEIGHBOURS]]
        for axis in gallery.axes
        for members in axis.members
    ]
    return np.unique(np.concatenate(nearest))


def lower_boundary(axis: Axis, residuals: Floats) -> Floats:
    boundary = np.full(len(axis.values_deg), np.inf)
    np.minimum.at(boundary, axis.which, residuals)
    return boundary


def fit_curve(values_deg: Floats, y: Floats, start_deg: float, kernel_deg: float) -> Curve:
    """Equations 3 and 4: a cubic, or what fewer than four values allow."""
    if len(y) == 1:
        return Curve(values_deg, y, start_deg, kernel_deg, y)
    x = (values_deg - start_deg) / kernel_deg
    root_w = np.exp(-(x**2) / 4)
    powers = np.vander(x, min(4, len(x)), increasing=True)
    beta = np.linalg.lstsq(powers * root_w[:, None], y * root_w)[0]
    return Curve(values_deg, y, start_deg, kernel_deg, beta)


def bounded_minimum(curve: Curve) -> float:
    """Equation 5. A cubic is least at a bound or where it is level, so nothing need iterate.

    The bounds are the gallery's, and one kernel width: past that the curve is extrapolation.
    """
    if len(curve.values_deg) == 1:
        return curve.start_deg
    start, width = curve.start_deg, curve.kernel_deg
    low, high = max(curve.values_deg[0], start - width), min(curve.values_deg[-1], start + width)
    _, b1, b2, b3 = [*curve.coefficients.tolist(), 0, 0][:4]
    # The root of g' at which g curves up, in a form that holds for a parabola too.
    divisor = b2 + math.sqrt(max(b2 * b2 - 3 * b1 * b3, 0))
    level = start - width * b1 / divisor if divisor else start
    candidates = np.array([start, low, high, min(max(level, low), high)])
    return float(candidates[curve(candidates).argmin()])


def _start(axis: Axis, boundary: Floats, last_deg: float) -> float:
    """Where the residual is least; or, on a track, the nearest place where it is nearly so.

    The kernel is then centred between the gallery's values, where the head is, and the track does
    not hop to a far minimum that is only a little lower.
    """
    if math.isnan(last_deg):
        return float(axis.values_deg[boundary.argmin()])
    low_deg = axis.values_deg[boundary <= _HOLD * boundary.min() + 1e-9]
    nearest_deg, reach_deg = low_deg[np.abs(low_deg - last_deg).argmin()], axis.step_deg / 2
    return float(min(max(last_deg, nearest_deg - reach_deg), nearest_deg + reach_deg))


def _strength(gallery: Gallery, condition: np.integer, weights: Floats) -> float:
    strengths = gallery.strengths[condition]
    return float(np.clip(weights @ strengths, strengths.min(), strengths.max()))
