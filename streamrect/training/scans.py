"""A head as a scanner gives it: one coloured mesh. Invented people are made into the same."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
from scipy.spatial import KDTree

from streamrect.arrays import Floats, Indices
from streamrect.face.chart import ramp
from streamrect.face.head import load_head
from streamrect.face.landmarks import SCHEME
from streamrect.training.ict import FACE, IctHead
from streamrect.training.people import Person, invent_person
from streamrect.training.skins import SkinModel

_OCCLUDER_CELL_CM = 0.35
_BROW_X_CM, _BROW_Y_CM = (1.0, 2.5, 4.2, 5.6), (5.0, 5.4, 5.5, 4.8)


@dataclass(frozen=True, eq=False)
class Scan:
    """In centimetres and in the mean head's axes, so that it is at zero pose."""

    vertices_cm: Floats
    tris: Indices
    colours: Floats
    """Linear RGB albedo at each vertex."""
    gloss: Floats
    """The height of the highlight at each vertex."""
    points_cm: Floats
    """The true places of the "mesh468" landmarks."""

    @cached_property
    def occluder(self) -> tuple[Floats, Indices]:
        """A coarser mesh, which casts the same shadows sooner: near vertices are merged."""
        cells = np.rint(self.vertices_cm / _OCCLUDER_CELL_CM) @ (1, 1e4, 1e8)
        _, first, merged = np.unique(cells, return_index=True, return_inverse=True)
        tris = merged[self.tris].astype(np.int32)
        return self.vertices_cm[first], tris[(tris != np.roll(tris, 1, axis=1)).all(axis=1)]


def invent_scans(ict: IctHead, count: int, seed: int) -> Iterator[Scan]:
    """Neutral heads. Each depends on the seed and on its number, and not on the count."""
    skins = SkinModel.load()
    for number in range(count):
        yield invent_scan(ict, skins, np.random.default_rng([seed, number]))


def invent_scan(
    ict: IctHead,
    skins: SkinModel,
    rng: np.random.Generator,
    expression: Mapping[str, float] | None = None,
) -> Scan:
    """A new person, with their own shape, skin, brows and hair, and sometimes a beard or fringe."""
    person = invent_person(ict, skins.draw(rng), rng)
    return scan_of(ict, person, expression, _facial_hair(ict, rng))


def scan_of(
    ict: IctHead,
    person: Person,
    expression: Mapping[str, float] | None = None,
    facial_hair: Floats | float = 0.0,
) -> Scan:
    """`facial_hair` is how far the colour of the person's hair covers each vertex."""
    vertices = ict.shape(person.identity, dict(expression or {})) + person.bulk_cm
    skin = colours_at(person.skin, ict.uv)
    hair = person.paint[ict.mean[:, 1] > 12].mean(axis=0)
    skin += np.reshape(facial_hair, (-1, 1)) * (np.minimum(hair, skin) - skin)
    colours = skin + person.cover[:, None] * (person.paint - skin)
    gloss = person.gloss * (1 - 0.9 * np.maximum(person.cover, facial_hair))
    shape, paint, shine = (array.astype(np.float32) for array in (vertices, colours, gloss))
    return Scan(shape, ict.opaque_tris, paint, shine, shape[_landmark_vertices(ict)])


def colours_at(texture: Floats, uv: Floats) -> Floats:
    """Look up places in [0, 1], with y down, after a blur to about the vertices' spacing."""
    height, width = texture.shape[:2]
    columns, rows = np.clip(uv * (width, height), 0, (width - 1, height - 1)).astype(np.intp).T
    colours: Floats = cv2.GaussianBlur(texture, (0, 0), max(width / 400, 0.5))[rows, columns]
    return colours


@cache
def _landmark_vertices(ict: IctHead) -> Indices:
    return np.asarray(KDTree(ict.mean[FACE]).query(load_head().scheme(SCHEME).mean)[1])


def _facial_hair(ict: IctHead, rng: np.random.Generator) -> Floats:
    x, y, z = ict.mean.T
    side = np.abs(x)
    off_brow_cm = np.abs(y - np.interp(side, _BROW_X_CM, _BROW_Y_CM) - rng.normal(0, 0.12))
    half_cm = rng.uniform(0.2, 0.5)
    brows = ramp(off_brow_cm, half_cm + 0.2, half_cm - 0.2) * ramp(side, 0.6, 1.4)
    brows *= ramp(side, 6.0, 5.0) * rng.uniform(0, 0.85)

    beard = ramp(y - np.interp(side, (0, 3, 6.5), (-1.7, -2.2, 0.5)), 0.4, -0.6)
    beard *= ramp(np.hypot(x / 2.6, (y + 3.45) / 0.95), 0.8, 1.15) * ramp(y + 0.45 * z, -7.5, -5)
    beard *= rng.uniform(0.2, 0.9) * (rng.random() < 0.2)

    edge_cm = rng.uniform(6.3, 9) + rng.normal(0, 0.2) * x + rng.normal(0, 0.2, len(x))
    fringe = ramp(y - edge_cm, -0.3, 0.4) * (rng.random() < 0.3)
    cover: Floats = np.max([brows, beard, fringe], axis=0) * ramp(z, 1, 3)
    return cover
