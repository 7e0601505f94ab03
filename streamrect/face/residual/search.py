"""The reconstruction residual, and the two ways to find where it is least.

Equation and step numbers are the paper's.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.polynomial import polyder, polyroots, polyval, polyvander

from streamrect.arrays import Floats, Indices
from streamrect.face.residual.gallery import Axis, Gallery

_NEIGHBOURS = 6
"""The k of step 1(b)."""
KERNEL_DEG = 27.0
"""The standard deviation of equation 4's kernel, so its λ is twice the square of this."""
_RIDGE = 0.001
"""Of the mean distance to a face. It keeps C invertible where two faces are alike."""
_HOLD = 1.15
"""A track starts from its last estimate while the residual there is this near to the least."""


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
    gallery: Gallery, z: Floats, kernel_deg: float = KERNEL_DEG, last_deg: Floats | None = None
) -> Minimum:
    """Algorithm 1. `last_deg` is the estimate in the frame before, if there was one."""
    # 1. Residuals of the nearest neighbours along each variable.
    sampled = neighbours(gallery, z)
    residuals = np.full(len(gallery.faces), np.inf)
    residuals[sampled], weights = reconstruct(z, gallery.faces[sampled])

    # 2. A curve through the lower boundary, for each variable.
    curves = []
    for index, axis in enumerate(gallery.axes):
        boundary = lower_boundary(axis, residuals)
        start_deg = _start(axis, boundary, np.nan if last_deg is None else last_deg[index])
        curves.append(fit_curve(axis.values_deg, boundary, start_deg, kernel_deg))

    # 3. The bounded minimum of each curve.
    angles_deg = np.array([bounded_minimum(curve) for curve in curves])
    best = residuals.argmin()
    strength = _strength(gallery, best, weights[residuals[sampled].argmin()])
    return Minimum(angles_deg, float(residuals[best]), strength, tuple(curves))


def regression_twice(
    gallery: Gallery, z: Floats, kernel_deg: float = KERNEL_DEG, last_deg: Floats | None = None
) -> Minimum:
    """Algorithm 1, and then again for the lamp alone, at the pose that it found.

    This is not in the paper. Between a sparse gallery's poses, the first pass takes some of the
    head's turn for a turn of the lamp.
    """
    first = regression(gallery, z, kernel_deg, last_deg)
    if (posed := gallery.at_pose(*first.angles_deg[:2])) is None:
        return first
    second = regression(posed, z, kernel_deg, last_deg)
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
    return np.array([residuals[members].min() for members in axis.members])


def fit_curve(values_deg: Floats, y: Floats, start_deg: float, kernel_deg: float) -> Curve:
    """Equations 3 and 4: a cubic, or what fewer than four values allow."""
    if len(y) == 1:
        return Curve(values_deg, y, start_deg, kernel_deg, y)
    x = (values_deg - start_deg) / kernel_deg
    root_w = np.exp(-(x**2) / 4)
    powers = polyvander(x, min(3, len(x) - 1))
    beta = np.linalg.lstsq(powers * root_w[:, None], y * root_w)[0]
    return Curve(values_deg, y, start_deg, kernel_deg, beta)


def bounded_minimum(curve: Curve) -> float:
    """Equation 5. A cubic is least at a bound or where it is level, so nothing need iterate.

    The bounds are the gallery's, and one kernel width: past that the curve is extrapolation.
    """
    if len(curve.values_deg) == 1:
        return curve.start_deg
    low = max(curve.values_deg[0], curve.start_deg - curve.kernel_deg)
    high = min(curve.values_deg[-1], curve.start_deg + curve.kernel_deg)
    level = curve.start_deg + curve.kernel_deg * polyroots(polyder(curve.coefficients)).real
    candidates = np.clip([curve.start_deg, low, high, *level], low, high)
    return float(candidates[curve(candidates).argmin()])


def _start(axis: Axis, boundary: Floats, last_deg: float) -> float:
    """Where the residual is least, unless it is nearly as low at the last estimate.

    The kernel then glides with the head, rather than hopping from one value to the next.
    """
    in_range = axis.values_deg[0] <= last_deg <= axis.values_deg[-1]
    held = in_range and np.interp(last_deg, axis.values_deg, boundary) <= _HOLD * boundary.min()
    return float(last_deg if held else axis.values_deg[boundary.argmin()])


def _strength(gallery: Gallery, condition: np.integer, weights: Floats) -> float:
    strengths = gallery.strengths[condition]
    return float(np.clip(weights @ strengths, strengths.min(), strengths.max()))
