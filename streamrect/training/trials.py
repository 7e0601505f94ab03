"""Shows rendered heads to the landmark network, and notes its answers beside the truth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.boxes import Crop
from streamrect.face.landmarks import locate, settle
from streamrect.frame import Light, Pose
from streamrect.picture import Picture
from streamrect.training.ict import IctHead
from streamrect.training.people import Person, invent_person
from streamrect.training.scene import Sitter, cluttered_backdrop, render, with_noise

# Each expression's chance, and its largest weight.
EXPRESSIONS = {
    "jawOpen": (0.45, 0.5),
    "mouthSmile": (0.45, 1.0),
    "mouthUpperUp": (0.25, 0.6),
    "mouthLowerDown": (0.25, 0.6),
    "mouthStretch": (0.15, 0.6),
    "mouthPucker": (0.12, 0.7),
    "mouthFunnel": (0.1, 0.6),
    "mouthFrown": (0.1, 0.6),
    "eyeBlink": (0.25, 1.0),
    "eyeWide": (0.3, 0.8),
    "browDown": (0.15, 0.8),
    "browInnerUp": (0.15, 0.8),
    "browOuterUp": (0.15, 0.8),
}
_SIDE_PX = 208


@dataclass(frozen=True, eq=False)
class Trial:
    sitter: Sitter
    points_px: Floats
    """What the network answered."""


def run_trials(
    ict: IctHead, skins: Sequence[Floats], count: int, rng: np.random.Generator
) -> Iterator[Trial]:
    for _ in range(count):
        sitter = random_sitter(ict, skins, rng)
        lamp = Light(rng.normal(0, 35), rng.normal(20, 22), rng.uniform(0.2, 0.92))
        backdrop = cluttered_backdrop((_SIDE_PX, _SIDE_PX), rng)
        rgb = render(ict, [sitter], lamp, backdrop, rng.uniform(0.6, 1.5))
        rgb = with_noise(cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.2, 1)), rng, rng.uniform(0, 4))
        x, y, _ = sitter.project((sitter.turn @ (0, 1, 6.5))[None])[0]
        start = Crop(x, y, 1.7 * sitter.face_width_px, sitter.pose.roll_deg + rng.normal(0, 5))
        sighting = settle(locate, Picture.from_rgb(rgb), start)
        if sighting.presence_logit > 0:
            # Thousands of trials are kept, so they let go of their colours.
            nothing = np.empty(0)
            bare = Person(sitter.person.identity, nothing, nothing, nothing, np.zeros(3), 0)
            yield Trial(replace(sitter, person=bare), sighting.points_px)


def random_sitter(ict: IctHead, skins: Sequence[Floats], rng: np.random.Generator) -> Sitter:
    first, second = (skins[index] for index in rng.integers(len(skins), size=2))
    skin = first + np.float32(rng.uniform(0, 0.4)) * (second - first)
    person = invent_person(ict, skin, rng)
    yaw_deg = rng.uniform(-80, 80) if rng.random() < 0.6 else rng.normal(0, 20)
    pose = Pose(yaw_deg, rng.normal(0, 16), rng.normal(0, 8))
    expression = random_expression(rng)
    width_px = rng.uniform(70, 110)
    centre_px = _SIDE_PX / 2 - 0.4 * width_px * np.sin(np.radians(yaw_deg)), _SIDE_PX / 2
    return Sitter(person, pose, centre_px, width_px, expression, 1 / rng.uniform(1 / 400, 1 / 60))


def random_expression(rng: np.random.Generator) -> dict[str, float]:
    return {
        name: rng.uniform(0, most) * (rng.random() < chance)
        for name, (chance, most) in EXPRESSIONS.items()
    }
