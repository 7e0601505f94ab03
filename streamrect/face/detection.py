"""Finds faces of any size with a network that sees one small square and a narrow range of sizes.

The picture is cut into tiles at several scales, so that every face is whole, and of a size
that the network knows, in at least one tile.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from streamrect.arrays import Box, Floats, Size
from streamrect.face.boxes import Crop, covered, overlap, roll_deg
from streamrect.face.tone import lifted
from streamrect.frame import Detection
from streamrect.networks import Network
from streamrect.picture import Picture

INPUT_PX = 192
SMALLEST_INPUT_FACE_PX = 11
LARGEST_INPUT_FACE_PX = 90

_GRID = 48
_SCALE_STEP = 4
"""The most that neighbouring scales differ by. Tiles overlap by the face that the next finds."""


@dataclass(frozen=True, slots=True)
class Tile:
    box_xywh: Box
    """A square, which may reach past the picture."""
    largest_face_px: float
    """Larger faces are left to a coarser tile."""


@lru_cache(maxsize=64)
def plan_tiles(size: Size, min_face_px: float) -> tuple[Tile, ...]:
    """Coarsest first."""
    width, height = size
    # A face that fills the picture needs a margin around it.
    widest_px = max(*size, min(size) * 1.1 * INPUT_PX / LARGEST_INPUT_FACE_PX)
    finest_px = min_face_px * INPUT_PX / SMALLEST_INPUT_FACE_PX
    steps = max(math.ceil(math.log(widest_px / finest_px, _SCALE_STEP) - 1e-9), 0)
    tiles, largest_px = [], math.inf
    for side_px in np.geomspace(widest_px, finest_px, steps + 1).tolist():
        tiles += [
            Tile((left, top, side_px, side_px), largest_px)
            for top in _starts(height, side_px, largest_px)
            for left in _starts(width, side_px, largest_px)
        ]
        largest_px = side_px * SMALLEST_INPUT_FACE_PX / INPUT_PX
    return tuple(tiles)


def _starts(length_px: int, side_px: float, overlap_px: float) -> list[float]:
    if length_px <= side_px:
        return [(length_px - side_px) / 2]
    # The network is weak at its own edge, so tiles reach a little past the picture's.
    margin_px = 0.04 * side_px
    count = math.ceil((length_px + 2 * margin_px - overlap_px) / (side_px - overlap_px))
    return list(np.linspace(-margin_px, length_px + margin_px - side_px, count).tolist())


def scan(network: Network, picture: Picture, tile: Tile, min_score: float) -> list[Detection]:
    left, top, side_px, _ = tile.box_xywh
    crop = Crop(left + side_px / 2, top + side_px / 2, side_px)
    rgb = picture.warp_rgb(crop.to_output(INPUT_PX), (INPUT_PX, INPUT_PX))
    zoom = side_px / INPUT_PX
    x, y = (max(round(-edge / zoom), 0) for edge in (left, top))
    inside = rgb[y : INPUT_PX - y : 4, x : INPUT_PX - x : 4, 1]
    level = float(np.median(inside)) if inside.size else 0.0
    shapes, logits = network(lifted(rgb, level, wanted_level=80, black=-1))

    found = []
    for cell in np.flatnonzero(logits > math.log(min_score / (1 - min_score))).tolist():
        dx, dy, width, height = (shapes[cell, :4] * zoom).tolist()
        if min(width, height) <= 0:
            continue
        row, column = divmod(cell, _GRID)
        x_px = left + (column + 0.5) * side_px / _GRID + dx
        y_px = top + (row + 0.5) * side_px / _GRID + dy
        found.append(
            Detection(
                (x_px - width / 2, y_px - height / 2, width, height),
                1 / (1 + math.exp(-logits[cell, 0])),
                _roll_deg(shapes[cell, 4:12].reshape(4, 2)),
            )
        )
    return found


def _roll_deg(marks: Floats) -> float:
    left_eye, right_eye, _, mouth = marks
    return roll_deg(right_eye - left_eye, 2 * mouth - left_eye - right_eye)


def suppress(detections: list[Detection]) -> list[Detection]:
    """Keep the best detection of each face, best first."""
    kept: list[Detection] = []
    for candidate in sorted(detections, key=lambda detection: -detection.score):
        if not any(same_face(candidate.box_xywh, other.box_xywh) for other in kept):
            kept.append(candidate)
    return kept


def same_face(box: Box, known: Box) -> bool:
    """Whether a box shows a known face again, or only a part of it."""
    return overlap(box, known) > 0.35 or covered(box, by=known) > 0.7
