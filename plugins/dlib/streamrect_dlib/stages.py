"""dlib's HOG detector and 68-point predictor, under streamrect's own cadence and tracker."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import dlib
import numpy as np
from numpy.typing import NDArray

from streamrect import (
    Crop,
    Detection,
    DetectStage,
    Landmarker,
    LandmarkOptions,
    LandmarkStage,
    Picture,
    Sighting,
    Tile,
)
from streamrect_dlib.weights import PREDICTOR

_WINDOW_PX = 76
"""The smallest face that the detector's sliding window finds."""
_CROP_PER_FACE = 1.5
_LOOK_PX, _LOOK_PER_CROP = 180, 1.2
"""A face is followed in a square of this many pixels, a little wider than its crop."""
_WEAKEST_MARGIN = -0.6
_ABSENT_LOGIT = -20.0
_UPRIGHT_DEG = 8
_LEFT_EYE, _RIGHT_EYE = slice(36, 42), slice(42, 48)


class HogDetect(DetectStage):
    """Find near-frontal faces with dlib's HOG detector."""

    smallest_face_px = 40

    def scan(self, picture: Picture, tile: Tile) -> Iterator[Detection]:
        x, y, width_px, height_px = tile.box_xywh
        # The cost goes by area, so take no more of what lies outside than a cut-off face needs.
        reach_px = 0.1 * min(picture.width, picture.height)
        left, top = max(x, -reach_px), max(y, -reach_px)
        right = min(x + width_px, picture.width + reach_px)
        bottom = min(y + height_px, picture.height + reach_px)
        zoom = _WINDOW_PX / tile.smallest_face_px
        size = math.ceil((right - left) * zoom), math.ceil((bottom - top) * zoom)
        gray = picture.warp_gray(zoom * np.array([[1, 0, -left], [0, 1, -top]]), size)
        boxes, margins, _ = _detector().run(gray, 0, _margin_for(self.options.min_score))
        for box, margin in zip(boxes, margins, strict=True):
            corner = left + box.left() / zoom, top + box.top() / zoom
            yield Detection((*corner, box.width() / zoom, box.height() / zoom), _score_for(margin))


class Landmark68(LandmarkStage[LandmarkOptions]):
    """Track near-frontal faces with dlib's 68-point predictor (not for commercial use)."""

    weights = (PREDICTOR,)

    def landmarker(self) -> Landmarker:
        return _Predictor()


class _Predictor(Landmarker):
    """The predictor draws a face on anything, and needs a box as the HOG detector cuts it.

    So that detector runs on every crop: it gives the box, and says whether a face is there.
    """

    scheme = "ibug68"

    def follow(self, picture: Picture, crop: Crop) -> Sighting:
        look = Crop(crop.x_px, crop.y_px, _LOOK_PER_CROP * crop.side_px, crop.roll_deg)
        to_look = look.to_output(_LOOK_PX)
        gray = picture.warp_gray(to_look, (_LOOK_PX, _LOOK_PX))
        boxes, margins, _ = _detector().run(gray, 0, _WEAKEST_MARGIN)
        if boxes:
            box, logit = boxes[0], 8 + 14 * margins[0]
        else:
            box, logit = (
                dlib.rectangle(*[_LOOK_PX // 4] * 2, *[_LOOK_PX * 3 // 4] * 2),
                _ABSENT_LOGIT,
            )
        # dlib puts pixel centres at whole numbers.
        in_look = np.array([(p.x + 0.5, p.y + 0.5) for p in _predictor()(gray, box).parts()])
        points = np.linalg.solve(to_look[:, :2], (in_look - to_look[:, 2]).T).T
        # The box is centred on the face wherever the crop was, so the points never drift.
        return Sighting(points.astype(np.float32), logit, _crop_around(points), drift=0)

    def settle(self, picture: Picture, crop: Crop) -> Sighting:
        first = self.follow(picture, crop)
        if abs(first.crop.roll_deg - crop.roll_deg) < _UPRIGHT_DEG:
            return first
        return max(first, self.follow(picture, first.crop), key=lambda each: each.presence_logit)


def _crop_around(points_px: NDArray[Any]) -> Crop:
    across = points_px[_RIGHT_EYE].mean(axis=0) - points_px[_LEFT_EYE].mean(axis=0)
    low, high = points_px.min(axis=0), points_px.max(axis=0)
    x, y = ((low + high) / 2).tolist()
    roll_deg = math.degrees(math.atan2(across[1], across[0]))
    return Crop(x, y, _CROP_PER_FACE * float((high - low).max()), roll_deg)


def _score_for(margin: float) -> float:
    """dlib's own threshold, a margin of 0, becomes a score of 0.5."""
    return 1 / (1 + math.exp(-3 * margin))


def _margin_for(score: float) -> float:
    return math.log(score / (1 - score)) / 3


@cache
def _detector() -> Any:
    return dlib.get_frontal_face_detector()


@cache
def _predictor() -> Any:
    return dlib.shape_predictor(str(PREDICTOR.path()))
