"""Heads without a background, each with the truth about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from streamrect.arrays import Floats, Indices, Pixels
from streamrect.face.chart import mix, ramp
from streamrect.face.scheme import Scheme
from streamrect.face.tone import to_pixels
from streamrect.frame import Light, Pose
from streamrect.training.calibrate import IDENTITY_COUNT, vertices_of
from streamrect.training.ict import IctHead
from streamrect.training.people import invent_person
from streamrect.training.profile import wardrobe
from streamrect.training.scene import Sitter, paint_sharp, posed_vertices, shade
from streamrect.training.trials import EXPRESSIONS, random_expression

_SIDE_PX = 288
_FACE_WIDTH_PX = 108
_POSES_PER_PERSON = 3


@dataclass(frozen=True, eq=False)
class Cutout:
    rgba: Pixels
    """The colours are already multiplied by the opacity."""
    covered: Pixels
    """255 where hair, a hat or dark glasses hide the head."""
    points_px: Floats
    """(n, 2): the scheme's points, hidden or not."""
    rotation: Floats
    shape: Floats
    """Identity and then expression."""


def with_alpha(rgb: Pixels, alpha: Floats) -> Pixels:
    rgba = np.dstack([rgb, cv2.convertScaleAbs(alpha, alpha=255)])
    return cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA)


def rendered_cutouts(
    ict: IctHead,
    scheme: Scheme,
    skins: Sequence[Floats],
    photos: Sequence[Pixels],
    rng: np.random.Generator,
) -> Iterator[Cutout]:
    """Without end. Each face mixes two of the skins, on a head of its own."""
    vertices = vertices_of(ict, scheme)
    while True:
        first, second = (skins[index] for index in rng.integers(len(skins), size=2))
        share = ramp(wardrobe.noise(rng, (4, 4), len(first)), -0.5, 2)
        skin = wardrobe.retoned(mix(first, cv2.flip(second, 1), share), rng)
        person = wardrobe.groomed(invent_person(ict, skin, rng), ict, rng)
        for _ in range(_POSES_PER_PERSON):
            pose = _random_pose(rng)
            centre_px = _SIDE_PX / 2 - 42 * np.sin(np.radians(pose.yaw_deg)), _SIDE_PX / 2
            distance_cm = 1 / rng.uniform(1 / 500, 1 / 70)
            expression = random_expression(rng) if rng.random() < 0.7 else {}
            sitter = Sitter(person, pose, centre_px, _FACE_WIDTH_PX, expression, distance_cm)
            yield _cut_out(ict, scheme, vertices, sitter, photos, rng)


def _random_pose(rng: np.random.Generator) -> Pose:
    """Mostly where the landmark network is lost, and now and then from behind."""
    low, high = ((0, 40), (40, 100), (125, 180))[rng.choice(3, p=(0.33, 0.63, 0.04))]
    pitch_deg = rng.uniform(-55, 55) if rng.random() < 0.5 else rng.normal(0, 14)
    return Pose(rng.choice((-1, 1)) * rng.uniform(low, high), pitch_deg, rng.normal(0, 8))


def _cut_out(
    ict: IctHead,
    scheme: Scheme,
    vertices: Indices,
    sitter: Sitter,
    photos: Sequence[Pixels],
    rng: np.random.Generator,
) -> Cutout:
    def project(points_cm: Floats) -> Floats:
        return sitter.project(points_cm @ sitter.turn.T)

    lamp = Light(rng.normal(0, 45), rng.normal(18, 28), rng.uniform(0.25, 0.97))
    if rng.random() < 0.15:  # One lamp in a dark room.
        lamp = Light(rng.uniform(-90, 90), rng.uniform(-50, 70), rng.uniform(0.96, 1))
    bald = rng.random() < 0.07
    person = sitter.person
    if bald:
        person = replace(
            person, paint=np.where(ict.mean[:, 1:2] > 5, person.paint[0], person.paint)
        )
    posed = posed_vertices(ict, sitter)
    light, size = shade(ict, posed, person, lamp), (_SIDE_PX, _SIDE_PX)
    colour, depth = paint_sharp(ict, person, sitter.project(posed), light, size)
    alpha, covered = np.isfinite(depth).astype(np.float32), np.zeros_like(depth)
    if rng.random() < 0.2:
        opacity = wardrobe.glasses(project, depth, rng)
        colour = mix(colour, np.full_like(colour, 0.3 * rng.random() ** 5), opacity)
        alpha, covered = np.maximum(alpha, opacity), ramp(opacity, 0.4, 0.7)
    if rng.random() < 0.65 and not bald:
        hair, opacity = wardrobe.headdress(project, depth, photos, rng)
        colour = mix(colour, hair, np.maximum(opacity, 1 - alpha))
        alpha, covered = np.maximum(alpha, opacity), np.maximum(covered, opacity)

    on_head = (posed[vertices] @ sitter.turn - person.bulk_cm[vertices]) + scheme.frontal_slip_cm
    expression = [sitter.expression.get(name, 0) for name in EXPRESSIONS]
    return Cutout(
        with_alpha(to_pixels(colour), alpha),
        cv2.convertScaleAbs(covered, alpha=255),
        project(on_head)[:, :2].astype(np.float32),
        sitter.turn,
        np.concatenate([person.identity[:IDENTITY_COUNT], expression], dtype=np.float32),
    )
