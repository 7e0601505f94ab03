"""Fits one class's appearance model to a face, starting from the landmarks."""

from functools import lru_cache

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.face.aam.model import Appearance
from streamrect.face.aam.patch import Patch
from streamrect.face.aam.shape import aligned, from_vector, similarity, to_vector
from streamrect.face.aam.warp import Warp, sample

_STEPS = 3
_DOUBT = 0.5
"""How far the landmarks are taken to be off, in standard deviations of each mode of shape."""
_DOUBT_SHIFT, _DOUBT_TURN = 0.008, 0.02
"""The same for their place, in sides of the frame, and for their size and tilt."""
_INDEPENDENT_VALUES = 150
"""Neighbouring texels err together, so thousands of them carry about this much evidence."""


def refine(warp: Warp, model: Appearance, patch: Patch) -> Floats:
    """The shape near the landmarks whose texture the model explains best.

    Gauss-Newton on the part of the texture that lies outside the span of its modes, with a
    Gaussian prior around the start. Texels' positions are linear in the shape, so the Jacobian is
    the picture's gradient along each mode.
    """
    modes, texel_modes = _motions(warp, model)
    turn, _ = similarity(from_vector(model.shape.mean), patch.shape)
    moves = np.complex64(turn) * texel_modes
    start = warp.coarse_positions(patch.shape).ravel()[model.texels]
    known = patch.known(warp, patch.shape).ravel()[model.texels].repeat(3)
    slopes = [cv2.Sobel(patch.coarse, -1, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1))]
    basis = model.texture.modes * known
    inverse = np.linalg.pinv(basis @ basis.T, hermitian=True)

    def unexplained(vectors: Floats) -> Floats:
        rest: Floats = vectors * known - vectors @ basis.T @ inverse @ basis
        return rest

    weights = np.zeros(len(modes), np.float32)
    for _ in range(_STEPS):
        at = (start + weights @ moves)[None]
        error = unexplained(sample(patch.coarse, at).ravel() - model.texture.mean)
        dx, dy = (sample(slope, at).ravel() for slope in slopes)
        jacobian = unexplained(moves.real.repeat(3, 1) * dx + moves.imag.repeat(3, 1) * dy)
        prior = error @ error / _INDEPENDENT_VALUES + 1e-6
        normal = jacobian @ jacobian.T + prior * np.eye(len(modes))
        weights -= np.linalg.solve(normal, jacobian @ error + prior * weights)
    refined: Floats = patch.shape + turn * (weights @ modes)
    return refined


def weights_of_shape(model: Appearance, shape: Floats) -> Floats:
    """Equation 6's weights, once place, size and tilt are taken out."""
    return model.shape.weights_of(to_vector(aligned(shape, from_vector(model.shape.mean))))


@lru_cache(maxsize=64)
def _motions(warp: Warp, model: Appearance) -> tuple[Floats, Floats]:
    """Each way in which the shape may move by one doubt: at its points, and at the texels."""
    mean = from_vector(model.shape.mean)
    rigid = np.array([np.full_like(mean, _DOUBT_SHIFT), _DOUBT_TURN * (mean - mean.mean())])
    modes = np.concatenate([rigid, 1j * rigid, _DOUBT * from_vector(model.shape.modes)])
    return modes, np.array([warp.coarse_positions(mode).ravel()[model.texels] for mode in modes])
