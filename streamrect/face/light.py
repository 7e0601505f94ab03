"""The main lamp, from the brightness of the face at several hundred probes.

A small network reads the probes. It was trained on simulated faces of unknown albedo and gloss,
with cast shadows, through cameras of unknown gamma, and with the probes a little misplaced. It
sees brightness only relative to the face's own mean, so dark skin does not read as dim light.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.boxes import Crop, transform
from streamrect.errors import UsageError
from streamrect.face import rotation
from streamrect.face.chart import ramp
from streamrect.face.layers import Shapes, check_layers, dense, relu
from streamrect.face.scheme import morph, project
from streamrect.frame import HeadFit, Light
from streamrect.picture import Picture
from streamrect.storage import SHIPPED, load_arrays, save_arrays

_KIND, _VERSION = "light", 1
_CROP_PX = 80
_CROP_CM = 24.0
_LEAST_PROBES = 40
_WIDTH = 192
HIDDEN_LAYERS = "first", "second", "third", "fourth"


@dataclass(frozen=True, eq=False)
class Probes:
    """Points spread evenly over the face."""

    mean: Floats
    modes: Floats
    normals: Floats

    def facing(self, view: Floats) -> Floats:
        return ramp(self.normals @ view.astype(np.float32), 0.05, 0.45)


@dataclass(frozen=True, eq=False)
class LightModel:
    probes: Probes
    weights: dict[str, Floats]

    def save(self, path: Path) -> None:
        arrays = vars(self.probes) | self.weights
        save_arrays(path, _KIND, _VERSION, {k: a.astype(np.float16) for k, a in arrays.items()})


@cache
def load_light(path: str | None = None) -> LightModel:
    """The shipped model, unless a file is named."""
    file = Path(path) if path else SHIPPED / "light.npz"
    arrays = load_arrays(file, _KIND, _VERSION)
    if missing := {"mean", "modes", "normals"} - set(arrays):
        raise UsageError(f"{file}: the light model has no {min(missing)!r}")
    probes = Probes(arrays.pop("mean"), arrays.pop("modes"), arrays.pop("normals"))
    check_layers(file, arrays, layer_shapes(len(probes.mean)))
    return LightModel(probes, arrays)


def layer_shapes(probes: int) -> Shapes:
    shapes = dict.fromkeys(HIDDEN_LAYERS, (_WIDTH, _WIDTH))
    return shapes | {"first": (probes, _WIDTH), "view": (3, _WIDTH), "answer": (_WIDTH, 5)}


def estimate_light(model: LightModel, head: HeadFit, picture: Picture) -> Light | None:
    """None if too little of the face shows, or it is all black or all white."""
    levels, shown = _sample(model.probes, head, picture)
    if min(shown @ (levels > 8), shown @ (levels < 250)) < _LEAST_PROBES:
        return None
    answer = forward(model.weights, contrasts(levels, shown), head.rotation[2].astype(np.float32))
    toward, strength, error_deg = answer[:3], float(answer[3]), math.degrees(math.exp(answer[4]))
    angles_deg = rotation.direction_angles(head.rotation @ toward)
    return Light(*angles_deg, min(max(strength, 0), 1), 1 / (1 + (error_deg / 15) ** 2))


def contrasts(levels: Floats, shown: Floats) -> Floats:
    """Grey levels relative to their mean, and 0 where a probe is out of sight."""
    mean = (levels * shown).sum(axis=-1, keepdims=True) / shown.sum(axis=-1, keepdims=True)
    relative: Floats = shown * np.log(levels / (mean + 1e-3) + 0.25)
    return relative


def forward(weights: Mapping[str, Any], contrast: Any, view: Any) -> Any:
    """The lamp's direction in the head's axes, its strength, and the log of the error in radians.

    It runs in NumPy, and in PyTorch for training.
    """
    first, *others = HIDDEN_LAYERS
    seen_from = dense(weights, "view", view)
    hidden = relu(dense(weights, first, contrast) + seen_from)
    for name in others:
        hidden = hidden + relu(dense(weights, name, hidden) + seen_from)
    return dense(weights, "answer", hidden)


def _sample(probes: Probes, head: HeadFit, picture: Picture) -> tuple[Floats, Floats]:
    """The grey level at each probe, and how well it shows."""
    at_px = project(head, morph(probes.mean, probes.modes, head.identity, head.expression))
    middle = at_px.mean(axis=0).tolist()
    to_crop = Crop(middle[0], middle[1], _CROP_CM * head.px_per_cm).to_output(_CROP_PX)
    gray = cv2.GaussianBlur(picture.warp_gray(to_crop, (_CROP_PX, _CROP_PX)), (3, 3), 0)
    in_crop = (transform(to_crop, at_px) - 0.5).astype(np.float32)
    levels = cv2.remap(gray, in_crop[None, :, 0], in_crop[None, :, 1], cv2.INTER_LINEAR)[0]
    x, y = at_px.T
    inside = (x > 0) & (y > 0) & (x < picture.width) & (y < picture.height)
    return levels.astype(np.float32), probes.facing(head.rotation[2]) * inside
