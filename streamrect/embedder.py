"""The interface that every embedder implements, built in or not."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from statistics import NormalDist
from typing import ClassVar

from msgspec import Struct

from streamrect.arrays import Floats, Pixels
from streamrect.weights import Weights


class Impostors(Struct, frozen=True):
    """How pictures of two different people score: the normal curve that fits the upper tail."""

    mean: float
    deviation: float

    def threshold(self, false_match_rate: float, pictures: int) -> float:
        """The score at which that share of strangers match any of so many enrolled pictures."""
        return self.mean - self.deviation * NormalDist().inv_cdf(false_match_rate / pictures)


class Embedder(ABC):
    """Turns a face into a vector. Those of one person point the same way.

    A package registers one under its name in the entry-point group `streamrect.embedders`.
    """

    template: ClassVar[str]
    """What the pictures must be cut to: a value of `frontalize.template`."""
    weights: ClassVar[tuple[Weights, ...]] = ()
    """Fetched before an instance is made."""
    frontal_share: ClassVar[float] = 0.0
    """How much of a score comes from the synthesized picture rather than the aligned one."""
    impostors: ClassVar[Impostors | None] = None
    """From `streamrect gallery calibrate`. Without it, each gallery must be measured."""

    @abstractmethod
    def embed(self, rgb: Pixels) -> Floats:
        """One vector, whose length does not matter."""

    def fingerprint(self) -> str:
        """Changes whenever the vectors would, so that an older gallery is refused."""
        return ",".join([*(weights.sha256 for weights in self.weights), f"{self.frontal_share}"])

    def projection(self, enrolled: Floats) -> Callable[[Floats], Floats]:
        """A map to the space where vectors are compared, for a method that learns a gallery."""
        return lambda vectors: vectors
