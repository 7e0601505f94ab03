"""The common 68-point scheme, simulated, so that any detector of it can drive the head fit."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamrect.training.ict import INNER_FACE, IctHead
from streamrect.training.trials import Trial

SCHEME = "ibug68"
# As ICT-FaceKit publishes them.
VERTICES = np.array([
    1225, 1888, 1052, 367, 1719, 1722, 2199, 1447, 966, 3661, 4390, 3927, 3924, 2608, 3272,
    4088, 3443, 268, 493, 1914, 2044, 1401, 3615, 4240, 4114, 2734, 2509, 978, 4527, 4942, 4857,
    1140, 2075, 1147, 4269, 3360, 1507, 1542, 1537, 1528, 1518, 1511, 3742, 3751, 3756, 3721,
    3725, 3732, 5708, 5695, 2081, 0, 4275, 6200, 6213, 6346, 6461, 5518, 5957, 5841, 5702, 5711,
    5533, 6216, 6207, 6470, 5517, 5966,
])  # fmt: skip

_JAW = [*range(7), *range(10, 17)]
_NOISE_PER_FACE_WIDTH = 0.012


def simulate(ict: IctHead, trials: Sequence[Trial], rng: np.random.Generator) -> Iterator[Trial]:
    """The points as a 2D detector reports them: noisy, and with the far jaw on the outline."""
    y_cm = ict.mean[INNER_FACE, 1]
    off_the_nose = np.abs(ict.mean[INNER_FACE, 0]) > 2.5
    bands = [np.flatnonzero((np.abs(y_cm - y_cm[VERTICES[i]]) < 0.3) & off_the_nose) for i in _JAW]
    for trial in trials:
        sitter = trial.sitter
        if sitter.turn[2, 2] < 0.64:  # Such detectors give up near 50°.
            continue
        shape = ict.shape(sitter.person.identity, sitter.expression)[INNER_FACE]
        projected = sitter.project(shape @ sitter.turn.T)[:, :2]
        points = projected[VERTICES]
        across = sitter.turn[:2, 0] * (1, -1)
        for index, band in zip(_JAW, bands, strict=True):
            outward = across if index > 8 else -across
            reach = projected[band] @ outward
            if reach.max() > points[index] @ outward:
                points[index] = projected[band[reach.argmax()]]
        noise_px = rng.normal(0, _NOISE_PER_FACE_WIDTH * sitter.face_width_px, points.shape)
        yield Trial(sitter, points + noise_px)
