"""From the profile network's answer to a fitted head, and the network's file."""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.boxes import Crop, transform
from streamrect.face import rotation
from streamrect.face.layers import NetworkFile
from streamrect.face.profile import LAYERS, MASK_SIDE, POINTS, forward
from streamrect.face.scheme import Y_UP, Scheme, morph, rigid_effects
from streamrect.frame import HeadFit

_USUAL_TURN_ERROR_RAD = 0.07
_IDENTITY_SLACK, _EXPRESSION_SLACK, _TURN_SLACK = 0.6, 0.08, 0.15
"""How far the points may pull the head from the network's own guess at it."""


@dataclass(frozen=True, eq=False)
class Reading:
    head: HeadFit
    presence_logit: float
    crop: Crop
    covered_logit: Floats

    def covered_at(self, points_px: Floats) -> Floats:
        """How likely it is that hair, a hand or the background shows at each point."""
        at = (transform(self.crop.to_output(MASK_SIDE), points_px[:, :2]) - 0.5).astype(np.float32)
        logits = cv2.remap(self.covered_logit, at[None, :, 0], at[None, :, 1], cv2.INTER_LINEAR)
        covered: Floats = 0.5 + 0.5 * np.tanh(logits[0] / 2)
        return covered


class Reader:
    def __init__(self, weights: dict[str, Floats], scheme: Scheme) -> None:
        self._weights = weights
        self._mean = (scheme.mean + scheme.frontal_slip_cm)[POINTS]
        self._modes = np.ascontiguousarray(scheme.modes[:, POINTS])
        self._identity_count = count = scheme.identity_count
        slack = np.where(np.arange(len(scheme.modes)) < count, _IDENTITY_SLACK, _EXPRESSION_SLACK)
        self._stiffness = np.concatenate([np.zeros(6), slack**-2])

    def read(self, tensors: list[Floats], crop: Crop) -> Reading:
        answer = forward(np, self._weights, [tensor[None] for tensor in tensors])
        up, ahead = answer.axes.reshape(2, 3).astype(float)
        _, u, vt = cv2.SVDecomp(np.column_stack([_cross(up, ahead), up, ahead]))
        turn_error_rad = math.exp(answer.log_turn_error[0])
        turn, scale, origin, shape = self._fit(
            u @ vt,
            turn_error_rad,
            answer.shape[0],
            answer.points[0] * Y_UP[:2],
            np.exp(answer.log_point_error[0]),
        )
        to_picture = cv2.invertAffineTransform(crop.to_output(1))
        x, y = transform(to_picture, origin[None] * Y_UP[:2] + 0.5)[0].tolist()
        head = HeadFit(
            rotation.from_angles(0, 0, crop.roll_deg) @ turn,
            scale * crop.side_px,
            (x, y),
            shape[: self._identity_count],
            shape[self._identity_count :],
            turn_error_rad / _USUAL_TURN_ERROR_RAD,
        )
        return Reading(head, float(answer.presence_logit[0]), crop, answer.covered_logit[0])

    def _fit(
        self, turn: Floats, turn_error_rad: float, shape: Floats, points: Floats, errors: Floats
    ) -> tuple[Floats, float, Floats, Floats]:
        """Lay the guessed head over the points, then let them correct it by one linear step."""
        turned = morph(self._mean, self._modes, shape, shape[:0]) @ turn.T
        shares = errors**-2 / (errors**-2).sum()
        middle, points_middle = shares @ turned, shares @ points
        turned = turned - middle
        weighted = turned[:, :2] * shares[:, None]
        scale = max(np.vdot(weighted, points) / np.vdot(weighted, turned[:, :2]), 1e-3)

        effects = np.concatenate([rigid_effects(turned), self._modes @ turn[:2].T])
        precision = (scale / errors)[:, None]
        effects = (effects * precision).reshape(len(effects), -1)
        misses = (((points - points_middle) / scale - turned[:, :2]) * precision).ravel()
        stiffness = self._stiffness.copy()
        stiffness[:3] = (_TURN_SLACK * turn_error_rad) ** -2
        system = effects @ effects.T + np.diag(stiffness)
        step = cv2.solve(system, effects @ misses[:, None], flags=cv2.DECOMP_CHOLESKY)[1].ravel()

        correction, zoom = rotation.from_vector(step[:3]), math.exp(step[3])
        origin = points_middle + scale * (step[4:6] - zoom * (correction @ middle)[:2])
        return correction @ turn, float(scale * zoom), origin, (shape + step[6:]).astype(np.float32)


def _cross(a: Floats, b: Floats) -> Floats:
    product: Floats = a[[1, 2, 0]] * b[[2, 0, 1]] - a[[2, 0, 1]] * b[[1, 2, 0]]
    return product


_FILE = NetworkFile("profile", 1, LAYERS)
save_profile, load_profile = _FILE.save, cache(_FILE.load)
