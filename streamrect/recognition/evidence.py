"""From shots to the one vector that stands for a track."""

import numpy as np

from streamrect.arrays import Floats
from streamrect.embedder import Embedder
from streamrect.errors import UsageError
from streamrect.frame import Shot

MIN_QUALITY = 0.2
"""Poorer shots, such as profiles and blurs, are no likeness and match the wrong people."""
_SELECTIVITY = 4
"""The power of its quality that a shot counts by."""


class Evidence:
    """The mean of a track's shots, by quality.

    It is not scaled back to unit length, so its score against a picture is the mean of the shots'
    own scores, and a threshold that was measured on single pictures holds for any number of them.
    """

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._total: Floats | float = 0.0
        self._weight = 0.0
        self.shots = 0
        """Those that were good enough to count."""

    def add(self, shot: Shot) -> None:
        template = self._embedder.template
        if shot.template != template:
            raise UsageError(
                f"the shots are cut to {shot.template}, but the gallery's embedder takes "
                f"{template}; pass --set frontalize.template={template} to `streamrect run`"
            )
        if shot.quality >= MIN_QUALITY:
            weight = shot.quality**_SELECTIVITY
            self._total = self._total + weight * _vector(self._embedder, shot)
            self._weight += weight
            self.shots += 1

    def vector(self) -> Floats | None:
        return np.asarray(self._total / self._weight, np.float32) if self.shots else None


def _vector(embedder: Embedder, shot: Shot) -> Floats:
    """Both embeddings end to end, so that aligned meets aligned and frontal meets frontal."""
    parts = (shot.aligned, 1 - embedder.frontal_share), (shot.frontal, embedder.frontal_share)
    return np.concatenate(
        [share**0.5 * _unit(embedder.embed(rgb)) for rgb, share in parts if share]
    )


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / (np.linalg.norm(vector) + 1e-12), np.float32)
