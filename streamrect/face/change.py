"""What changed between two pictures, judged on thumbnails."""

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.picture import Picture

_THUMBNAIL_AREA_PX = 160 * 90
_CALM_SHARE = 0.03
"""A change of less than this share of the picture's levels is no cut, and is quick to tell."""
_LOG = np.log(np.arange(256, dtype=np.float32) + 12)


def thumbnail(picture: Picture) -> Pixels:
    zoom = (_THUMBNAIL_AREA_PX / (picture.width * picture.height)) ** 0.5
    width, height = (max(round(side * zoom), 2) for side in (picture.width, picture.height))
    # Four samples a pixel quiet the noise, without reading the whole picture.
    sparse = cv2.resize(picture.y, (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(sparse, (width, height), interpolation=cv2.INTER_AREA)


def structure(gray: Pixels) -> Floats:
    """The edges of a small picture, to unit length. A change of light leaves them much alone."""
    log = cv2.LUT(gray, _LOG)
    edges = log - cv2.blur(log, (7, 7))
    unit: Floats = edges / (cv2.norm(edges) + 1e-3)
    return unit


class CutFinder:
    """Tells a scene cut from motion, a pan, or a lamp that is switched on."""

    def __init__(self) -> None:
        self._before: Pixels | None = None
        self._usual_likeness = 0.75

    def is_cut(self, small: Pixels) -> bool:
        """Call with each frame's thumbnail in turn."""
        before, self._before = self._before, small
        if before is None or before.shape != small.shape:
            return before is not None
        if cv2.norm(before, small, cv2.NORM_L1) < _CALM_SHARE * cv2.norm(small, cv2.NORM_L1):
            return False
        edges_before, edges = (structure(cv2.pyrDown(each)) for each in (before, small))
        likeness = float(np.vdot(edges_before, edges))
        limit = min(self._usual_likeness - 0.3, 0.5)
        self._usual_likeness += 0.2 * (likeness - self._usual_likeness)
        return (
            likeness < limit
            and _changed_share(before, small) > 0.6
            and likeness_after_pan(edges_before, edges) < limit
        )


def likeness_after_pan(before: Floats, now: Floats) -> float:
    """The correlation of two `structure`s, at the best shift within a tenth of their size."""
    y, x = (side // 10 for side in now.shape)
    middle = now[y : now.shape[0] - y, x : now.shape[1] - x]
    return float(cv2.matchTemplate(before, middle, cv2.TM_CCORR_NORMED).max())


def _changed_share(before: Pixels, now: Pixels) -> float:
    """How much of the picture changed, leaving out black bars."""
    change, level = (
        cv2.resize(plane, (8, 8), interpolation=cv2.INTER_AREA)
        for plane in (cv2.absdiff(before, now), cv2.max(before, now))
    )
    return float((change > 5).sum() / max((level > 20).sum(), 1))
