"""How much a recognizer can make of one view of a face, and why not more."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from streamrect.arrays import Pixels
from streamrect.boxes import Crop, centre, covered
from streamrect.face.pose import off_axis_deg
from streamrect.face.templates import marks_of
from streamrect.frame import Face, HeadFit, Landmarks, Light
from streamrect.picture import Picture

_CROP_PX = 64
_CROP_CM = 11.0
_REASON_BELOW = 0.75


@dataclass(frozen=True)
class Quality:
    factors: dict[str, float]
    """Each fault's name, and what it leaves of the score, from 0 to 1."""

    @cached_property
    def score(self) -> float:
        return math.prod(self.factors.values())

    @cached_property
    def reasons(self) -> tuple[str, ...]:
        faults = [name for name, factor in self.factors.items() if factor < _REASON_BELOW]
        return tuple(sorted(faults, key=self.factors.__getitem__))


def assess(face: Face, landmarks: Landmarks, head: HeadFit, picture: Picture) -> Quality:
    # A face with few pixels is shown at its own size, or it would count as blurred too.
    side_px = min(max(round(_CROP_CM * head.px_per_cm), 16), _CROP_PX)
    crop = Crop(*centre(face.box_xywh), _CROP_CM * head.px_per_cm)
    gray = picture.warp_gray(crop.to_output(side_px), (side_px, side_px))
    inside = covered(face.box_xywh, by=(0, 0, picture.width, picture.height))
    hidden = float(landmarks.hint.covered.mean()) if landmarks.hint else 0
    lids_px = marks_of(("upper_lids", "lower_lids"), landmarks.scheme, landmarks.points_px)
    return Quality(
        {
            "turned": _between(off_axis_deg(head), (0, 15, 35, 55, 75), (1, 0.95, 0.72, 0.4, 0.15)),
            "small": _between(head.px_per_cm, (0.7, 2.5, 5.6, 9), (0.05, 0.55, 0.95, 1)),
            "blurred": _between(_sharpness(gray), (0.2, 0.28, 0.34, 0.42), (0.15, 0.55, 0.85, 1)),
            # By the brightest spot, which dark skin in good light still has.
            "dark": _between(float(gray.max()), (15, 60, 130), (0.1, 0.65, 1)),
            "overexposed": _between(float((gray > 250).mean()), (0.05, 0.4), (1, 0.3)),
            "side_lit": _between(_across(face.light), (0.1, 0.9), (1, 0.55)),
            "covered": min(
                _between(face.score, (0.4, 0.85, 0.97, 1), (0.15, 0.5, 0.92, 1)),
                _between(hidden, (0.18, 0.5), (1, 0.4)),
            ),
            "poor_fit": _between(head.misfit, (1.4, 3, 5), (1, 0.55, 0.15)),
            "eyes_closed": _between(math.dist(*lids_px) / head.px_per_cm, (0.45, 0.68), (0.7, 1)),
            "cut_off": _between(inside, (0.5, 1), (0.1, 1)),
        }
    )


def _across(light: Light | None) -> float:
    """How much of the light comes from off the camera's axis, as far as that is known."""
    if light is None:
        return 0
    off_axis = 1 - _cos(light.azimuth_deg) * _cos(light.elevation_deg)
    return light.strength * off_axis * min(2 * light.confidence, 1)


def _sharpness(gray: Pixels) -> float:
    """Fine detail against coarse detail, which leaves contrast and skin tone out of it."""
    fine = cv2.GaussianBlur(gray.astype(np.float32), (3, 3), 0)
    middle = cv2.GaussianBlur(fine, (5, 5), 0)
    coarse = cv2.GaussianBlur(middle, (0, 0), 2.5)
    return cv2.norm(fine, middle) / (cv2.norm(middle, coarse) + 1e-3)


def _between(value: float, at: tuple[float, ...], factors: tuple[float, ...]) -> float:
    return float(np.interp(value, at, factors))


def _cos(angle_deg: float) -> float:
    return math.cos(math.radians(angle_deg))
