"""Invented people: a random head shape, with skin, eyes, hair and a shirt."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.face.chart import ramp
from streamrect.face.tone import GAMMA
from streamrect.training.ict import EYEBALLS, FACE, GUMS, SKIN, SOCKETS, TEETH, IctHead
from streamrect.training.raster import vertex_normals

_HAIR = [(28, 22, 20), (58, 40, 28), (96, 66, 40), (160, 126, 80), (150, 148, 145)]
_IRISES = [(60, 36, 22), (88, 58, 32), (78, 100, 120), (84, 96, 66)]


@dataclass(frozen=True, eq=False)
class Person:
    """Colours are linear RGB."""

    identity: Floats
    skin: Floats
    """The texture of the face."""
    paint: Floats
    """A colour for each vertex, for all that is not the face."""
    cover: Floats
    """How far the paint hides the skin at each vertex."""
    bulk_cm: Floats
    """What hair and shoulders add to each vertex."""
    gloss: float


def cheek_colour(skin: Floats) -> Floats:
    side = len(skin)
    band = skin[round(0.38 * side) : round(0.46 * side), round(0.28 * side) : round(0.72 * side)]
    colour: Floats = np.median(band, axis=(0, 1))
    return colour


def invent_person(ict: IctHead, skin: Floats, rng: np.random.Generator) -> Person:
    x, y, z = ict.mean.T
    paint = np.tile(cheek_colour(skin), (len(x), 1))
    cover = np.ones(len(x), np.float32)
    cover[FACE] = np.maximum(ramp(z, 3.5, 1.0), ramp(y, -9, -11.5))[FACE]

    # The hairline runs over the forehead, down in front of the ear, and on to the nape.
    around_deg = np.degrees(np.arctan2(np.abs(x), z - 2))
    brow_cm, nape_cm = rng.uniform(9, 11), rng.uniform(-9, -3)
    hairline_cm = np.interp(
        around_deg, (0, 38, 62, 80, 100, 150), (brow_cm, brow_cm - 0.3, 6.5, 5.2, 5.2, nape_cm)
    )
    above_cm = y - hairline_cm + rng.normal(0, 0.12, len(x))
    above_cm[ict.on_ears] = above_cm[SKIN.stop :] = -np.inf
    # The mesh is coarse behind the ears, where a sharp line would come out jagged.
    hair = ramp(above_cm / (1 + 4 * ramp(around_deg, 90, 105)), -0.3, 0.5)
    strands = rng.uniform(0.55, 1.45, (len(x), 1))
    paint += hair[:, None] * (_linear(_HAIR[rng.integers(len(_HAIR))]) * strands - paint)
    thickness_cm = rng.uniform(0.4, 2.0) * ramp(above_cm, 0, 3.5)
    bulk_cm = vertex_normals(ict.mean, ict.tris) * thickness_cm[:, None]

    shirt = ramp(y + 0.3 * z, -12.2, -12.6)
    paint += shirt[:, None] * (_linear(rng.uniform(30, 200, 3)) - paint)
    hem = ramp(y, -14, -17)
    bulk_cm[:, 0] += 0.6 * x * hem
    bulk_cm[:, 1] -= 22 * ramp(y + 0.1 * z, -15.2, -17)

    paint[SOCKETS] *= (0.5, 0.22, 0.22)
    paint[GUMS] = _linear((95, 40, 42))
    paint[TEETH] = _linear((205, 195, 175)) * ramp(z[TEETH], 7, 10.8)[:, None]
    iris = _linear(_IRISES[rng.integers(len(_IRISES))])
    for eye in EYEBALLS:
        paint[eye] = _eye_colours(ict.mean[eye], iris)
    identity = rng.normal(size=len(ict.identity))
    return Person(identity, skin, paint, np.maximum(cover, hair), bulk_cm, rng.uniform(0.03, 0.15))


def with_mole(person: Person, ict: IctHead, at_cm: tuple[float, float]) -> Person:
    """Add a dark spot where a point of the mean face is seen from the front."""
    face = ict.mean[FACE]
    vertex = np.argmin(np.hypot(*(face[:, :2] - at_cm).T) + (face[:, 2] < 5))
    side = len(person.skin)
    spot = np.zeros((side, side), np.float32)
    cv2.circle(spot, np.rint(ict.uv[vertex] * side).astype(int).tolist(), side // 85, (1,), -1)
    darker = 1 - 0.88 * cv2.GaussianBlur(spot, (0, 0), side / 500)
    return replace(person, skin=person.skin * darker[..., None])


def _eye_colours(eyeball: Floats, iris: Floats) -> Floats:
    front = eyeball[np.argsort(-eyeball[:, 2])[:60], :2].mean(axis=0)
    radius_cm = np.hypot(*(eyeball[:, :2] - front).T)[:, None]
    white = _linear((196, 184, 176))
    colours = iris * ramp(radius_cm, 0.17, 0.26) * (1 - 0.6 * ramp(radius_cm, 0.45, 0.58))
    # The upper lid shades the eye from every side, which one lamp's shadow does not show.
    lid = 1 - 0.7 * ramp(eyeball[:, 1:2] - front[1], 0.05, 0.45)
    shaded: Floats = (colours + (white - colours) * ramp(radius_cm, 0.56, 0.66)) * lid
    return shaded


def _linear(rgb: Floats | tuple[int, int, int]) -> Floats:
    colour: Floats = (np.asarray(rgb, np.float32) / 255) ** GAMMA
    return colour
