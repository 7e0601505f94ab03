"""The appearance models and their regressions, as `streamrect train aam` computes them."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from streamrect.arrays import Floats, Indices
from streamrect.errors import UsageError
from streamrect.face.aam.classes import CLASSES, FRONTAL, ViewClass
from streamrect.face.aam.shape import POINTS
from streamrect.face.aam.warp import DETAIL_PX, TEXTURE_PX, Warp
from streamrect.storage import SHIPPED, load_arrays, save_arrays

_KIND, _VERSION = "aam", 1
_PULL_OF_UNKNOWN = 6.0


@dataclass(frozen=True, eq=False)
class Pca:
    """Equations 6 and 7: a vector is the mean plus a weighted sum of modes."""

    mean: Floats
    levels: Indices
    """(modes, length): the modes, in 8 bits."""
    steps: Floats
    """What one level is worth in each mode, so that weights have unit variance."""

    @property
    def modes(self) -> Floats:
        # Not kept: a long run would end up with every class's, at four times the size.
        modes: Floats = self.levels * self.steps[:, None]
        return modes

    def weights_of(self, vectors: Floats, known: Floats | float = 1.0) -> Floats:
        """By least squares. `known` is 0 on the elements to leave out."""
        modes = self.modes
        counted = modes * known
        # The more is unknown, the harder the weights are pulled toward the mean.
        ridge = 1e-7 + _PULL_OF_UNKNOWN * (1 - float(np.mean(known)))
        normal = counted @ modes.T + ridge * np.eye(len(modes), dtype=np.float32)
        weights: Floats = np.linalg.solve(normal, counted @ (vectors - self.mean).T).T
        return weights

    def vector_of(self, weights: Floats) -> Floats:
        vector: Floats = self.mean + (weights * self.steps).astype(np.float32) @ self.levels
        return vector


@dataclass(frozen=True, eq=False)
class Appearance:
    """One class's model, with its way to the frontal class."""

    shape: Pca
    texture: Pca
    """Over the RGB of `texels`."""
    texels: Indices
    """The part of the face that shows in this pose, as places in the flattened texture."""
    shape_regression: Floats
    """From this class's weights, and a 1, to the frontal class's."""
    texture_regression: Floats
    detail_gains: Floats
    """(2, side, side): how much of what the texture's modes miss shows in the frontal face,
    at the same texel and at its mirror image."""


@dataclass(frozen=True, eq=False)
class AamModel:
    warp: Warp
    classes: dict[ViewClass, Appearance]
    canvas: Pca
    """The frontal class's texture modes, carried on over the hair and neck."""
    fine_levels: Indices
    """What the mean frontal face has beyond the coarse texture, in 128ths."""

    @cached_property
    def fine(self) -> Floats:
        return self.fine_levels / np.float32(128)

    def save(self, path: Path, *, private: bool = False) -> None:
        arrays = _arrays("canvas/", self.canvas) | {"fine_levels": self.fine_levels}
        arrays |= {"reference": self.warp.reference, "triangles": self.warp.triangles}
        for view_class, appearance in self.classes.items():
            arrays |= _arrays(f"{view_class}/", appearance)
        save_arrays(path, _KIND, _VERSION, arrays, private=private)


def regress(weights: Floats, regression: Floats) -> Floats:
    predicted: Floats = weights @ regression[:-1] + regression[-1]
    return predicted


@cache
def load_aam(path: str | None = None) -> AamModel:
    """The shipped model, unless a file is named."""
    file = Path(path) if path else SHIPPED / "aam.npz"
    arrays = load_arrays(file, _KIND, _VERSION)

    def pca(prefix: str, length: int) -> Pca:
        mean, levels, steps = (arrays[f"{prefix}/{name}"] for name in ("mean", "levels", "steps"))
        return Pca(mean.reshape(length), levels.reshape(len(steps), length), steps)

    def appearance(prefix: str) -> Appearance:
        texels = arrays[f"{prefix}/texels"]
        rest = ("shape_regression", "texture_regression", "detail_gains")
        shape = pca(f"{prefix}/shape", 2 * len(POINTS))
        texture = pca(f"{prefix}/texture", 3 * len(texels))
        return Appearance(shape, texture, texels, *(arrays[f"{prefix}/{name}"] for name in rest))

    try:
        held = [each for each in CLASSES if each == FRONTAL or f"{each}/texels" in arrays]
        return AamModel(
            Warp(arrays["reference"], arrays["triangles"]),
            {each: appearance(str(each)) for each in held},
            pca("canvas", 3 * TEXTURE_PX**2),
            arrays["fine_levels"].reshape(DETAIL_PX, DETAIL_PX, 3),
        )
    except (KeyError, ValueError) as error:
        raise UsageError(f"{file}: the appearance model is incomplete ({error})") from error


def _arrays(prefix: str, part: Pca | Appearance) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for name, value in vars(part).items():
        if isinstance(value, Pca):
            arrays |= _arrays(f"{prefix}{name}/", value)
        else:
            precise = value.dtype.kind != "f" or name == "steps" or prefix.endswith("shape/")
            arrays[prefix + name] = value if precise else value.astype(np.float16)
    return arrays
