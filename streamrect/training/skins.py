"""A statistical model of skin, from which the renderer draws faces that belong to nobody."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.storage import SHIPPED, load_arrays, save_arrays

_MODE_COUNT = 12
_MODE_PX = 128
_PALEST = 0.75


@dataclass(frozen=True, eq=False)
class SkinModel:
    """Principal components of log albedo. Only the mean keeps fine detail."""

    mean: Floats
    modes: Floats

    @classmethod
    def learn(cls, skins: Sequence[Floats]) -> Self:
        logs = np.log(np.maximum(skins, 0.004))
        logs = (logs + logs[:, :, ::-1]) / 2
        mean = logs.mean(axis=0)
        size = _MODE_PX, _MODE_PX
        small = np.array([cv2.resize(s - mean, size, interpolation=cv2.INTER_AREA) for s in logs])
        _, spread, modes = np.linalg.svd(small.reshape(len(small), -1), full_matrices=False)
        scaled = spread[:, None] * modes / np.sqrt(len(small))
        return cls(mean, scaled.reshape(small.shape)[:_MODE_COUNT])

    @classmethod
    def load(cls, path: Path = SHIPPED / "skins.npz") -> Self:
        return cls(**load_arrays(path, "skins", 1))

    def save(self, path: Path) -> None:
        arrays = {name: array.astype(np.float16) for name, array in vars(self).items()}
        save_arrays(path, "skins", 1, arrays)

    def draw(self, rng: np.random.Generator) -> Floats:
        """A new texture of linear albedo."""
        side = len(self.mean)
        weights = np.clip(rng.standard_normal(len(self.modes), np.float32), -1.8, 1.8)
        weights[1:] *= 0.7
        broad = cv2.resize(np.tensordot(weights, self.modes, 1), (side, side))
        pores = cv2.GaussianBlur(rng.standard_normal((side, side), np.float32), (0, 0), 1.2)
        albedo = np.exp(self.mean + broad + 0.12 * pores[..., None])
        # The components run on past the palest skin there is.
        possible: Floats = albedo * min(_PALEST / np.percentile(albedo, 99), 1)
        return possible
