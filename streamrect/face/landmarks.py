"""The 468-point landmark network: where to crop, and what it answers."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.boxes import Crop, box_around, centre, roll_deg, transform
from streamrect.face import profile
from streamrect.face.tone import lifted
from streamrect.frame import Detection, HeadHint
from streamrect.networks import Network, load_network
from streamrect.picture import Picture
from streamrect.weights import FACE_LANDMARKS

SCHEME = "mesh468"
INPUT_PX = 192
CROP_PER_FACE = 1.5
_SETTLED_DRIFT = 0.06

_HOPELESS_LOGIT = -10
_EYE_CORNERS, _BROW_AND_CHIN = (33, 263), (10, 152)


@dataclass(frozen=True, slots=True)
class Sighting:
    """The network's answer for one crop."""

    points_px: Floats
    presence_logit: float
    crop: Crop
    """Where to look next: upright and centred on these points."""
    drift: float
    """How far that is from where it looked, in crop sides. Points are good only if it is small."""
    carried: bool = False
    """Moved here by optical flow from an earlier answer."""
    hint: HeadHint | None = None

    @property
    def settled(self) -> bool:
        return self.drift < _SETTLED_DRIFT

    @property
    def score(self) -> float:
        # The logit is overconfident: unsoftened, nearly every face would score 1.
        return 0.5 + 0.5 * math.tanh(self.presence_logit / 8)


Locator = Callable[[Picture, Crop], Sighting]


def crop_for(detection: Detection) -> Crop:
    side_px = CROP_PER_FACE * max(detection.box_xywh[2:])
    return Crop(*centre(detection.box_xywh), side_px, detection.roll_deg)


def crop_around(points_px: Floats) -> Crop:
    (left, right), (brow, chin) = _EYE_CORNERS, _BROW_AND_CHIN
    across, down = points_px[right] - points_px[left], points_px[chin] - points_px[brow]
    roll = math.radians(roll_deg(across, down / 2))
    c, s = math.cos(roll), math.sin(roll)
    box = box_around(points_px[:, :2] @ np.array([[c, -s], [s, c]]))
    x, y = centre(box)
    return Crop(c * x - s * y, s * x + c * y, CROP_PER_FACE * max(box[2:]), math.degrees(roll))


def load() -> Network:
    """It answers with the points, the presence logit, and the layers that `profile` reads."""
    return load_network(FACE_LANDMARKS, (213, 210, *profile.TENSORS))


def prepared(rgb: Pixels) -> Floats:
    return lifted(rgb, sum(cv2.mean(rgb[56:136, 56:136])) / 3, wanted_level=90)


def look(picture: Picture, crop: Crop) -> tuple[Floats, float, list[Floats]]:
    """The points, the presence logit and the inner layers."""
    to_input = crop.to_output(INPUT_PX)
    answer, presence, *tensors = load()(prepared(picture.warp_rgb(to_input, (INPUT_PX, INPUT_PX))))
    points = answer.reshape(-1, 3)
    points[:, :2] = transform(cv2.invertAffineTransform(to_input), points[:, :2])
    points[:, 2] *= -crop.side_px / INPUT_PX
    return points, float(presence.item()), tensors


def sighted(points_px: Floats, presence_logit: float, looked_in: Crop) -> Sighting:
    found = crop_around(points_px)
    return Sighting(points_px, presence_logit, found, _drift(looked_in, found))


def locate(picture: Picture, crop: Crop) -> Sighting:
    """By this network alone, which stops turning near 60°."""
    points_px, presence_logit, _ = look(picture, crop)
    return sighted(points_px, presence_logit, crop)


def settle(locator: Locator, picture: Picture, crop: Crop) -> Sighting:
    """Locate from a rough crop, and look again until the answer stops moving.

    A turned face can take several passes, and reads as nearly frontal until it is centred.
    """
    return _repeat(locator, picture, crop, passes=6, tolerance=0.02)


def follow(locator: Locator, picture: Picture, crop: Crop) -> Sighting:
    """Locate from the crop that the last frame gave. Only a sudden move needs more passes."""
    return _repeat(locator, picture, crop, passes=3, tolerance=_SETTLED_DRIFT)


def _repeat(
    locator: Locator, picture: Picture, crop: Crop, passes: int, tolerance: float
) -> Sighting:
    sighting = locator(picture, crop)
    for _ in range(passes - 1):
        if sighting.presence_logit < _HOPELESS_LOGIT or sighting.drift < tolerance:
            break
        sighting = locator(picture, sighting.crop)
    return sighting


def _drift(a: Crop, b: Crop) -> float:
    """How far apart two crops are, in crop sides."""
    turn_deg = abs((a.roll_deg - b.roll_deg + 180) % 360 - 180)
    shift_px = math.hypot(a.x_px - b.x_px, a.y_px - b.y_px)
    return max(shift_px / a.side_px, abs(b.side_px / a.side_px - 1) / 2, turn_deg / 150)
