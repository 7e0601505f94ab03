"""Where recognizers expect the eyes, nose and mouth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamrect.arrays import Floats

TemplateName = Literal["arcface112", "dlib150"]


@dataclass(frozen=True, eq=False)
class Template:
    name: TemplateName
    side_px: int
    marks: tuple[str, ...]
    """Left and right are the picture's."""
    points_px: Floats

    def to_output(self, marks_px: Floats) -> Floats:
        """The least-squares 2×3 similarity that takes the marks to their places."""
        source, target = (points @ (1, 1j) for points in (marks_px, self.points_px))
        centred = source - source.mean()
        turn = np.vdot(centred, target) / np.vdot(centred, centred)
        shift = target.mean() - turn * source.mean()
        return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


# Both libraries put pixel centres at whole numbers, hence the halves.
_ARCFACE_PX = [
    (38.2946, 51.6963),
    (73.5318, 51.5014),
    (56.0252, 71.7366),
    (41.5493, 92.3655),
    (70.7299, 92.2041),
]
_DLIB_SHARES = [
    (0.1205751, 0.2137275),
    (0.3340851, 0.2290642),
    (0.6460605, 0.2289674),
    (0.8595675, 0.2134982),
    (0.4901123, 0.6277975),
]
_DLIB_PADDING = 0.25

TEMPLATES: dict[TemplateName, Template] = {
    "arcface112": Template(
        "arcface112",
        112,
        ("left_eye", "right_eye", "nose_tip", "mouth_left", "mouth_right"),
        np.array(_ARCFACE_PX) + 0.5,
    ),
    "dlib150": Template(
        "dlib150",
        150,
        ("left_eye_outer", "left_eye_inner", "right_eye_inner", "right_eye_outer", "nose_base"),
        (np.array(_DLIB_SHARES) + _DLIB_PADDING) / (1 + 2 * _DLIB_PADDING) * 150 + 0.5,
    ),
}

# Each mark is the mean of these points, in each landmark scheme.
_MARKS = {
    "mesh468": {
        "left_eye": (33, 133),
        "right_eye": (362, 263),
        "left_eye_outer": (33, 33),
        "left_eye_inner": (133, 133),
        "right_eye_inner": (362, 362),
        "right_eye_outer": (263, 263),
        "upper_lids": (159, 386),
        "lower_lids": (145, 374),
        "nose_tip": (1, 4),
        "nose_base": (2, 2),
        "mouth_left": (61, 61),
        "mouth_right": (291, 291),
    },
    "ibug68": {
        "left_eye": (36, 39),
        "right_eye": (42, 45),
        "left_eye_outer": (36, 36),
        "left_eye_inner": (39, 39),
        "right_eye_inner": (42, 42),
        "right_eye_outer": (45, 45),
        "upper_lids": (37, 44),
        "lower_lids": (41, 46),
        "nose_tip": (30, 30),
        "nose_base": (33, 33),
        "mouth_left": (48, 48),
        "mouth_right": (54, 54),
    },
}


def marks_of(names: Sequence[str], scheme: str, points: Floats) -> Floats:
    """Named places on the face, as x and y, from a scheme's points."""
    marks: Floats = points[[_MARKS[scheme][name] for name in names], :2].mean(axis=1)
    return marks
