"""How directional the light is. The paper does not say, and a record needs it."""

from dataclasses import dataclass

import numpy as np

from streamrect.arrays import Floats
from streamrect.face.tone import GAMMA

_LEAST_SPREAD = 0.003
"""Shading that hardly varies over the face cannot be told from flat light."""
_LEAST_STRENGTH = 0.1
"""Smoothing scales a direction by its strength, so at 0 the classifier's answer would be lost."""


@dataclass(frozen=True, eq=False)
class Skin:
    """The mean face at one pose, under each sample of the 22 lines."""

    normals: Floats
    albedo: Floats
    weights: Floats
    """They sum to one, and are 0 off bare skin."""

    def strength(self, lines: Floats, toward: Floats) -> float:
        """Fit brightness = ambient + lamp × shading, and give the lamp's share."""
        levels = (lines.ravel() / 255) ** GAMMA / self.albedo
        shading = np.maximum(self.normals @ toward, 0)
        mean_shading = float(self.weights @ shading)
        varying = self.weights * (shading - mean_shading)
        lamp = max(float(varying @ levels / (varying @ shading + _LEAST_SPREAD)), 0)
        ambient = max(float(self.weights @ levels) - lamp * mean_shading, 1e-9)
        return max(lamp / (lamp + ambient), _LEAST_STRENGTH)
