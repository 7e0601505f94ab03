"""Reads a head at any turn from the inner layers of the landmark network.

That network stops turning near 60°, but its inner layers still show a profile, and they have
learnt from far more real faces than open data holds. A small network of our own reads them. It
gives a rotation, a shape, a few points with their uncertainty, and a map of what is covered.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from streamrect.arrays import Floats
from streamrect.face.layers import dense, doubled, halved, relu

TENSORS = 113, 141, 160
"""The landmark network's last layers at 12, 6 and 3 cells a side. Each has 128 channels."""
MASK_SIDE = 24

_MIDLINE = [10, 9, 168, 197, 4, 2, 0, 13, 14, 17, 200, 175, 152]
_LEFT = [70, 105, 107, 33, 133, 159, 145, 129, 61, 50, 93, 172, 150]
_RIGHT = [300, 334, 336, 263, 362, 386, 374, 358, 291, 280, 323, 397, 379]
POINTS = np.array(_MIDLINE + _LEFT + _RIGHT)
"""Those of the 468 that the network places itself."""
MIRRORED_POINTS = np.array(_MIDLINE + _RIGHT + _LEFT)

_SHAPE_COUNT = 43
LAYERS = {
    "fine": (128, 48),
    "fine_down": (4 * 48, 64),
    "middle": (128, 64),
    "middle_around": (9 * 64, 64),
    "middle_down": (4 * 64, 96),
    "coarse": (128, 96),
    "whole": (9 * 96, 192),
    "whole_back": (192, 64),
    "middle_again": (64, 96),
    "middle_up": (96, 4 * 48),
    "votes": (48, len(POINTS)),
    "steps": (48, 2 * len(POINTS)),
    "mask": (48, 4),
    "local": (48, 6),
    "gathered": (192 + 96 + 8 * len(POINTS), 192),
    "gathered_again": (192, 192),
    "answer": (192, 6 + _SHAPE_COUNT + 2 + len(POINTS)),
}
"""Each layer's inputs and outputs. All are dense, and applied to each cell."""

_STEPS = (np.arange(12, dtype=np.float32) - 5.5) / 12
_CELLS = np.dstack(np.meshgrid(_STEPS, _STEPS)).reshape(-1, 2)


def _neighbourhoods(side: int) -> Floats:
    """A matrix that gathers each cell's nine neighbours, with zeros past the edge."""
    shifts = [np.eye(side, k=k, dtype=np.float32) for k in (-1, 0, 1)]
    return np.stack([np.kron(a, b) for a in shifts for b in shifts], axis=1).reshape(-1, side**2)


_AROUND = _neighbourhoods(6)


@dataclass(frozen=True, eq=False)
class Answer:
    """For a batch of crops. Places are in crop sides from the centre, with y down."""

    axes: Any
    """(batch, 6): the head's y and z axes in the crop's, not quite orthonormal."""
    shape: Any
    presence_logit: Any
    log_turn_error: Any
    """Of the axes, so about radians."""
    points: Any
    log_point_error: Any
    covered_logit: Any
    """(batch, MASK_SIDE, MASK_SIDE): hair, a hand or the background, and not the face."""


def forward(xp: ModuleType, weights: Mapping[str, Any], tensors: Sequence[Any]) -> Answer:
    """The network, in NumPy for a run and in PyTorch for training."""

    def layer(name: str, values: Any) -> Any:
        return dense(weights, name, values)

    batch = len(tensors[0])
    fine, middle, coarse = tensors
    fine = relu(layer("fine", fine))
    middle = relu(layer("middle", middle) + layer("fine_down", halved(fine)))
    around = (xp.asarray(_AROUND) @ middle.reshape(batch, 36, -1)).reshape(batch, 6, 6, -1)
    middle = middle + relu(layer("middle_around", around))
    coarse = relu(layer("coarse", coarse) + layer("middle_down", halved(middle)))
    whole = relu(layer("whole", coarse.reshape(batch, -1)))

    middle = middle.reshape(batch, 36, -1) + layer("whole_back", whole)[:, None] + weights["places"]
    middle = relu(layer("middle_again", middle))
    fine = relu(fine + doubled(layer("middle_up", middle).reshape(batch, 6, 6, -1)))
    covered_logit = doubled(layer("mask", fine))[..., 0]
    fine = fine.reshape(batch, 144, -1)
    # The cells vote for each point, and what the winners saw gives the step from their centre.
    shares = xp.exp(layer("votes", fine).clip(min=-40, max=40)).swapaxes(1, 2)
    total = shares.sum(2)[..., None]
    seen = shares @ fine / total
    steps = (seen[:, :, None] * weights["steps"].T.reshape(len(POINTS), 2, -1)).sum(3)
    points = (
        shares @ xp.asarray(_CELLS) / total + (steps + weights["steps_bias"].reshape(-1, 2)) / 12
    )

    local = xp.concatenate([8 * points, layer("local", seen)], 2).reshape(batch, -1)
    gathered = xp.concatenate([whole, middle.mean(1), local], 1)
    gathered = relu(layer("gathered", gathered))
    answer = layer("answer", gathered + relu(layer("gathered_again", gathered)))
    end = 6 + _SHAPE_COUNT
    return Answer(
        axes=answer[:, :6],
        shape=answer[:, 6:end],
        presence_logit=4 * answer[:, end],
        log_turn_error=answer[:, end + 1] - 2,
        points=points,
        log_point_error=answer[:, end + 2 :] - 3,
        covered_logit=covered_logit,
    )
