"""Decides which tiles the detector scans on each frame: those that changed, at a cadence."""

import math
from dataclasses import dataclass

import cv2

from streamrect.arrays import Pixels, Size
from streamrect.face.detection import Tile

_CHANGE_LEVELS = 12
_CHANGED_PX = 4
"""The smallest face covers about fourteen pixels of a thumbnail."""
_UNCHANGED_INTERVAL_S = 5.0
"""Even a still tile is scanned now and then, in case its face was missed."""


@dataclass(slots=True)
class _Post:
    tile: Tile
    interval_s: float
    scanned_s: float = -math.inf
    seen: Pixels | None = None


class Patrol:
    def __init__(
        self, tiles: list[Tile], size: Size, interval_s: float, small_interval_s: float
    ) -> None:
        self.size = size
        self._posts = [
            _Post(tile, interval_s if math.isinf(tile.largest_face_px) else small_interval_s)
            for tile in tiles
        ]
        self._before_s = -math.inf

    def due(self, small: Pixels, time_s: float, cut: bool = False) -> list[Tile]:
        """The tiles to scan now, given the frame's thumbnail."""
        step_s, self._before_s = time_s - self._before_s, time_s
        if cut or math.isinf(step_s):
            chosen = self._posts
        else:
            # No more than keeps the cadence, so that the work is spread evenly over frames.
            budget = sum(min(step_s / max(post.interval_s, 1e-6), 1) for post in self._posts)
            waiting = [post for post in self._posts if self._wants(post, small, time_s)]
            waiting.sort(key=lambda post: (post.interval_s, post.scanned_s))
            chosen = waiting[: math.ceil(budget)]
        for post in chosen:
            post.scanned_s, post.seen = time_s, self._part(post.tile, small)
        return [post.tile for post in chosen]

    def _wants(self, post: _Post, small: Pixels, time_s: float) -> bool:
        waited_s = time_s - post.scanned_s + 1e-3  # Timestamps are rounded.
        if waited_s < post.interval_s:
            return False
        if post.seen is None or post.interval_s == 0 or waited_s >= _UNCHANGED_INTERVAL_S:
            return True
        difference = cv2.absdiff(post.seen, self._part(post.tile, small))
        # In the dark, a face is only a few grey levels deep.
        levels = min(_CHANGE_LEVELS, 2 + cv2.mean(post.seen)[0] / 8)
        return int((difference > levels).sum()) >= _CHANGED_PX

    def _part(self, tile: Tile, small: Pixels) -> Pixels:
        left, top, width, height = (
            value * small.shape[1] / self.size[0] for value in tile.box_xywh
        )
        row = min(max(int(top), 0), len(small) - 1)
        return small[row : math.ceil(top + height), max(int(left), 0) : math.ceil(left + width)]
