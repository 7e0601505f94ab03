"""How skin of unknown gloss and softness answers a lamp, for the simulations."""

from collections.abc import Sequence

import numpy as np

from streamrect.arrays import Floats


def directions_around(
    middle: Sequence[float] | Floats, rng: np.random.Generator, count: int
) -> Floats:
    """Random directions. The longer `middle` is, the more they keep to it."""
    vectors = middle + 0.6 * rng.standard_normal((count, 3))
    unit: Floats = (vectors / np.linalg.norm(vectors, axis=1)[:, None]).astype(np.float32)
    return unit


def lit(
    normals: Floats,
    free: Floats,
    lamps: Floats,
    view: Floats,
    albedo: Floats,
    rng: np.random.Generator,
    strengths: tuple[float, float, float] = (1, 0.08, 1.5),
) -> tuple[Floats, Floats]:
    """Linear light on a plane of points under each lamp, and each lamp's strength.

    Strengths run from the first number to the second, and keep to the first by the third.
    """

    def each(low: float, high: float, power: float = 1) -> Floats:
        return (low + (high - low) * rng.random((len(lamps), 1, 1)) ** power).astype(np.float32)

    def cosines(directions: Floats) -> Floats:
        return np.tensordot(directions.astype(np.float32), normals, (1, 2))

    facing, strength = cosines(lamps), each(*strengths)
    # A wide lamp, and light that scatters under the skin, soften the shadow's edge.
    soft = each(0.01, 0.45, 3)
    direct = (facing + np.sqrt(facing**2 + soft**2)) / 2 * (free + soft * (1 - free))
    # At a glancing angle light bounces off the skin rather than entering it (Schlick 1994).
    direct *= 1 - each(0, 1, 0.5) * (1 - np.clip(facing, 0, 1)) ** 5
    direct **= each(0.85, 1.35)
    halfway = lamps + view
    halfway /= np.linalg.norm(halfway, axis=1)[:, None]
    grazing = 1 + each(0, 12) * (1 - halfway @ view)[:, None, None].astype(np.float32) ** 2
    highlight = np.exp(each(8, 50) * (cosines(halfway) - 1)) * np.minimum(4 * direct, 1)
    gloss = each(0.01, 0.3, 2) * grazing * highlight
    room = 1 + each(0, 0.5, 3) * cosines(directions_around((0, 0.2, 0.3), rng, len(lamps)))
    bounced = each(0, 0.08) * direct.mean(axis=(1, 2), keepdims=True)
    reflectance = albedo * each(1.15, 0.25, 2) * (albedo / np.median(albedo)) ** each(-0.3, 0.3)
    linear = reflectance * ((1 - strength) * room + strength * (direct + bounced))
    limb = np.maximum(normals @ view.astype(np.float32), 0.1) ** each(0, 0.3, 2)
    return linear * limb + strength * gloss, strength.ravel()
