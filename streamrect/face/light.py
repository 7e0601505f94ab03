"""The main lamp, from the shading of bare skin.

Skin at each probe is modelled as albedo × (ambient + lamp × shading), where the shading of every
candidate direction, cast shadows included, was worked out in advance on the head model. The
model is linear given a direction, so every direction is tried at once.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.face import rotation
from streamrect.face.boxes import Crop, transform
from streamrect.face.chart import ramp
from streamrect.face.scheme import morph, project
from streamrect.face.tone import to_linear
from streamrect.frame import HeadFit, Light
from streamrect.picture import Picture

_CROP_PX = 64
_CROP_CM = 19.0
_LEAST_PROBES = 20
_INDEPENDENT_PROBES = 30
"""Neighbouring probes err together, so hundreds of them carry about this much evidence."""
_PASSES = 2
_NOISE = 0.03
_OUTLIER = 0.35
"""The relative error at which a probe counts half: hair, a hand, a glint."""


@dataclass(frozen=True, eq=False)
class Probes:
    """Points on bare skin."""

    mean: Floats
    modes: Floats
    normals: Floats
    albedo: Floats
    """Relative to the cheeks."""
    markings: Floats
    """(modes, probes): how log albedo varies between people, as with a beard or a fringe."""
    trust: Floats
    """Lower where people differ in ways that the markings miss."""
    lamps: Floats
    """(lamps, 3): directions in the head's axes."""
    shading: Floats
    """(lamps, patterns): each lamp's shading, as a mix of the patterns."""
    patterns: Floats
    """(patterns, probes)."""


def estimate_light(probes: Probes, head: HeadFit, picture: Picture) -> Light | None:
    """None if too little skin shows, or it is all black or all white."""
    levels, weights = _sample(probes, head, picture)
    if np.count_nonzero(weights) < _LEAST_PROBES:
        return None
    levels = levels / probes.albedo
    levels /= weights @ levels / weights.sum()
    # A lamp behind the head lights nothing that the camera sees.
    behind = ramp(probes.lamps @ head.rotation[2].astype(np.float32), -0.1, -0.5)

    trust, unknowns = weights, probes.markings
    for _ in range(_PASSES):
        ambient, lamp, error = _fit_every_lamp(probes, levels, trust, unknowns)
        cost = _INDEPENDENT_PROBES / 2 * np.log(error) + 6 * behind
        belief = np.exp(cost.min() - cost)
        belief /= belief.sum()
        expected = belief @ ambient + (belief * lamp) @ probes.shading @ probes.patterns
        # Errors of albedo scale with the light that falls on them.
        trust = weights / (0.25 * (expected + 1) ** 2 + ((levels - expected) / _OUTLIER) ** 2)
        unknowns = probes.markings * expected

    toward = head.rotation @ (belief @ probes.lamps)
    strength = float(belief @ lamp / (belief @ lamp + belief @ ambient))
    spread_deg = math.degrees(math.sqrt(2 * max(1 - float(np.linalg.norm(toward)), 0)))
    confidence = 1 / (1 + (spread_deg / 15) ** 2)
    return Light(*rotation.direction_angles(toward), min(max(strength, 0), 1), confidence)


def _sample(probes: Probes, head: HeadFit, picture: Picture) -> tuple[Floats, Floats]:
    """The linear brightness at each probe, and how far to believe it."""
    at_px = project(head, morph(probes.mean, probes.modes, head.identity, head.expression))
    middle = at_px.mean(axis=0).tolist()
    to_crop = Crop(middle[0], middle[1], _CROP_CM * head.px_per_cm).to_output(_CROP_PX)
    gray = cv2.GaussianBlur(picture.warp_gray(to_crop, (_CROP_PX, _CROP_PX)), (3, 3), 0)
    in_crop = (transform(to_crop, at_px) - 0.5).astype(np.float32)
    pixels = cv2.remap(gray, in_crop[None, :, 0], in_crop[None, :, 1], cv2.INTER_LINEAR)
    x, y = at_px.T
    usable = (x > 0) & (y > 0) & (x < picture.width) & (y < picture.height) & (pixels[0] < 252)
    facing = ramp(probes.normals @ head.rotation[2].astype(np.float32), 0.2, 0.6)
    lit = pixels.max() > 8
    return to_linear(pixels)[0] + 1e-5, probes.trust * facing * (usable & lit)


def _fit_every_lamp(
    probes: Probes, levels: Floats, trust: Floats, unknowns: Floats
) -> tuple[Floats, Floats, Floats]:
    """Least squares for each direction: ambient, lamp and mean squared error.

    Any standard normal amount of each unknown pattern may be in the levels too. Taking those out
    of every inner product (Woodbury's identity) keeps a beard from reading as a lamp overhead.
    """
    rows = np.vstack([unknowns, np.ones_like(levels), levels, probes.patterns])
    inner = ((rows * (trust / trust.sum())) @ rows.T).astype(float)
    count = len(unknowns)
    own, cross = inner[:count, :count] + _NOISE**2 * np.eye(count), inner[:count, count:]
    inner = inner[count:, count:] - cross.T @ cv2.solve(own, cross, flags=cv2.DECOMP_CHOLESKY)[1]
    (one, level), (_, level_squared) = inner[:2, :2].tolist()
    products = probes.shading @ inner[2:].astype(np.float32)
    shade, both = products[:, 0], products[:, 1]
    shade_squared = np.einsum("ij,ij->i", products[:, 2:], probes.shading) + 1e-4

    free = (both * one - shade * level) / (shade_squared * one - shade**2)
    # Neither light can be negative.
    ambient = np.maximum(level - np.maximum(free, 0) * shade, 0) / one
    lamp = np.maximum(both - ambient * shade, 0) / shade_squared
    return ambient, lamp, np.maximum(level_squared - ambient * level - lamp * both, 1e-4)
