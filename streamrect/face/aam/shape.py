"""The points that outline a face's features. A shape is one complex number, x + iy, for each."""

import numpy as np

from streamrect.arrays import Floats

# Numbers in the scheme "mesh468". Each pair has its point on the picture's left first.
_OUTLINE_PAIRS = [
    (109, 338), (103, 332), (21, 251), (127, 356), (93, 323), (58, 288), (136, 365), (149, 378),
    (148, 377),
]  # fmt: skip
_INNER_PAIRS = [
    # Eyes
    (33, 263), (160, 387), (158, 385), (133, 362), (153, 380), (144, 373),
    # Brows
    (70, 300), (63, 293), (105, 334), (66, 296), (107, 336), (53, 283), (65, 295), (55, 285),
    # Nose
    (122, 351), (236, 456), (198, 420), (129, 358), (115, 344), (98, 327),
    # Lips
    (61, 291), (40, 270), (37, 267), (84, 314), (91, 321), (81, 311), (178, 402),
    # Forehead, cheeks and chin
    (104, 333), (143, 372), (116, 345), (118, 347), (100, 329), (205, 425), (187, 411),
    (216, 436), (214, 434), (194, 418),
]  # fmt: skip
_OUTLINE_MIDDLE = [10, 152]
_INNER_MIDDLE = [151, 9, 168, 197, 5, 4, 1, 2, 0, 13, 14, 17, 200]

_left, _right = np.array(_OUTLINE_PAIRS + _INNER_PAIRS).T
POINTS = np.concatenate([_left, _right, _OUTLINE_MIDDLE, _INNER_MIDDLE])
OTHER_SIDE = np.concatenate(
    [np.roll(np.arange(2 * len(_left)), len(_left)), np.arange(2 * len(_left), len(POINTS))]
)
"""For each point, the place of its twin among `POINTS`."""
ON_OUTLINE = np.isin(POINTS, [*np.ravel(_OUTLINE_PAIRS), *_OUTLINE_MIDDLE])


def from_mesh(points_px: Floats) -> Floats:
    shape: Floats = points_px[POINTS, 0] + 1j * points_px[POINTS, 1]
    return shape


def to_mesh(shape: Floats) -> Floats:
    """As x and y, under their numbers in "mesh468". The scheme's other points are NaN."""
    points = np.full((468, 2), np.nan)
    points[POINTS] = to_xy(shape)
    return points


def to_xy(shape: Floats) -> Floats:
    return np.stack([shape.real, shape.imag], axis=-1)


def to_vector(shape: Floats) -> Floats:
    """Every x, and then every y."""
    return np.concatenate([shape.real, shape.imag], axis=-1)


def from_vector(vector: Floats) -> Floats:
    shape: Floats = vector[..., : len(POINTS)] + 1j * vector[..., len(POINTS) :]
    return shape


def mirror(shape: Floats, width: float = 0.0) -> Floats:
    """The shape that a picture of that width shows in a mirror."""
    mirrored: Floats = width - shape[..., OTHER_SIDE].conj()
    return mirrored


def similarity(shape: Floats, target: Floats) -> tuple[complex, complex]:
    """The `turn` and `shift` for which `turn * shape + shift` comes nearest to the target."""
    centred = shape - shape.mean()
    turn = complex(np.vdot(centred, target) / np.vdot(centred, centred))
    return turn, complex(target.mean() - turn * shape.mean())


def aligned(shape: Floats, target: Floats) -> Floats:
    turn, shift = similarity(shape, target)
    return turn * shape + shift
