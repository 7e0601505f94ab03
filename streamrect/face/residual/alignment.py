"""The 64×64 template: a face cut out by the centres of its eyes and its mouth."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.face.chart import ramp
from streamrect.face.templates import marks_of
from streamrect.picture import Picture

SIDE_PX = 64
SIZE = SIDE_PX, SIDE_PX

_EYES_APART = 0.88
"""In the template. This and the next are in distances from the eyes to the mouth."""
_LEVEL_BY_EYES = (0.1, 0.4)
"""The line of the eyes is ignored when shorter than the first, and obeyed past the second."""
_MOST_LEAN_DEG = 60.0
_SHADING_PX = 3.0
_TINY = 1e-9

_ACROSS = cv2.getGaussianKernel(SIDE_PX, 0.37 * SIDE_PX, cv2.CV_32F)
_WINDOW: Floats = _ACROSS @ _ACROSS.T
"""Sums to one. The corners, which hold hair and background, count least."""


@dataclass(frozen=True)
class Template:
    """The default is tight, since hair, collars and backgrounds are never as a gallery has them."""

    mouth_below_px: float = 28.0
    """From the eyes."""
    narrowest_eyes: float = 0.63
    """In eye-to-mouth distances: where the stretch ends. The default is about 45° of yaw."""
    gamma: float = 1.0
    """Applied to grey levels."""

    @cached_property
    def places_px(self) -> Floats:
        """Where the three points go."""
        places = np.array([(-_EYES_APART / 2, -0.4), (_EYES_APART / 2, -0.4), (0, 0.6)])
        places_px: Floats = places * self.mouth_below_px + SIDE_PX / 2
        return places_px

    def to_output(self, three_px: Floats) -> Floats:
        """The 2×3 affine map that takes the three points to their places.

        Toward profile they fall in one line, and the exact map would stretch without end. There
        the mouth and the point between the eyes keep their places, and the eyes close in.
        """
        across, down = _sides(three_px)
        apart_px = max(math.hypot(*across), self.narrowest_eyes * math.hypot(*down))
        tilt = math.radians(tilt_deg(three_px))
        level = apart_px / _EYES_APART * np.array([math.cos(tilt), math.sin(tilt)])
        axes = np.column_stack([level, down]) / self.mouth_below_px
        corner = three_px[2] - axes @ self.places_px[2]
        return cv2.invertAffineTransform(np.column_stack([axes, corner]))

    def cut_out(self, picture: Picture, three_px: Floats) -> Pixels:
        return picture.warp_gray(self.to_output(three_px), SIZE)

    def normalized(self, aligned: Pixels) -> Floats:
        """The picture as the vector Z, without its exposure and contrast.

        Detail and shading are scaled apart, and detail by its surroundings, so that neither a
        bright wall nor black hair can outweigh the face.
        """
        gray: Floats = cv2.GaussianBlur(cv2.LUT(aligned, self._tones), (3, 3), 0)
        gray -= np.vdot(gray, _WINDOW)
        shading = cv2.GaussianBlur(gray, (0, 0), _SHADING_PX)
        detail: Floats = gray - shading
        contrast = cv2.GaussianBlur(detail * detail, (0, 0), _SHADING_PX)
        detail /= np.sqrt(contrast + 0.03 * np.vdot(contrast, _WINDOW) + _TINY)
        both = detail + 0.5 * shading / np.sqrt(np.vdot(shading * shading, _WINDOW) + _TINY)
        vector: Floats = (both * np.sqrt(_WINDOW)).ravel()
        return vector / (float(np.linalg.norm(vector)) + _TINY)

    @cached_property
    def _tones(self) -> Floats:
        return np.linspace(0, 1, 256, dtype=np.float32) ** self.gamma


WIDE = Template(mouth_below_px=22.0, narrowest_eyes=0.85, gamma=1.6)
"""For heads before a black backdrop, where the jaw and the ear show the lamp in profile."""


def three_points(scheme: str, points_px: Floats) -> Floats:
    """The centres of the picture's left eye, its right eye and the mouth."""
    marks = marks_of(("left_eye", "right_eye", "mouth_left", "mouth_right"), scheme, points_px)
    return np.array([marks[0], marks[1], (marks[2] + marks[3]) / 2], float)


def tilt_deg(three_px: Floats) -> float:
    """The clockwise turn in the picture's plane that alignment takes out.

    It is that of the line of the eyes. In profile that line is a point, and a turn in the
    picture's plane is pitch, so it stays in for as long as the gallery can show it.
    """
    across, down = (complex(*side) for side in _sides(three_px))
    lean_deg = math.degrees(math.atan2(-down.real, down.imag))
    excess_deg = lean_deg - min(max(lean_deg, -_MOST_LEAN_DEG), _MOST_LEAN_DEG)
    to_eyes_deg = math.remainder(math.degrees(np.angle(across)) - excess_deg, 360)
    trust = ramp(np.array(abs(across) / (abs(down) + _TINY)), *_LEVEL_BY_EYES)
    return excess_deg + float(trust) * to_eyes_deg


def _sides(three_px: Floats) -> tuple[Floats, Floats]:
    """From eye to eye, and from between the eyes to the mouth."""
    left, right, mouth = three_px
    return right - left, mouth - (left + right) / 2
