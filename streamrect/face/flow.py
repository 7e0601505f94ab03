"""Carries a face's points between network passes by optical flow, at a fraction of the cost.

Flow is always measured from the last pass, so errors do not add up, and it moves the points as
one rigid body. Whatever that cannot explain is left to the network.
"""

import math

import cv2
import numpy as np
from msgspec import structs

from streamrect.arrays import Floats, Pixels
from streamrect.boxes import Crop, transform
from streamrect.face import rotation
from streamrect.face.landmarks import Sighting
from streamrect.face.scheme import Y_UP, rigid_effects
from streamrect.frame import HeadHint
from streamrect.picture import Picture

_SIDE_PX = 96
# Brows, eye corners, nose, cheeks and mouth corners: textured, and spread in depth.
_FOLLOWED = np.array(
    [70, 105, 107, 336, 334, 300, 33, 133, 362, 263, 168, 197, 4, 2, 129, 358, 50, 280, 61, 291]
)
_WINDOW_PX = 11, 11
_STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02
_MOST_RESIDUAL_PX = 0.4
_MOST_TURN_RAD, _RESTING_TURN_RAD = 0.06, 0.015
_MOST_IN_PLANE = 0.06
_MOST_CHANGE_LEVELS = 12
_LEAST_FACING = 0.77
_UNCHANGED_LEVELS = 5


class Flow:
    @staticmethod
    def can_carry(sighting: Sighting) -> bool:
        """Past about 40°, the far points lie on the outline, and flow understates a turn."""
        return sighting.hint is None or sighting.hint.head.rotation[2, 2] > _LEAST_FACING

    def __init__(self, picture: Picture, sighting: Sighting) -> None:
        self._sighting = sighting
        self._followed_px = sighting.points_px[_FOLLOWED, :2]
        self.step = math.inf
        """How far the points moved in the latest `carry`, in crop sides; or if it is more, how far
        the head turned, in radians."""
        self._turn_rad = [0.0, 0.0, 0.0]
        to_crop = sighting.crop.to_output(_SIDE_PX)
        self._gray = picture.warp_gray(to_crop, (_SIDE_PX, _SIDE_PX))
        self._zoom = _SIDE_PX / sighting.crop.side_px
        # The head's origin is carried as one more point.
        origin_px = sighting.hint.head.origin_px if sighting.hint else (0, 0)
        points = np.vstack([sighting.points_px, (*origin_px, 0)])
        flat = transform(to_crop, points[:, :2])
        points = np.column_stack([flat, points[:, 2] * self._zoom])
        self._middle = points[_FOLLOWED].mean(axis=0)
        points -= self._middle
        self._columns = np.vstack([points.T, np.ones(len(points))], dtype=np.float32)
        self._starts = (flat[_FOLLOWED] - 0.5).astype(np.float32)
        self._from_crop = rotation.from_angles(0, 0, -sighting.crop.roll_deg) / self._zoom
        self._to_camera = rotation.from_angles(0, 0, sighting.crop.roll_deg) * Y_UP

        motions = rigid_effects(points[_FOLLOWED]).reshape(6, -1).T
        solver = cv2.solve(motions.T @ motions, motions.T, flags=cv2.DECOMP_CHOLESKY)[1]
        self._solver = np.vstack([solver, motions @ solver - np.eye(len(motions))])
        """From the moves to the motion, and then to what that leaves unexplained."""

    def carry(self, picture: Picture, expected: Crop, resting_only: bool) -> Sighting | None:
        """The points in a later picture, or None if the flow is unsure."""
        before = self._sighting
        crop = Crop(expected.x_px, expected.y_px, before.crop.side_px, before.crop.roll_deg)
        moves = self._moves(picture.warp_gray(crop.to_output(_SIDE_PX), (_SIDE_PX, _SIDE_PX)))
        if moves is None:
            return None
        solution = self._solver @ moves
        *turn_rad, growth, dx, dy = solution[:6].tolist()
        residual_px = cv2.norm(solution[6:]) / len(moves) ** 0.5
        most_rad = _RESTING_TURN_RAD if resting_only else _MOST_TURN_RAD
        # Only a turn away from the camera misleads: rolling and nearing are seen as they are.
        turned, in_plane = max(map(abs, turn_rad[:2])), max(abs(turn_rad[2]), abs(growth))
        if residual_px > _MOST_RESIDUAL_PX or turned > most_rad or in_plane > _MOST_IN_PLANE:
            return None
        turn, zoom = rotation.from_vector(solution[:3]), 1 + growth
        in_crop = np.empty((3, 4))
        in_crop[:, :3] = zoom * turn
        in_crop[:, 3] = self._middle + np.array([dx - _SIDE_PX / 2, dy - _SIDE_PX / 2, 0])
        placing = self._from_crop @ in_crop
        placing[:2, 3] += crop.x_px, crop.y_px
        points = (placing.astype(np.float32) @ self._columns).T
        followed_px = points[_FOLLOWED, :2]
        shift = cv2.norm(followed_px, self._followed_px, cv2.NORM_INF) / crop.side_px
        self.step = max(shift, math.dist(turn_rad, self._turn_rad))
        self._followed_px, self._turn_rad = followed_px, turn_rad
        # The crop follows as a rigid body too.
        x, y, _ = (self._from_crop @ (dx, dy, 0)).tolist()
        roll_deg = crop.roll_deg + math.degrees(turn_rad[2])
        found = Crop(crop.x_px + x, crop.y_px + y, zoom * crop.side_px, roll_deg)
        self._place, self._glimpse = found, _glimpse(picture, found)
        hint = before.hint and self._moved(before.hint, turn, zoom, points[-1])
        return Sighting(points[:-1], before.presence_logit, found, before.drift, True, hint)

    def is_unchanged(self, picture: Picture) -> bool:
        """Whether a picture is much the same where the latest `carry` left the face."""
        now = _glimpse(picture, self._place)
        return cv2.norm(now, self._glimpse, cv2.NORM_L1) < _UNCHANGED_LEVELS * now.size

    def _moved(self, hint: HeadHint, turn: Floats, zoom: float, origin_px: Floats) -> HeadHint:
        x, y, _ = origin_px.tolist()
        head = structs.replace(
            hint.head,
            rotation=self._to_camera @ turn @ self._to_camera.T @ hint.head.rotation,
            px_per_cm=zoom * hint.head.px_per_cm,
            origin_px=(x, y),
        )
        return structs.replace(hint, head=head)

    def _moves(self, gray: Pixels) -> Floats | None:
        ends, found, change = cv2.calcOpticalFlowPyrLK(
            self._gray, gray, self._starts, self._starts.copy(), None, None, _WINDOW_PX, 1, _STOP
        )
        if cv2.countNonZero(found) < len(found) or cv2.mean(change)[0] > _MOST_CHANGE_LEVELS:
            return None
        moves: Floats = (ends - self._starts).ravel()
        return moves


def _glimpse(picture: Picture, crop: Crop) -> Pixels:
    """A few hundred of the face's pixels."""
    reach_px = crop.side_px / 3
    rows, columns = (
        slice(min(max(int(at_px - reach_px), 0), side - 1), max(int(at_px + reach_px), 0) + 1)
        for at_px, side in ((crop.y_px, picture.height), (crop.x_px, picture.width))
    )
    return cv2.resize(picture.y[rows, columns], (16, 16), interpolation=cv2.INTER_NEAREST)
