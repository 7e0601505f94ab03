"""The model that `streamrect train saltire` computes, its file, and the estimate that it gives."""

from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.errors import UsageError
from streamrect.face import rotation
from streamrect.face.saltire.classifier import Classifier
from streamrect.face.saltire.feature import sample_lines
from streamrect.face.saltire.lamps import nearest_class
from streamrect.face.saltire.region import cut_region, match_pose
from streamrect.face.saltire.strength import Skin
from streamrect.face.saltire.svm import DECODERS, Machines
from streamrect.frame import Light
from streamrect.picture import Picture
from streamrect.storage import SHIPPED, load_arrays, save_arrays

MOST_APART_DEG = 30.0
"""A head further than this from every trained pose gets no estimate."""

_KIND, _VERSION = "saltire", 1
_LEAST_CONTRAST = 3
"""In grey levels. A region with less is all black or all white."""


@dataclass(frozen=True, eq=False)
class SaltireModel:
    turns: Floats
    """(poses, 3, 3): the trained poses. Each has a classifier and a skin."""
    classifiers: list[Classifier]
    skins: list[Skin]

    def save(self, path: Path, *, private: bool = False) -> None:
        any_one = self.classifiers[0]
        arrays: dict[str, Any] = {"turns": self.turns, "lamps": any_one.lamps}
        arrays["multiclass"] = any_one.multiclass
        for pose, (classifier, skin) in enumerate(zip(self.classifiers, self.skins, strict=True)):
            parts = {"first": classifier.first, "second": classifier.second, "skin": skin}
            arrays |= {
                f"{pose}/{name}/{field.name}": _compact(getattr(part, field.name))
                for name, part in parts.items()
                if part
                for field in fields(part)
            }
        save_arrays(path, _KIND, _VERSION, arrays, private=private)


def estimate_light(
    model: SaltireModel, picture: Picture, points_px: Floats, turn: Floats
) -> Light | None:
    """Given the "mesh468" points and the head's rotation.

    None at a pose that was not trained, or if the face is out of the picture or blank.
    """
    match = match_pose(model.turns, turn)
    if match.apart_deg > MOST_APART_DEG:
        return None
    region = cut_region(picture, points_px, match)
    if region is None:
        return None
    lines = sample_lines(region)
    darkest, brightest, *_ = cv2.minMaxLoc(lines)
    if brightest - darkest < _LEAST_CONTRAST:
        return None
    classifier = model.classifiers[match.pose]
    verdict = classifier.classify(lines)
    return Light(
        *rotation.direction_angles(match.to_camera @ verdict.toward),
        model.skins[match.pose].strength(lines, verdict.toward),
        verdict.familiarity,
        nearest_class(classifier.lamps, match.to_camera @ classifier.lamps[verdict.lamp]),
    )


@cache
def load_saltire(path: str | None = None) -> SaltireModel:
    """The shipped model, unless a file is named."""
    file = Path(path) if path else SHIPPED / "saltire.npz"
    parts: dict[str, dict[str, Any]] = {}
    for key, array in load_arrays(file, _KIND, _VERSION).items():
        prefix, _, name = key.rpartition("/")
        parts.setdefault(prefix, {})[name] = array if array.ndim else array.item()
    try:
        turns, lamps, multiclass = (parts[""][name] for name in ("turns", "lamps", "multiclass"))
        if multiclass not in DECODERS:
            raise KeyError(multiclass)
        classifiers, skins = [], []
        for pose in range(len(turns)):
            first, second = Machines(**parts[f"{pose}/first"]), parts.get(f"{pose}/second")
            staged = Classifier(lamps, multiclass, first, Machines(**second) if second else None)
            classifiers.append(staged)
            skins.append(Skin(**parts[f"{pose}/skin"]))
    except (KeyError, TypeError) as error:
        raise UsageError(f"{file}: the saltire model is incomplete ({error})") from error
    return SaltireModel(turns, classifiers, skins)


def _compact(value: Floats | float) -> Floats | float:
    """Half precision, for an array that loses nothing by it."""
    if isinstance(value, np.ndarray) and value.dtype == np.float32:
        half = value.astype(np.float16)
        return half if np.array_equal(half, value) else value
    return value
