"""Finds faces of any size with a network that knows a narrow range of sizes.

The picture is cut into tiles at several scales, so that every face is whole, and of a size
that the network knows, in at least one tile.
"""

import math
import struct
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from streamrect.arrays import Box, Floats, Size
from streamrect.boxes import covered, overlap, roll_deg
from streamrect.face.tone import lifted
from streamrect.frame import Detection
from streamrect.networks import Network, build_network
from streamrect.picture import Picture
from streamrect.weights import FACE_DETECTOR

SMALLEST_INPUT_FACE_PX = 11
LARGEST_INPUT_FACE_PX = 90

_CELL_PX, _STRIDE_PX = 4, 32
"""The network answers for each cell, and takes any whole number of strides."""
_MOST_INPUT_PX = 288
_NARROW_SIDES_PX = 96, 192
"""Few, since each shape needs a copy of the network."""
_MARGIN_PX = 9
"""The network is weak at its own edge, so tiles reach a little past the picture's."""
_WHOLE_MARGIN_PX, _STILL_MARGIN_PX = 23, 55
"""A face that fills the picture needs more, above all if it has one chance to be found."""
_SCALE_STEP = 4
"""The most that neighbouring scales differ by. Tiles overlap by the face that the next finds."""


@dataclass(frozen=True, slots=True)
class Tile:
    box_xywh: Box
    """It may reach past the picture."""
    smallest_face_px: float
    largest_face_px: float
    """Larger faces are left to a coarser tile."""


@lru_cache(maxsize=64)
def plan_tiles(size: Size, min_face_px: float, still: bool = False) -> tuple[Tile, ...]:
    """Coarsest first."""
    # A face can be a little larger than the picture.
    coarsest_px = 1.1 * min(size) * SMALLEST_INPUT_FACE_PX / LARGEST_INPUT_FACE_PX
    steps = max(math.ceil(math.log(coarsest_px / min_face_px, _SCALE_STEP) - 1e-9), 0)
    tiles, largest_px, margin_px = [], math.inf, _STILL_MARGIN_PX if still else _WHOLE_MARGIN_PX
    for smallest_px in np.geomspace(coarsest_px, min_face_px, steps + 1).tolist():
        zoom = smallest_px / SMALLEST_INPUT_FACE_PX
        overlap_px = min(largest_px / zoom, LARGEST_INPUT_FACE_PX)
        (lefts, width), (tops, height) = (
            _spans(side / zoom, overlap_px, margin_px) for side in size
        )
        tiles += [
            Tile((left * zoom, top * zoom, width * zoom, height * zoom), smallest_px, largest_px)
            for top in tops
            for left in lefts
        ]
        largest_px, margin_px = smallest_px, _MARGIN_PX
    return tuple(tiles)


def _spans(length_px: float, overlap_px: float, margin_px: float) -> tuple[list[float], int]:
    """Where tiles start along one axis, and their length, in the network's pixels."""
    reach_px = length_px + 2 * margin_px
    count = max(math.ceil((reach_px - overlap_px) / (_MOST_INPUT_PX - overlap_px)), 1)
    side_px = _STRIDE_PX * math.ceil((reach_px + (count - 1) * overlap_px) / count / _STRIDE_PX)
    if count == 1:
        return [(length_px - side_px) / 2], side_px
    return np.linspace(-margin_px, length_px + margin_px - side_px, count).tolist(), side_px


def narrowed(tile: Tile, box: Box) -> Tile:
    """The part of a tile that holds a box, with some room around it."""
    zoom = tile.smallest_face_px / SMALLEST_INPUT_FACE_PX
    starts, lengths = [], []
    for axis in (0, 1):
        (first, whole), (start, length) = tile.box_xywh[axis::2], box[axis::2]
        needed_px = length / zoom + 2 * _MARGIN_PX
        side = min([whole, *(zoom * px for px in _NARROW_SIDES_PX if px >= needed_px)])
        starts.append(min(max(start + (length - side) / 2, first), first + whole - side))
        lengths.append(side)
    return replace(tile, box_xywh=(starts[0], starts[1], lengths[0], lengths[1]))


@lru_cache(maxsize=24)
def _network(width_px: int, height_px: int) -> Network:
    """The file is for 192 px a side. Only the sizes that it enlarges its layers to say so."""
    model = FACE_DETECTOR.path().read_bytes()
    resized = bytearray(model)
    for step in (16, 8, 4):
        at = model.index(struct.pack("<3i", 8, 192 // step, 192 // step))
        struct.pack_into("<2i", resized, at + 4, height_px // step, width_px // step)
    return build_network(bytes(resized), (1, height_px, width_px, 3))


def scan(picture: Picture, tile: Tile, min_score: float) -> list[Detection]:
    zoom = tile.smallest_face_px / SMALLEST_INPUT_FACE_PX
    left, top, *sides_px = tile.box_xywh
    width_px, height_px = (round(side / zoom) for side in sides_px)
    rgb = picture.warp_rgb(np.array([[1, 0, -left], [0, 1, -top]]) / zoom, (width_px, height_px))
    x, y = (max(round(-edge / zoom), 0) for edge in (left, top))
    inside = rgb[y : height_px - y : 6, x : width_px - x : 6, 1]
    level = float(np.median(inside)) if inside.size else 0.0
    shapes, logits = _network(width_px, height_px)(lifted(rgb, level, wanted_level=80, black=-1))

    found = []
    for cell in np.flatnonzero(logits > math.log(min_score / (1 - min_score))).tolist():
        dx, dy, width, height = (shapes[cell, :4] * zoom).tolist()
        if min(width, height) <= 0:
            continue
        row, column = divmod(cell, width_px // _CELL_PX)
        x_px = left + (column + 0.5) * _CELL_PX * zoom + dx
        y_px = top + (row + 0.5) * _CELL_PX * zoom + dy
        found.append(
            Detection(
                (x_px - width / 2, y_px - height / 2, width, height),
                1 / (1 + math.exp(-logits[cell, 0])),
                _roll_deg(shapes[cell, 4:12].reshape(4, 2)),
            )
        )
    return found


def best_face(picture: Picture, min_score: float) -> Detection | None:
    """Of a portrait."""
    whole, *_ = plan_tiles((picture.width, picture.height), picture.height, still=True)
    return max(scan(picture, whole, min_score), key=lambda found: found.score, default=None)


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
