"""Chooses the trained pose for a head, and cuts its face region to one size (section 5.2)."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.boxes import box_around, centre, transform
from streamrect.face.saltire.lamps import MIRROR
from streamrect.face.scheme import Scheme, project
from streamrect.frame import HeadFit
from streamrect.picture import Picture

REGION_PX = 40
REGION_SIZE = REGION_PX, REGION_PX

_SHARE_OF_FACE = 0.72
"""From the brows to under the lips, and cheek to cheek: no hair, and little background."""
_LEAST_IN_PICTURE = 0.7
_CENTRES = np.mgrid[:REGION_PX, :REGION_PX][::-1].reshape(2, -1).T + 0.5
_FLIPS = np.array([(1, 1, 1), MIRROR], float)
_CORNERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * REGION_PX


@dataclass(frozen=True, eq=False)
class Match:
    """How a head stands to the nearest trained pose."""

    pose: int
    mirrored: bool
    """Poses are trained for one side only."""
    apart_deg: float
    """The turn between the two that no tilting of the picture undoes."""
    to_camera: Floats
    """(3, 3): takes a lamp at the trained pose to the one that lights this head alike."""
    tilt_deg: float
    """Clockwise, in the picture."""


def match_pose(turns: Floats, turn: Floats) -> Match:
    """`turns` holds each trained pose's rotation."""
    cosines = (turn[2] * _FLIPS) @ turns[:, 2].T
    mirrored, pose = divmod(int(cosines.argmax()), len(turns))
    flip = _FLIPS[mirrored]
    between = turn @ (turns[pose] * flip * flip[:, None]).T
    tilt = math.atan2(between[0, 1] - between[1, 0], between[0, 0] + between[1, 1])
    apart = math.acos(min(cosines[mirrored, pose], 1))
    return Match(pose, bool(mirrored), math.degrees(apart), between * flip, math.degrees(tilt))


def face_points(scheme: Scheme, head: HeadFit) -> Floats:
    """The landmarks of a fitted head without its expression, so that speech moves no line."""
    modes = scheme.modes[: scheme.identity_count]
    offsets = head.identity.astype(np.float32) @ modes.reshape(len(modes), -1)
    return project(head, scheme.mean + offsets.reshape(-1, 3))


def to_region(points: Floats, tilt_deg: float = 0.0) -> Floats:
    """The 2×3 map to the face region: the middle of the upright box around the landmarks."""
    c, s = math.cos(math.radians(tilt_deg)), math.sin(math.radians(tilt_deg))
    box = box_around(points[:, :2] @ np.array([[c, -s], [s, c]], points.dtype))
    across, down = (REGION_PX / (_SHARE_OF_FACE * side) for side in box[2:])
    (x, y), half = centre(box), REGION_PX / 2
    return np.array(
        [[across * c, across * s, half - across * x], [-down * s, down * c, half - down * y]]
    )


def cut_region(picture: Picture, points_px: Floats, match: Match) -> Pixels | None:
    """Grey, as at the trained pose. None if too much of it lies outside the picture."""
    to_output = to_region(points_px, match.tilt_deg)
    region = picture.warp_gray(to_output, REGION_SIZE)
    to_picture = cv2.invertAffineTransform(to_output)
    size = np.array([picture.width, picture.height])
    corners = transform(to_picture, _CORNERS)
    if corners.min() < 0 or (corners > size).any():
        # The black beyond the edge would read as a shadow, so the edge is continued.
        places = transform(to_picture, _CENTRES)
        if ((places >= 0) & (places <= size)).all(axis=1).mean() < _LEAST_IN_PICTURE:
            return None
        margin_px = 1 + np.abs(to_picture[:, :2]).max()
        inside = transform(to_output, np.clip(places, margin_px, size - margin_px)) - 0.5
        at = inside.astype(np.float32).reshape(*REGION_SIZE, 2)
        region = cv2.remap(
            region, at[..., 0], at[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
    return cv2.flip(region, 1) if match.mirrored else region
