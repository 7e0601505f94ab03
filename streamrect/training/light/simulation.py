"""What the probes would show of invented faces, without drawing whole pictures.

Shadows are worked out once for each head and lamp, and what each probe lands on once for each
pose. Every pairing of the two is then an example, with a skin, a room and a camera of its own.
"""

import cv2
import numpy as np
from scipy.spatial import KDTree

from streamrect.arrays import Floats, Indices
from streamrect.face import rotation
from streamrect.face.chart import ramp
from streamrect.face.light import Probes, contrasts
from streamrect.face.scheme import morph
from streamrect.face.tone import LUMA
from streamrect.training.calibrate import IDENTITY_COUNT, kept_modes
from streamrect.training.ict import EYEBALLS, FACE, SKIN, IctHead
from streamrect.training.people import Person, invent_person
from streamrect.training.raster import exposed, rasterize, vertex_normals
from streamrect.training.reflectance import directions_around, lit
from streamrect.training.trials import EXPRESSIONS, random_expression

_SPACING_CM = 0.62
_LAMPS, _POSES, _LAMPS_PER_POSE = 56, 28, 24
_NEAREST_LAMP_CM = 80
_SIDE_PX, _PX_PER_CM = 128, 4.4
_TAPS_CM = 0.27 * np.array([(0, 1), (0.87, -0.5), (-0.87, -0.5)])
"""Averaged, for the blur that a real probe is read through."""


def choose_probes(ict: IctHead) -> Probes:
    x, y, z = ict.mean[FACE].T
    normals = vertex_normals(ict.mean, ict.opaque_tris)
    around = [rotation.direction(azimuth_deg, 0) for azimuth_deg in (0, 60)]
    outward = np.max([exposed(ict.mean, normals, ict.opaque_tris, d) for d in around], axis=0)
    usable = (outward[FACE] > 0.9) & (z > 3.8) & (y < 8.6) & (y + 0.45 * z > -3.6) & (x >= 0)
    half: list[int] = []
    for index in np.flatnonzero(usable).tolist():
        if (np.linalg.norm(ict.mean[half] - ict.mean[index], axis=1) > _SPACING_CM).all():
            half.append(index)
    chosen = np.union1d(half, KDTree(ict.mean[FACE]).query(ict.mean[half] * (-1, 1, 1))[1])
    return Probes(ict.mean[chosen], kept_modes(ict)[:, chosen], normals[chosen])


def simulate_head(
    ict: IctHead, probes: Probes, skin: Floats, rng: np.random.Generator
) -> dict[str, Floats]:
    person, expression = invent_person(ict, skin, rng), random_expression(rng)
    vertices = (ict.shape(person.identity, expression) + person.bulk_cm).astype(np.float32)
    tris = ict.tris_within(SKIN, *EYEBALLS)
    normals = vertex_normals(vertices, tris)
    lamps = directions_around((0, 0.05, 0), rng, 2 * _LAMPS)
    # Even all round, or the network would expect the lamp where the nose points.
    lamps = lamps[lamps[:, 2] > -0.75][:_LAMPS]
    free = np.array([exposed(vertices, normals, tris, lamp) for lamp in lamps])
    # A lamp indoors is often near enough to fade across the face.
    nearness = np.maximum(rng.uniform(-1, 1, (len(lamps), 1)), 0) / _NEAREST_LAMP_CM
    free *= (1 + nearness * (lamps @ (vertices - (0, 0, 8)).T)) ** 2
    albedo = _albedo(ict, person)
    shape = np.append(person.identity[:IDENTITY_COUNT], [expression[name] for name in EXPRESSIONS])
    parts = []
    for _ in range(_POSES):
        turn = _random_turn(rng)
        believed, at_cm = _misplaced(probes, shape, turn, rng)
        hit = _landings(vertices @ turn.T, tris, at_cm)
        # Lamps are usually on the camera's side, and one behind the head lights nothing in view.
        chances = np.exp(2.5 * lamps @ turn[2]) * ramp(lamps @ turn[2], -0.5, 0)
        used = rng.choice(len(lamps), _LAMPS_PER_POSE, p=chances / chances.sum())
        linear, strength = lit(
            normals[hit], free[used][:, hit], lamps[used], turn[2], albedo[hit], rng
        )
        levels = _filmed(probes, linear, hit < 0, at_cm, rng)
        shown = probes.facing(believed[2]) * _inside(at_cm, len(used), rng) + 1e-6
        parts.append(
            {
                "contrast": contrasts(levels, shown).astype(np.float16),
                "view": np.tile(believed[2], (len(used), 1)).astype(np.float32),
                "toward": (lamps[used] @ turn.T @ believed).astype(np.float32),
                "strength": strength,
            }
        )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _random_turn(rng: np.random.Generator) -> Floats:
    if rng.random() < 0.3:
        return rotation.from_angles(rng.normal(0, 12), rng.normal(0, 10), 0)
    return rotation.from_angles(rng.uniform(-97, 97), rng.uniform(-50, 50), 0)


def _albedo(ict: IctHead, person: Person) -> Floats:
    grey = cv2.GaussianBlur(person.skin @ LUMA, (0, 0), 2)
    column, row = np.minimum(ict.uv * len(grey), len(grey) - 1).astype(int).T
    albedo: Floats = grey[row, column] + person.cover * (person.paint @ LUMA - grey[row, column])
    return albedo.astype(np.float32)


