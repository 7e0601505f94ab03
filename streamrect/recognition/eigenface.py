"""Eigenfaces (Turk and Pentland 1991): a baseline that shows what frontalization is worth."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.embedder import Embedder

_INNER_FACE = np.s_[25:130, 30:120]
_SIZE = 40, 46
_MOST_COMPONENTS = 200
_MOST_PICTURES = 600
"""To find them from. More would take many seconds, and change little."""


class Eigenface(Embedder):
    """Eigenfaces of the gallery's own pictures. Far weaker than a network."""

    template = "dlib150"
    frontal_share = 1.0

    def embed(self, rgb: Pixels) -> Floats:
        gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[_INNER_FACE]
        levels = cv2.resize(gray, _SIZE, interpolation=cv2.INTER_AREA).ravel().astype(np.float32)
        levels -= levels.mean()
        return levels

    def projection(self, enrolled: Floats) -> Callable[[Floats], Floats]:
        mean = enrolled.mean(axis=0)
        sample = enrolled[:: math.ceil(len(enrolled) / _MOST_PICTURES)]
        eigenfaces = np.linalg.svd(sample - mean, full_matrices=False)[2][:_MOST_COMPONENTS]

        def project(vectors: Floats) -> Floats:
            # By the whole length, so that a picture far from face space matches nobody.
            lengths = np.linalg.norm(vectors - mean, axis=-1, keepdims=True) + 1e-6
            scores: Floats = (vectors - mean) @ eigenfaces.T / lengths
            return scores

        return project
