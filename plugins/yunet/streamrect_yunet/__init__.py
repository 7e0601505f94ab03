"""YuNet (Wu, Peng and Yu 2023), under streamrect's own tiles, cadence and zones."""

import math
from collections.abc import Iterator
from functools import lru_cache

import cv2
import numpy as np

from streamrect import Detection, DetectStage, Picture, Tile, Weights

MODEL = Weights(
    "https://huggingface.co/opencv/face_detection_yunet/resolve/main",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "Wu, Peng and Yu, MIT",
)
_SMALLEST_INPUT_PX = 14
_STRIDE_PX = 32
_SCORES = (0, 0.6, 0.92, 1), (0, 0.35, 0.8, 1)
"""YuNet's, and the same on the scale that `min_score` and the tracker expect."""


class YuNet(DetectStage):
    """Find faces with YuNet, through OpenCV."""

    weights = (MODEL,)
    smallest_face_px = _SMALLEST_INPUT_PX

    def scan(self, picture: Picture, tile: Tile) -> Iterator[Detection]:
        left, top, *sides_px = tile.box_xywh
        zoom = _SMALLEST_INPUT_PX / tile.smallest_face_px
        width, height = (_STRIDE_PX * math.ceil(side * zoom / _STRIDE_PX) for side in sides_px)
        rgb = picture.warp_rgb(zoom * np.array([[1, 0, -left], [0, 1, -top]]), (width, height))
        detector = _detector(width, height)
        detector.setScoreThreshold(float(np.interp(self.options.min_score, *_SCORES[::-1])))
        _, rows = detector.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
        for row in () if rows is None else rows:
            x, y, wide, high, left_x, left_y, right_x, right_y = (row[:8] / zoom).tolist()
            # Its boxes reach up the forehead, and the tracker expects a square about the face.
            side_px = (wide + high) / 2
            box = left + x + (wide - side_px) / 2, top + y + high - side_px, side_px, side_px
            roll_deg = math.degrees(math.atan2(right_y - left_y, max(right_x - left_x, 0.3 * wide)))
            yield Detection(box, float(np.interp(row[14], *_SCORES)), roll_deg)


@lru_cache(maxsize=16)
def _detector(width_px: int, height_px: int) -> cv2.FaceDetectorYN:
    """One for each size, since a change of size makes OpenCV plan the network anew."""
    return cv2.FaceDetectorYN.create(str(MODEL.path()), "", (width_px, height_px))
