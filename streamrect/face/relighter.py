"""The network that says how to move a face's lamp to the front, and its file.

For each cell of the chart it gives a gain, and how far to fall back on the mirrored cell or the
mean face where a shadow left too little.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.face.layers import NetworkFile, dense, doubled, halved, mirrored, relu

WINDOW = np.s_[12:92, 16:80]
"""The part of the chart's grid that holds the face."""
LAYERS = {
    "fine": (4 * 10, 24),
    "fine_around": (9 * 24, 24),
    "middle": (4 * 24, 48),
    "middle_around": (9 * 48, 48),
    "coarse": (4 * 48, 64),
    "coarse_around": (9 * 64, 64),
    "narrow": (64, 8),
    "whole": (80 * 8, 128),
    "setting": (7, 128),
    "whole_back": (128, 80 * 8),
    "wide": (8, 64),
    "coarse_across": (64, 64),
    "coarse_again": (9 * 64, 64),
    "coarse_up": (64, 4 * 48),
    "middle_across": (48, 48),
    "middle_again": (9 * 48, 48),
    "middle_up": (48, 4 * 24),
    "fine_again": (9 * 24, 24),
    "answer": (24, 4 * 5),
}
PLACES = {"fine_places": (40, 32, 24), "middle_places": (20, 16, 48)}
"""What each cell adds for where it is."""
_BLACK = 2e-4

Convolve = Callable[[Mapping[str, Any], str, Any], Any]


def evidence(
    luma: Floats, seen: Floats, normals: Floats, lamp: Floats, view: Floats, level: float
) -> tuple[Floats, Floats]:
    """The network's inputs, from linear luma in the window, relative to the level of lit skin."""
    log = np.log(luma + _BLACK)
    broad = cv2.GaussianBlur(log * seen, (7, 7), 1.4) / (cv2.GaussianBlur(seen, (7, 7), 1.4) + 1e-3)
    planes = np.sqrt(luma) - 0.7, np.clip(1.5 * (log - broad), -2, 2), np.maximum(normals @ lamp, 0)
    cells = np.dstack([broad / 3, *(plane * seen for plane in planes), 1 - seen])
    setting = np.concatenate([lamp, view, [np.log(level) / 3]], dtype=np.float32)
    return np.dstack([cells, cells[:, ::-1]]), setting


def forward(convolve: Convolve, weights: Mapping[str, Any], cells: Any, setting: Any) -> Any:
    """For each cell: log gains of itself and the mean face, and logits of its mirror and that."""

    def layer(name: str, values: Any) -> Any:
        return dense(weights, name, values)

    def refined(name: str, values: Any) -> Any:
        return values + relu(convolve(weights, name, values))

    fine = refined("fine_around", relu(layer("fine", halved(cells)) + weights["fine_places"]))
    middle = relu(layer("middle", halved(fine)) + weights["middle_places"])
    middle = refined("middle_around", middle)
    coarse = refined("coarse_around", relu(layer("coarse", halved(middle))))
    narrow = layer("narrow", coarse)
    whole = relu(layer("whole", narrow.reshape(len(narrow), -1)) + layer("setting", setting))

    coarse = coarse + layer("wide", layer("whole_back", whole).reshape(narrow.shape))
    coarse = refined("coarse_again", coarse + layer("coarse_across", mirrored(coarse)))
    middle = middle + doubled(layer("coarse_up", coarse))
    middle = refined("middle_again", middle + layer("middle_across", mirrored(middle)))
    fine = refined("fine_again", fine + doubled(layer("middle_up", middle)))
    answer = doubled(layer("answer", fine))
    # A shadow takes a gain as large as it is deep, so the network only says how much of that.
    lift = -3 * cells[..., 0] * (answer[..., 4] + 0.6)
    return answer[..., 0] + lift, answer[..., 1], answer[..., 2], answer[..., 3]


def blend(exp: Callable[[Any], Any], answer: Any, seen: Any) -> tuple[Any, Any, Any, Any]:
    """Factors of the cell, its mirror and the mean face, and the cell's own share of the three."""
    gain, mean_gain, other, mean = (exp(each.clip(min=-9, max=8)) for each in answer)
    other, mean = 0.1 * other * mirrored(seen), 0.03 * mean
    own = 1 / (1 + other + mean)
    return own * gain, own * other * mirrored(gain), own * mean * mean_gain, own


_FILE = NetworkFile("relight", 1, LAYERS)
save_relighter, load_relighter = _FILE.save, cache(_FILE.load)
