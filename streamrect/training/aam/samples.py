"""What the trainer learns from: faces in the shape-free frame, each under its class."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from streamrect.arrays import Floats
from streamrect.errors import UsageError
from streamrect.face.aam.classes import ViewClass
from streamrect.face.aam.patch import Patch
from streamrect.face.aam.shape import POINTS, aligned, from_mesh, mirror
from streamrect.face.aam.warp import Warp
from streamrect.face.head import load_head
from streamrect.face.landmarks import SCHEME
from streamrect.face.scheme import Y_UP

FEWEST_SUBJECTS = 8

_FRAME_CM, _EYES_FROM_TOP = 23.0, 0.42
_INNER_LIPS = ((13, 14), (81, 178), (311, 402))
_LIPS_APART_CM = 0.05


@dataclass(frozen=True, eq=False)
class Sample:
    shape: Floats
    """Laid over the frame's reference shape."""
    texture: Floats
    mirrored: bool = False
    """It shows the person's mirror image."""

    @classmethod
    def of(cls, patch: Patch, mirrored: bool = False) -> "Sample":
        warp = shape_free_frame()
        texture = patch.texture(warp, patch.shape).astype(np.float16)
        return cls(aligned(patch.shape, warp.reference), texture, mirrored)

    def in_mirror(self) -> "Sample":
        return Sample(mirror(self.shape, 1), self.texture[:, ::-1], not self.mirrored)


@dataclass(eq=False)
class Subject:
    """One person or head."""

    name: str
    front: Sample
    """What every sample should become: frontal, evenly lit and without expression."""
    front_detail: Floats
    samples: dict[ViewClass, list[Sample]] = field(default_factory=dict)

    @classmethod
    def with_front(cls, name: str, patch: Patch) -> "Subject":
        detail = patch.detailed_texture(shape_free_frame(), patch.shape).astype(np.float16)
        return cls(name, Sample.of(patch), detail)

    def add(self, view_class: ViewClass, sample: Sample) -> None:
        both = [sample, sample.in_mirror()] if view_class.symmetric else [sample]
        self.samples.setdefault(view_class, []).extend(both)

    def pairs(self, view_class: ViewClass) -> Iterator[tuple[Sample, Sample]]:
        """Each sample in a class, with what it should become."""
        for sample in self.samples.get(view_class, ()):
            yield sample, self.front.in_mirror() if sample.mirrored else self.front


def require(count: int, what: str) -> None:
    if count < FEWEST_SUBJECTS:
        raise UsageError(f"training needs {FEWEST_SUBJECTS} or more {what}; found {count}")


@cache
def shape_free_frame() -> Warp:
    """The mean head's landmarks, seen from the front."""
    points = (load_head().scheme(SCHEME).mean * Y_UP).astype(float)
    # Lips that all but touch leave the teeth out of every texture.
    for upper, lower in _INNER_LIPS:
        points[upper] = points[lower] = (points[upper] + points[lower]) / 2
        points[lower, 1] += _LIPS_APART_CM
    shape = from_mesh(points)
    shape = (shape + mirror(shape)) / 2
    eyes = shape[np.isin(POINTS, (33, 133, 362, 263))].mean()
    return Warp.around((shape - eyes) / _FRAME_CM + 0.5 + 1j * _EYES_FROM_TOP)
