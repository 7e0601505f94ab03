"""The sparse database of aligned faces, by pose and lamp, and its file."""

from dataclasses import astuple, dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from streamrect.arrays import Floats, Indices, Pixels, shape_of
from streamrect.errors import UsageError
from streamrect.face.residual.alignment import SIDE_PX, Template
from streamrect.storage import SHIPPED, load_arrays, save_arrays

VARIABLES = ("yaw", "pitch", "azimuth", "elevation")
MIRRORED = np.array([-1, 1, -1, 1])
"""Multiplies a condition to give that of its mirror image."""

_KIND, _VERSION = "residual", 1


@dataclass(frozen=True, eq=False)
class Axis:
    """One variable's discrete values, and the conditions that have each."""

    values_deg: Floats
    members: list[Indices]
    which: Indices
    """For each condition, the index of its value."""

    @property
    def step_deg(self) -> float:
        return float(self.values_deg[-1] - self.values_deg[0]) / max(len(self.values_deg) - 1, 1)

    def shares(self, value_deg: float) -> Floats:
        """Each condition's weight in a linear interpolation at that value."""
        indices = np.arange(len(self.values_deg))
        place = np.interp(value_deg, self.values_deg, indices) if len(indices) > 1 else 0
        shares: Floats = np.maximum(1 - np.abs(indices - place), 0)[self.which]
        return shares


@dataclass(frozen=True, eq=False)
class Gallery:
    """A condition is one pose under one lamp. Pictures are kept as their scores on a basis."""

    conditions_deg: Floats
    """(conditions, variables). A variable that the pictures were not labelled with is NaN."""
    faces: Floats
    """(conditions, people, scores)."""
    strengths: Floats
    """(conditions, people): the directional share of the light in each picture."""
    basis: Floats
    """(scores, pixels). Each row is even or odd from left to right."""
    template: Template

    def __post_init__(self) -> None:
        count, people, scores = self.faces.shape
        arrays = self.conditions_deg, self.strengths, self.basis
        wanted = (count, len(VARIABLES)), (count, people), (scores, SIDE_PX**2)
        if tuple(array.shape for array in arrays) != wanted or not self.faces.size:
            raise ValueError(f"sizes disagree: {', '.join(map(shape_of, (self.faces, *arrays)))}")

    def encode(self, aligned: Pixels) -> Floats:
        scores: Floats = self.basis @ self.template.normalized(aligned)
        return scores

    @cached_property
    def axes(self) -> list[Axis]:
        return [_axis(column) for column in self.conditions_deg.T]

    @cached_property
    def mean_faces(self) -> Floats:
        """(conditions, scores)."""
        means: Floats = self.faces.mean(axis=1)
        return means

    def at_pose(self, yaw_deg: float, pitch_deg: float) -> "Gallery | None":
        """Each lamp's faces, blended from the poses around this one. None if there are none."""
        yaw, pitch, azimuth, elevation = self.axes
        shares = yaw.shares(yaw_deg) * pitch.shares(pitch_deg)
        if not (near := np.flatnonzero(shares)).size:
            return None
        lamps = azimuth.which[near] * len(elevation.values_deg) + elevation.which[near]
        distinct, first = np.unique(lamps, return_index=True)
        mix = (shares[near] * (lamps == distinct[:, None])).astype(np.float32)
        mix /= mix.sum(axis=1, keepdims=True)
        conditions_deg = self.conditions_deg[near[first]]
        conditions_deg[:, :2] = yaw_deg, pitch_deg
        faces, strengths = np.tensordot(mix, self.faces[near], 1), mix @ self.strengths[near]
        return Gallery(conditions_deg, faces, strengths, self.basis, self.template)

    def with_mirrors(self) -> "Gallery":
        """Add the mirror image of every condition whose opposite is missing."""
        opposites = self.conditions_deg * MIRRORED
        present = set(map(tuple, np.nan_to_num(self.conditions_deg)))
        new = [tuple(opposite) not in present for opposite in np.nan_to_num(opposites)]
        rows = self.basis.reshape(-1, SIDE_PX, SIDE_PX)
        parity = np.sign(np.einsum("syx,syx->s", rows, rows[..., ::-1]))
        return Gallery(
            np.concatenate([self.conditions_deg, opposites[new]]),
            np.concatenate([self.faces, self.faces[new] * parity]),
            np.concatenate([self.strengths, self.strengths[new]]),
            self.basis,
            self.template,
        )

    def save(self, path: Path, *, private: bool = False) -> None:
        steps = np.abs(self.faces).max(axis=(0, 1)) / 127 + np.float32(1e-12)
        arrays = {
            "conditions_deg": self.conditions_deg,
            "faces": np.rint(self.faces / steps).astype(np.int8),
            "steps": steps,
            "strengths": self.strengths.astype(np.float16),
            "basis": self.basis.astype(np.float16),
            "template": astuple(self.template),
        }
        save_arrays(path, _KIND, _VERSION, arrays, private=private)


@cache
def load_gallery(path: str | None = None) -> Gallery:
    """The shipped gallery, unless a file is named."""
    file = Path(path) if path else SHIPPED / "residual.npz"
    arrays = load_arrays(file, _KIND, _VERSION)
    try:
        faces = arrays.pop("faces") * arrays.pop("steps")
        template = Template(*arrays.pop("template").tolist())
        return Gallery(faces=faces, template=template, **arrays).with_mirrors()
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{file}: the gallery is incomplete ({error})") from error


def _axis(column_deg: Floats) -> Axis:
    values_deg, which = np.unique(column_deg, return_inverse=True)
    members = [np.flatnonzero(which == index) for index in range(len(values_deg))]
    return Axis(values_deg, members, which)
