"""Decides what the detector scans on each frame: the parts that changed, at a cadence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from streamrect.arrays import Box, Pixels, Size
from streamrect.face.detection import Tile, narrowed

_CHANGE_LEVELS = 12
_CHANGED_PX = 4
"""The smallest face covers about fourteen pixels of a thumbnail."""
_NEWCOMER_PX = 24
"""So much change where all was quiet may be someone new, and does not wait for the slow cadence."""
_AROUND = np.ones((9, 9), np.uint8)
_HEAD, _BODY = (-0.3, -0.6, 1.3, 1), (-1.3, 1, 2.3, 6)
"""Left, top, right and bottom, in a face's widths and heights from its corner."""
_BUSY_FACTOR = 3
_WHOLE_INTERVAL_S = 10.0
"""Even a still tile is scanned now and then, in case its face was missed."""


@dataclass(slots=True)
class _Post:
    tile: Tile
    interval_s: float
    scanned_s: float = -math.inf
    whole_s: float = -math.inf
    seen: Pixels | None = None
    restless: Pixels | None = None
    """1 near what had changed by the latest scan."""


class Patrol:
    def __init__(
        self, tiles: list[Tile], size: Size, interval_s: float, small_interval_s: float
    ) -> None:
        self.size = size
        self._interval_s = interval_s
        self._posts = [
            _Post(tile, interval_s if math.isinf(tile.largest_face_px) else small_interval_s)
            for tile in tiles
        ]
        self._before_s = -math.inf

    def due(
        self, small: Pixels, time_s: float, cut: bool = False, busy: bool = False
    ) -> list[Tile]:
        """The tiles, or parts of tiles, to scan now, given the frame's thumbnail.

        On a `busy` machine scans are put off a while, which is better than dropping frames.
        """
        step_s, self._before_s = time_s - self._before_s, time_s
        if cut or math.isinf(step_s):
            chosen = [(post, post.tile) for post in self._posts]
        else:
            # Little more than keeps the cadence, so that the work is spread evenly over frames.
            budget = sum(min(step_s / max(post.interval_s, 1e-6), 1) for post in self._posts)
            posts = sorted(self._posts, key=lambda post: (post.interval_s, post.scanned_s))
            if busy:
                posts = [p for p in posts if time_s - p.scanned_s >= _BUSY_FACTOR * p.interval_s]
            wanted = ((post, tile) for post in posts if (tile := self._wanted(post, small, time_s)))
            chosen = list(islice(wanted, math.ceil(budget) + 1))
        for post, tile in chosen:
            if post.seen is not None:
                post.restless = cv2.dilate(self._changed(post, small), _AROUND)
            post.scanned_s, post.seen = time_s, small
            post.whole_s = time_s if tile == post.tile else post.whole_s
        return [tile for _, tile in chosen]

    def note(self, faces: Sequence[Box]) -> None:
        """Take the faces that the scans found. Their owners' gestures are no news."""
        for post in self._posts:
            if post.restless is None or post.seen is None:
                continue
            zoom, corner = self.size[0] / post.seen.shape[1], self._corner(post, post.seen)
            for x, y, width, height in faces:
                for left, top, right, bottom in _HEAD, _BODY:
                    box_px = (
                        (x + left * width, y + top * height),
                        (x + right * width, y + bottom * height),
                    )
                    first, last = (np.array(box_px) / zoom - corner).astype(int).tolist()
                    cv2.rectangle(post.restless, first, last, 1, cv2.FILLED)

    def _wanted(self, post: _Post, small: Pixels, time_s: float) -> Tile | None:
        waited_s = time_s - post.scanned_s + 1e-3  # Timestamps are rounded.
        if waited_s < min(post.interval_s, self._interval_s):
            return None
        early = waited_s < post.interval_s
        if post.interval_s == 0 or (time_s >= post.whole_s + _WHOLE_INTERVAL_S and not early):
            return post.tile
        changed = self._changed(post, small)
        news = (
            cv2.subtract(changed, post.restless) if early and post.restless is not None else changed
        )
        if cv2.countNonZero(news) < (_NEWCOMER_PX if early else _CHANGED_PX):
            return None
        if math.isinf(post.tile.largest_face_px):
            return post.tile
        zoom, (column, row) = self.size[0] / small.shape[1], self._corner(post, small)
        x, y, wide, high = cv2.boundingRect(changed)
        return narrowed(
            post.tile, ((column + x) * zoom, (row + y) * zoom, wide * zoom, high * zoom)
        )

    def _corner(self, post: _Post, small: Pixels) -> tuple[int, int]:
        """Of the tile, in the thumbnail."""
        left, top = (int(v * small.shape[1] / self.size[0]) for v in post.tile.box_xywh[:2])
        return min(max(left, 0), small.shape[1] - 1), min(max(top, 0), len(small) - 1)

    def _changed(self, post: _Post, small: Pixels) -> Pixels:
        """1 where the tile differs from its latest scan."""
        assert post.seen is not None
        left, top, width, height = (v * small.shape[1] / self.size[0] for v in post.tile.box_xywh)
        column, row = self._corner(post, small)
        part = np.s_[row : math.ceil(top + height), column : math.ceil(left + width)]
        # In the dark, a face is only a few grey levels deep.
        levels = min(_CHANGE_LEVELS, 2 + cv2.mean(post.seen[part])[0] / 8)
        difference = cv2.absdiff(post.seen[part], small[part])
        return cv2.threshold(difference, levels, 1, cv2.THRESH_BINARY)[1]
