"""From a picture and three points to a pose and a lamp, in the camera's axes."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamrect.arrays import Floats
from streamrect.face import rotation
from streamrect.face.residual.alignment import tilt_deg
from streamrect.face.residual.gallery import Gallery
from streamrect.face.residual.search import (
    KERNELS_DEG,
    Kernels,
    Minimum,
    brute_force,
    regression_twice,
)
from streamrect.frame import Light, Pose
from streamrect.picture import Picture

Search = Literal["regression", "brute_force"]

_LEAST_CONTRAST = 2
"""In grey levels."""
_EXPLAINED = (0.2, 0.65)
"""The shares of a picture, once rebuilt, at which confidence is nothing and full."""


@dataclass(frozen=True, eq=False)
class Estimate:
    pose: Pose | None
    """None if the gallery has no poses."""
    light: Light | None
    """None if it has no lamps."""
    minimum: Minimum
    """The same in the gallery's terms, for the next frame to start from."""


def estimate(
    gallery: Gallery,
    picture: Picture,
    three_px: Floats,
    *,
    search: Search = "regression",
    kernels_deg: Kernels = KERNELS_DEG,
    last: Estimate | None = None,
) -> Estimate | None:
    """None if the picture is blank there, or like nothing in the gallery."""
    aligned = gallery.template.cut_out(picture, three_px)
    if aligned.std() < _LEAST_CONTRAST:
        return None
    z = gallery.encode(aligned)
    if search == "brute_force":
        found = brute_force(gallery, z)
    else:
        found = regression_twice(
            gallery, z, kernels_deg, last.minimum.next_start_deg if last else None
        )
    explained = 1 - found.residual / float(z @ z)
    confidence = float(np.interp(explained, _EXPLAINED, (0, 1)))
    if confidence == 0:
        return None

    yaw, pitch, azimuth, elevation = found.angles_deg.tolist()
    tilt = rotation.from_angles(0, 0, tilt_deg(three_px))
    pose = light = None
    if not math.isnan(yaw):
        pose = Pose(*rotation.to_angles(tilt @ rotation.from_angles(yaw, pitch, 0)), confidence)
    if not math.isnan(azimuth):
        toward = tilt @ rotation.direction(azimuth, elevation)
        light = Light(*rotation.direction_angles(toward), found.strength, confidence)
    return Estimate(pose, light, found)
