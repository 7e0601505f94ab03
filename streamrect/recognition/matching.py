"""Who a track is, at a threshold that holds strangers to a false-match rate."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from streamrect.arrays import Floats
from streamrect.embedder import Embedder, Impostors
from streamrect.errors import UsageError
from streamrect.recognition.gallery import Gallery

FEWEST_PEOPLE = 20
"""To measure a false-match rate on."""
_MOST_PICTURES = 2000
_TAIL = 0.1
_LEAST_LEAD = 0.25
"""Over the next person, in deviations. Someone who is as like two people is often neither."""


class Matcher:
    def __init__(
        self, gallery: Gallery, embedder: Embedder, false_match_rate: float, threshold: float | None
    ) -> None:
        """A threshold that is given stands in for the rate."""
        self._names = gallery.names
        self._people = np.unique(np.array(gallery.names), return_inverse=True)[1]
        if gallery.names:
            self._project = embedder.projection(gallery.vectors)
            self._enrolled = self._project(gallery.vectors)
        impostors = gallery.impostors or embedder.impostors
        if threshold is None:
            pictures, curves = max(len(gallery.names), 1), [impostors] if impostors else []
            # An embedder was measured on other people. These may be more alike than those were.
            if not curves or (not gallery.impostors and len(gallery.people()) >= FEWEST_PEOPLE):
                curves.append(_own_impostors(gallery, embedder))
            impostors = max(curves, key=lambda curve: curve.threshold(false_match_rate, pictures))
            threshold = impostors.threshold(false_match_rate, pictures)
        self.threshold = threshold
        self._least_lead = _LEAST_LEAD * impostors.deviation if impostors else 0.0

    def match(self, vector: Floats | None) -> tuple[str | None, float | None]:
        """The name if there is one, and the score of the nearest enrolled picture."""
        if vector is None or not self._names:
            return None, None
        scores = self._enrolled @ self._project(vector)
        best = int(scores.argmax())
        rival = scores[self._people != self._people[best]].max(initial=-np.inf)
        named = scores[best] >= self.threshold and scores[best] - rival > self._least_lead
        return self._names[best] if named else None, float(scores[best])


def measure_impostors(embedder: Embedder, names: Sequence[str], vectors: Floats) -> Impostors:
    """Score every pair of pictures of different people."""
    rows = np.random.default_rng(0).permutation(len(names))[:_MOST_PICTURES]
    people = np.unique(np.array(names)[rows], return_inverse=True)[1]
    projected = embedder.projection(vectors)(vectors[rows])
    return fit_tail((projected @ projected.T)[people[:, None] < people])


def fit_tail(scores: Floats) -> Impostors:
    """A line through the top of the normal quantile plot, where a threshold will lie.

    The scores as a whole are not normal: look-alikes make the upper tail heavy or short.
    """
    shares = np.geomspace(_TAIL, min(3 / len(scores), _TAIL / 2), 20)
    deviates = [-NormalDist().inv_cdf(share) for share in shares]
    deviation, mean = np.polyfit(deviates, np.quantile(scores, 1 - shares), 1)
    return Impostors(float(mean), float(deviation))


def _own_impostors(gallery: Gallery, embedder: Embedder) -> Impostors:
    if len(gallery.people()) < FEWEST_PEOPLE:
        raise UsageError(
            f"no false-match rate is known for {gallery.embedder}, and measuring one takes "
            f"{FEWEST_PEOPLE} people; enroll more, run `streamrect gallery calibrate` on "
            "pictures of others, or pass --threshold"
        )
    return measure_impostors(embedder, gallery.names, gallery.vectors)
