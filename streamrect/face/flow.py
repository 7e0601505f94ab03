"""Carries a face's points between network passes by optical flow, at a fraction of the cost.

Flow is always measured from the last pass, so errors do not add up, and it moves the points as
one rigid body. Whatever that cannot explain is left to the network.
"""

from dataclasses import replace

import cv2
import numpy as np
from msgspec import structs

from streamrect.arrays import Floats, Pixels
from streamrect.face import rotation
from streamrect.face.boxes import Crop, transform
from streamrect.face.landmarks import Sighting, crop_around
from streamrect.face.scheme import Y_UP, rigid_effects
from streamrect.frame import HeadHint
from streamrect.picture import Picture

_SIDE_PX = 96
# Brows, eye corners, nose, cheeks and mouth corners: textured, and spread in depth.
_FOLLOWED = [70, 105, 107, 336, 334, 300, 33, 133, 362, 263]
_FOLLOWED += [168, 197, 4, 2, 129, 358, 50, 280, 61, 291]
_WINDOW_PX = 11, 11
_STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02
_MOST_RESIDUAL_PX = 0.4
_MOST_TURN_RAD = 0.06
_MOST_CHANGE_LEVELS = 12
_LEAST_FACING = 0.55


class Flow:
    @staticmethod
    def can_carry(sighting: Sighting) -> bool:
        """Toward profile, half of the followed points are hidden."""
        return sighting.hint is None or sighting.hint.head.rotation[2, 2] > _LEAST_FACING

    def __init__(self, picture: Picture, sighting: Sighting) -> None:
        self._sighting = sighting
        to_crop = sighting.crop.to_output(_SIDE_PX)
        self._gray = picture.warp_gray(to_crop, (_SIDE_PX, _SIDE_PX))
        self._zoom = _SIDE_PX / sighting.crop.side_px
        # The head's origin is carried as one more point.
        origin_px = sighting.hint.head.origin_px if sighting.hint else (0, 0)
        points = np.vstack([sighting.points_px, (*origin_px, 0)])
        flat = transform(to_crop, points[:, :2])
        points = np.column_stack([flat, points[:, 2] * self._zoom])
        self._middle = points[_FOLLOWED].mean(axis=0)
        self._points = points - self._middle
        self._starts = (flat[_FOLLOWED] - 0.5).astype(np.float32)

        self._motions = rigid_effects(self._points[_FOLLOWED]).reshape(6, -1).T
        self._solver = cv2.invert(self._motions, flags=cv2.DECOMP_SVD)[1]

    def carry(self, picture: Picture, expected: Crop) -> Sighting | None:
        """The points in a later picture, or None if the flow is unsure."""
        crop = replace(self._sighting.crop, x_px=expected.x_px, y_px=expected.y_px)
        to_crop = crop.to_output(_SIDE_PX)
        moves = self._moves(picture.warp_gray(to_crop, (_SIDE_PX, _SIDE_PX)))
        if moves is None:
            return None
        motion = self._solver @ moves
        residual_px = np.sqrt(np.mean((self._motions @ motion - moves) ** 2))
        if residual_px > _MOST_RESIDUAL_PX or np.abs(motion[:4]).max() > _MOST_TURN_RAD:
            return None
        turn, zoom = rotation.from_vector(motion[:3]), 1 + float(motion[3])
        points = self._points @ (zoom * turn.T)
        points += self._middle + np.append(motion[4:], 0)
        points[:, :2] = transform(cv2.invertAffineTransform(to_crop), points[:, :2])
        points[:, 2] /= self._zoom
        hint = self._moved_hint(turn, zoom, points[-1])
        points = points[:-1].astype(np.float32)
        found = crop_around(points)
        return replace(self._sighting, points_px=points, crop=found, carried=True, hint=hint)

    def _moved_hint(self, turn: Floats, zoom: float, origin_px: Floats) -> HeadHint | None:
        if (hint := self._sighting.hint) is None:
            return None
        from_crop = rotation.from_angles(0, 0, self._sighting.crop.roll_deg) * Y_UP
        head = structs.replace(
            hint.head,
            rotation=from_crop @ turn @ from_crop.T @ hint.head.rotation,
            px_per_cm=zoom * hint.head.px_per_cm,
            origin_px=(float(origin_px[0]), float(origin_px[1])),
        )
        return structs.replace(hint, head=head)

    def _moves(self, gray: Pixels) -> Floats | None:
        ends, found, change = cv2.calcOpticalFlowPyrLK(
            self._gray, gray, self._starts, self._starts.copy(), None, None, _WINDOW_PX, 1, _STOP
        )
        if not found.all() or change.mean() > _MOST_CHANGE_LEVELS:
            return None
        moves: Floats = (ends - self._starts).ravel()
        return moves