def _misplaced(
    probes: Probes, shape: Floats, turn: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The turn that a fit might find, and where it would then put the probes."""
    roughness = np.exp(rng.normal(0, 0.4)) * (1.5 - 0.6 * turn[2, 2])
    believed = turn @ rotation.from_vector(roughness * rng.normal(0, (0.035, 0.03, 0.015)))
    identity = shape[:IDENTITY_COUNT] * np.interp(range(IDENTITY_COUNT), (0, 15), (1, 0.3))
    identity += rng.normal(0, 0.35, IDENTITY_COUNT)
    points = morph(probes.mean, probes.modes, identity, 0.8 * shape[IDENTITY_COUNT:])
    middle = morph(probes.mean, probes.modes, shape, shape[:0]).mean(axis=0)
    at_cm = (points - points.mean(axis=0)) @ believed[:2].T * (1 + roughness * rng.normal(0, 0.015))
    return believed, at_cm + turn[:2] @ middle + roughness * rng.normal(0, 0.12, 2)


def _landings(posed: Floats, tris: Indices, at_cm: Floats) -> Indices:
    """(taps, probes): the vertex seen at each place, or -1 for the background."""
    middle = np.append(at_cm.mean(axis=0), 0)
    points = (posed - middle) * _PX_PER_CM + _SIDE_PX / 2
    _, depth = rasterize(points, tris, points[:, :0], (_SIDE_PX, _SIDE_PX))
    at_px = (at_cm - middle[:2] + _TAPS_CM[:, None]) * _PX_PER_CM + _SIDE_PX / 2
    column, row = np.clip(at_px, 0, _SIDE_PX - 1).astype(int).transpose(2, 0, 1)
    seen = depth[row, column]
    surface = np.dstack([at_px, np.maximum(seen, -1e3)])
    nearest = KDTree(points[SKIN], balanced_tree=False).query(surface, distance_upper_bound=8)[1]
    return np.where(np.asarray(nearest) < SKIN.stop, nearest, -1)


def _filmed(
    probes: Probes, linear: Floats, missed: Floats, at_cm: Floats, rng: np.random.Generator
) -> Floats:
    """(lamps, probes) of grey levels, with markings, clutter and a camera's curve."""

    def normal(middle: float, spread: float) -> Floats:
        return middle + spread * rng.standard_normal((count, 1), np.float32)

    def sometimes(chance: float) -> Floats:
        return (rng.random((count, 1)) < chance).astype(np.float32)

    def waves(places: Floats, per_cm: float) -> Floats:
        phases = places @ rng.normal(0, per_cm, (places.shape[1], 24)) + rng.uniform(0, 7, 24)
        return (rng.standard_normal((count, 24)) @ np.sin(phases).T / 3.5).astype(np.float32)

    count, (x, y, z) = len(linear), probes.mean.T
    outside = missed.mean(axis=0, dtype=np.float32)
    level = (linear * ~missed).mean(axis=1)
    typical = level.mean(axis=1, keepdims=True) + 1e-4
    marks = 0.07 * waves(probes.mean, 1) + 0.05 * waves(
        np.column_stack([np.abs(x), y + 20, z]), 0.3
    )
    # Skin textures keep some of their studio's light, above all on the jaw. Nothing may rest on it.
    sideways, upward = probes.normals[:, 0] ** 2, probes.normals[:, 1]
    marks += sideways * (normal(-0.06, 0.16) + ramp(y, 2, -4) * normal(-0.15, 0.2))
    marks += ramp(z, 11, 5) * normal(-0.08, 0.14)
    marks += upward * normal(0.05, 0.1) + y * normal(0.004, 0.012)
    fringe = ramp(y + waves(probes.mean, 0.5) + 0.1 * x * normal(0, 1) - normal(7.2, 1.2), 0, 1)
    sides = ramp(normal(4.8, 1) - z + 0.5 * waves(probes.mean, 0.3), 0, 1)
    beard = ramp(y - 0.45 * np.maximum(np.abs(x) - 3, 0), -1, -2.2)
    rims = ramp(np.abs(np.hypot((np.abs(x) - 3.6) / 2.7, (y - 3.3) / 1.8) - 0.9), 0.3, 0.1)
    thing = ramp(np.hypot(at_cm[:, 0] - at_cm[:, 0].mean() - normal(0, 6), y - normal(-4, 5)), 4, 3)
    for place, chance, log_gain in (
        (fringe, 0.4, -1.6),
        (sides, 0.35, -1.6),
        (beard, 0.15, -0.7),
        (rims, 0.12, -0.8),
        (thing, 0.12, -0.3),
    ):
        marks += place * sometimes(chance) * normal(log_gain, 0.7)
    level = level * np.exp(marks) + outside * typical * np.exp(
        normal(-0.3, 1.3) + 0.7 * waves(at_cm, 0.4)
    )

    peak = np.percentile(level, 92, axis=1, keepdims=True).astype(np.float32)
    level = level / peak * np.exp(np.minimum(normal(-0.7, 0.7), 0.3))
    gamma = np.where(sometimes(0.4), rng.uniform(0.85, 1.7, (count, 1)), normal(2.15, 0.2))
    black = sometimes(0.4) * normal(0, 0.025)
    grain = rng.standard_normal(level.shape, np.float32)
    levels: Floats = np.clip(
        255 * (level ** (1 / gamma).astype(np.float32) + black) + grain, 0, 255
    )
    return levels


def _inside(at_cm: Floats, count: int, rng: np.random.Generator) -> Floats:
    """(lamps, probes): now and then the frame cuts the face, from one side or all round."""
    limits_cm = rng.uniform(4, 9, (count, 1, 4)) + 99 * (rng.random((count, 1, 4)) < 0.93)
    limits_cm = np.minimum(
        limits_cm, rng.uniform(6, 8.5, (count, 1, 4)) + 99 * (rng.random((count, 1, 1)) < 0.9)
    )
    centred = at_cm - at_cm.mean(axis=0)
    return np.asarray((np.hstack([centred, -centred]) < limits_cm).all(axis=2))
