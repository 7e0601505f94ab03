"""Aligned pictures by condition, and their compression into a gallery."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg import eigh
from sklearn.utils.extmath import randomized_svd

from streamrect.arrays import Floats, Indices, Pixels
from streamrect.face.residual.alignment import SIDE_PX, SIZE, Template
from streamrect.face.residual.gallery import Gallery
from streamrect.training.scene import with_noise

_SCORES = 128
STRAYS = 4000
"""How many spoilt pictures teach the compression what to ignore."""
_COMPONENTS = 200
UNFORESEEN = 0.015
"""What real pictures may add in any one direction, as a share of all the variance of strays."""
_SLIP = 0.04
"""How far each of the three points errs, in distances from the eyes to the mouth."""


@dataclass(frozen=True, eq=False)
class Album:
    template: Template
    conditions_deg: Floats
    """(conditions, variables)."""
    pictures: Pixels
    """(conditions, people, 64, 64)."""
    strengths: Floats
    """(conditions, people)."""
    strays: Pixels
    """More pictures, `spoilt`."""
    stray_conditions: Indices

    def vectors(self, pictures: Pixels) -> Floats:
        return np.array([self.template.normalized(picture) for picture in pictures])


def spoilt(aligned: Pixels, template: Template, rng: np.random.Generator) -> Pixels:
    """As a camera might give it: badly aligned, blurred, noisy and perhaps cut by its edge."""
    places = template.places_px
    slipped = places + rng.normal(0, _SLIP * template.mouth_below_px, places.shape)
    slip = cv2.getAffineTransform(places.astype(np.float32), slipped.astype(np.float32))
    picture = cv2.warpAffine(aligned, slip, SIZE, borderMode=cv2.BORDER_REPLICATE)
    picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.2, 1.2))
    picture = with_noise(picture, rng, rng.uniform(0, 3))
    for side in np.flatnonzero(rng.random(4) < 0.05).tolist():
        np.rot90(picture, side)[: rng.integers(14)] = 0
    return picture


def compress(album: Album, rng: np.random.Generator, unforeseen: float = UNFORESEEN) -> Gallery:
    """Keep the directions in which pictures differ most, against how they differ in one condition.

    The basis is scaled so that the latter differences are small, and the residual is then mostly
    of pose and light. Its rows are even or odd, so a mirror image costs a change of signs.
    """
    count, people = album.pictures.shape[:2]
    chosen = rng.permutation(count * people)[: STRAYS // 2]
    sample = album.vectors(album.pictures.reshape(-1, *SIZE)[chosen])
    errors = album.vectors(album.strays)
    for condition in np.unique(album.stray_conditions):
        mean = album.vectors(album.pictures[condition]).mean(axis=0)
        errors[album.stray_conditions == condition] -= mean

    floor = unforeseen * np.vdot(errors, errors) / len(errors)
    even, odd = (_directions(sample, errors, floor, sign, rng) for sign in (1, -1))
    worth, rows = (np.concatenate(pair) for pair in zip(even, odd, strict=True))
    basis = rows[np.argsort(-worth)[:_SCORES]].astype(np.float32)
    faces = np.array([album.vectors(pictures) @ basis.T for pictures in album.pictures])
    return Gallery(album.conditions_deg, faces, album.strengths, basis, album.template)


def _directions(
    sample: Floats, errors: Floats, floor: float, sign: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The even or the odd directions: each one's ratio of variances, and its row of pixels."""
    half = SIDE_PX // 2
    both = np.concatenate([sample, errors]).reshape(-1, *SIZE)
    folded = (both[..., :half] + sign * both[..., : half - 1 : -1]).reshape(len(both), -1) / 2**0.5
    seed = int(rng.integers(2**31))
    components = randomized_svd(folded, _COMPONENTS, n_iter=2, random_state=seed)[2]
    total, within = (
        part.T @ part / len(part) for part in np.split(folded @ components.T, [len(sample)])
    )
    worth, mixes = eigh(total, within + floor * np.eye(len(within)))
    left = (mixes.T @ components).reshape(-1, SIDE_PX, half) / 2**0.5
    return worth, np.concatenate([left, sign * left[..., ::-1]], axis=2).reshape(len(left), -1)
