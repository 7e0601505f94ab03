"""RBF support vector machines (section 5.3), and three ways to join them (section 5.4).

Each machine is a dichotomy: it tells some classes from some others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from streamrect.arrays import Floats, Indices

Multiclass = Literal["voting", "elimination", "ecoc"]


@dataclass(frozen=True, eq=False)
class Machines:
    """All the dichotomies of one problem. They share their support vectors."""

    classes: Indices
    codes: Indices
    """(classes, dichotomies): the side that each class is on, +1 or −1, or 0 for neither."""
    mean: Floats
    basis: Floats
    """(components, features): the kernel's distances are taken in the principal subspace."""
    support: Floats
    """(vectors, components)."""
    coefficients: Floats
    """(vectors, dichotomies): each vector's label times its multiplier."""
    intercepts: Floats
    gamma: float
    penalty: float
    """The C that they were trained with."""
    typical: Floats
    """(classes, classes): the mean of `leads` over the training pictures of the row's class."""

    @cached_property
    def _support_squared(self) -> Floats:
        squared: Floats = np.einsum("ij,ij->i", self.support, self.support)
        return squared

    @cached_property
    def _way(self) -> tuple[Floats, Floats]:
        """From decisions to how far each class has come against each rival: a linear map."""
        span = np.maximum(self.typical + self.typical.T, 1e-6)
        slopes = np.zeros((*span.shape, self.codes.shape[1]), np.float32)
        for dichotomy, alone in enumerate(np.eye(self.codes.shape[1])):
            slopes[..., dichotomy] = leads(self.codes, alone) / span
        return slopes, self.typical.T / span + np.eye(len(span))

    def decisions(self, feature: Floats) -> Floats:
        """Each dichotomy's value: its sign is the answer, and its size the confidence."""
        x = self.basis @ (feature - self.mean)
        kernel = np.exp(self.gamma * (self.support @ (2 * x) - self._support_squared - x @ x))
        values: Floats = kernel @ self.coefficients + self.intercepts
        return values

    def familiarity(self, feature: Floats) -> float:
        """The share of a feature that the training pictures span, from 0 to 1."""
        offset = feature - self.mean
        x = self.basis @ offset
        return min(float(x @ x / (offset @ offset + 1e-9)), 1.0)

    def shares(self, decisions: Floats) -> Floats:
        """Weights of the classes that sum to one, for a lamp that stands between them.

        Between two classes, a decision value runs from what is typical of one to what is typical
        of the other. A class counts by the least way that it has come against any rival.
        """
        slopes, offsets = self._way
        least = (slopes @ decisions + offsets).min(axis=1)
        weights: Floats = np.maximum(least, 0)
        weights[least.argmax()] += 1e-6  # Dichotomies may disagree in a circle.
        return weights / float(weights.sum())


def leads(codes: Indices, decisions: Floats) -> Floats:
    """(classes, classes): by how much the dichotomies that part two classes favour the row's."""
    favour = ((codes > 0) * decisions) @ (codes < 0).T
    lead: Floats = favour - favour.T
    return lead


def by_voting(codes: Indices, decisions: Floats) -> int:
    """One against one: each dichotomy casts a vote, and the class with the most wins."""
    return int((codes * decisions > 0).sum(axis=1).argmax())


def by_elimination(codes: Indices, decisions: Floats) -> int:
    """One against one: the surest dichotomy first, each puts out one of two classes still in."""
    sides = codes.argmax(axis=0).tolist(), codes.argmin(axis=0).tolist()
    dichotomies = zip(decisions.tolist(), *sides, strict=True)
    still_in = set(range(len(codes)))
    for value, plus, minus in sorted(dichotomies, key=lambda each: -abs(each[0])):
        winner, loser = (plus, minus) if value > 0 else (minus, plus)
        if winner in still_in:
            still_in.discard(loser)
    return still_in.pop()


def by_ecoc(codes: Indices, decisions: Floats) -> int:
    """Error-correcting output codes: the class whose code differs from the answers least."""
    return int((codes != np.where(decisions > 0, 1, -1)).sum(axis=1).argmin())


DECODERS: dict[Multiclass, Callable[[Indices, Floats], int]] = {
    "voting": by_voting,
    "elimination": by_elimination,
    "ecoc": by_ecoc,
}
