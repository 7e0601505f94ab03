"""Decides what the detector scans on each frame: the parts that changed, at a cadence.

Most change is made by people who are already known, so change on them is scanned less often.
All masks are over a thumbnail.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from streamrect.arrays import Box, Pixels, Size
from streamrect.boxes import covered
from streamrect.face.detection import Tile, narrowed
from streamrect.frame import Detection

_CHANGE_LEVELS = 12
_CHANGED_PX = 4
"""The smallest face covers about fourteen pixels of a thumbnail."""
_NEWCOMER_PX = 24
"""So much change where all was quiet may be someone new, and does not wait for the slow cadence."""
_AROUND = np.ones((9, 9), np.uint8)
_HEAD, _BODY = (-0.3, -0.6, 1.3, 1), (-1.3, 1, 2.3, 6)
"""Left, top, right and bottom, in a face's widths and heights from its corner."""
_SURE_SCORE = 0.6
_SOLID_PX, _SOLID_LEVEL = (9, 9), 190
"""Gestures change outlines. A patch that changed all over may be a face before someone's chest."""
_PATIENCE = 3
"""How many intervals a scan may wait, if the machine is busy or only known people have moved."""
_WHOLE_INTERVAL_S = 10.0
"""Even a still tile is scanned now and then, in case its face was missed."""


@dataclass(slots=True)
class _Post:
    tile: Tile
    interval_s: float
    part: tuple[slice, slice]
    """The tile's rows and columns in a thumbnail."""
    seen: Pixels
    """Those, at the latest scan."""
    restless: Pixels
    """Set near what had changed by then."""
    owed: Pixels
    """Set where a change has been put off."""
    scanned_s: float = -math.inf
    thorough_s: float = -math.inf
    """When a scan last put nothing off."""
    whole_s: float = -math.inf
    faces: Sequence[Box] = ()

    def changed(self, small: Pixels) -> Pixels:
        # In the dark, a face is only a few grey levels deep.
        levels = min(_CHANGE_LEVELS, 2 + cv2.mean(self.seen)[0] / 8)
        difference = cv2.absdiff(self.seen, small[self.part])
        return cv2.threshold(difference, levels, 255, cv2.THRESH_BINARY)[1]


class _Scan(NamedTuple):
    post: _Post
    tile: Tile
    thorough: bool = True


class Patrol:
    def __init__(
        self, tiles: list[Tile], size: Size, interval_s: float, small_interval_s: float
    ) -> None:
        self.size = size
        self._tiles = tiles
        self._interval_s, self._small_interval_s = interval_s, small_interval_s
        self._posts: list[_Post] = []
        self._scans: list[_Scan] = []
        self._before_s = -math.inf

    def due(
        self, small: Pixels, time_s: float, cut: bool = False, busy: bool = False
    ) -> list[Tile]:
        """The tiles, or parts of tiles, to scan now, given the frame's thumbnail.

        On a `busy` machine scans are put off a while, which is better than dropping frames.
        """
        step_s, self._before_s = time_s - self._before_s, time_s
        if cut or math.isinf(step_s):
            self._zoom = self.size[0] / small.shape[1]
            self._heads = self._people = np.zeros_like(small)
            self._posts = [self._post(tile, small) for tile in self._tiles]
            self._scans = [_Scan(post, post.tile) for post in self._posts]
        else:
            # Little more than keeps the cadence, so that the work is spread evenly over frames.
            budget = sum(min(step_s / max(post.interval_s, 1e-6), 1) for post in self._posts)
            posts = sorted(self._posts, key=lambda post: (post.interval_s, post.scanned_s))
            if busy:
                posts = [p for p in posts if time_s - p.scanned_s >= _PATIENCE * p.interval_s]
            wanted = (scan for post in posts if (scan := self._wanted(post, small, time_s)))
            self._scans = list(islice(wanted, math.ceil(budget) + 1))
        for post, tile, thorough in self._scans:
            changed = post.changed(small)
            post.restless = cv2.dilate(changed, _AROUND)
            post.owed = np.zeros_like(changed) if thorough else post.owed | changed
            post.scanned_s, post.seen = time_s, small[post.part]
            post.thorough_s = time_s if thorough else post.thorough_s
            post.whole_s = time_s if tile == post.tile else post.whole_s
        return [scan.tile for scan in self._scans]

    def note(self, found: Sequence[Sequence[Detection]]) -> None:
        """Take what each of the tiles that were due has shown."""
        for (post, tile, _), faces in zip(self._scans, found, strict=True):
            elsewhere = [box for box in post.faces if covered(box, by=tile.box_xywh) < 0.9]
            post.faces = elsewhere * (tile != post.tile)
            post.faces += [face.box_xywh for face in faces if face.score > _SURE_SCORE]
        if found:
            self._heads = self._drawn(_HEAD)
            self._people = self._heads | self._drawn(_BODY)

    def _post(self, tile: Tile, small: Pixels) -> _Post:
        left, top, width, height = (value / self._zoom for value in tile.box_xywh)
        rows, columns = (
            slice(min(max(int(start), 0), side - 1), math.ceil(start + length))
            for start, length, side in ((top, height, len(small)), (left, width, small.shape[1]))
        )
        seen, nothing = small[rows, columns], np.zeros_like(small[rows, columns])
        interval_s = self._interval_s if tile.is_coarsest else self._small_interval_s
        return _Post(tile, interval_s, (rows, columns), seen, nothing, nothing)

    def _wanted(self, post: _Post, small: Pixels, time_s: float) -> _Scan | None:
        time_s += 1e-3  # Timestamps are rounded.
        waited_s = time_s - post.scanned_s
        if waited_s < min(post.interval_s, self._interval_s):
            return None
        early = waited_s < post.interval_s
        if post.interval_s == 0 or (time_s >= post.whole_s + _WHOLE_INTERVAL_S and not early):
            return _Scan(post, post.tile)
        changed = post.changed(small)
        if thorough := time_s >= post.thorough_s + _PATIENCE * post.interval_s and not early:
            suspect = cv2.bitwise_or(changed, post.owed)
        else:
            suspect = cv2.subtract(changed, self._people[post.part])
            if post.tile.is_coarsest:
                suspect = cv2.max(suspect, _solid(cv2.subtract(changed, self._heads[post.part])))
        news = cv2.subtract(suspect, post.restless) if early else suspect
        if cv2.countNonZero(news) < (_NEWCOMER_PX if early else _CHANGED_PX):
            return None
        if post.tile.is_coarsest:
            return _Scan(post, post.tile)
        (x, y, wide, high), (rows, columns), zoom = cv2.boundingRect(suspect), post.part, self._zoom
        box = (columns.start + x) * zoom, (rows.start + y) * zoom, wide * zoom, high * zoom
        tile = narrowed(post.tile, box)
        return _Scan(post, tile, thorough or tile == post.tile)

    def _drawn(self, part: Box) -> Pixels:
        mask, (left, top, right, bottom) = np.zeros_like(self._heads), part
        for box in (box for post in self._posts for box in post.faces):
            x, y, width, height = (value / self._zoom for value in box)
            first = round(x + left * width), round(y + top * height)
            last = round(x + right * width), round(y + bottom * height)
            cv2.rectangle(mask, first, last, 255, cv2.FILLED)
        return mask


def _solid(mask: Pixels) -> Pixels:
    return cv2.threshold(cv2.blur(mask, _SOLID_PX), _SOLID_LEVEL, 255, cv2.THRESH_BINARY)[1]
