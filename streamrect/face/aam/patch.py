"""The part of a picture that an appearance model looks at."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.face.aam.shape import mirror, similarity
from streamrect.face.aam.warp import DETAIL_PX, Warp, sample, to_texture
from streamrect.picture import Picture

_MARGIN_PX = 16
_SIDE_PX = DETAIL_PX + 2 * _MARGIN_PX


@dataclass(frozen=True, eq=False)
class Patch:
    """An upright crop of a head, at the scale of a detailed texture."""

    rgb: Pixels
    inside: Pixels
    """255 where the picture covered the crop, and 0 past its edge."""
    shape: Floats
    """The landmarks, in the crop's pixels."""

    @classmethod
    def cut(cls, picture: Picture, shape_px: Floats, warp: Warp, mirrored: bool = False) -> Self:
        turn, shift = similarity(shape_px, warp.reference * DETAIL_PX + _MARGIN_PX * (1 + 1j))
        to_crop = np.array(
            [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]]
        )
        rgb = picture.warp_rgb(to_crop, (_SIDE_PX, _SIDE_PX))
        corners = np.array([0, 1, 1, 0]) * picture.width + np.array([0, 0, 1j, 1j]) * picture.height
        outline = [(round(z.real), round(z.imag)) for z in (turn * corners + shift).tolist()]
        beyond = np.full((_SIDE_PX, _SIDE_PX), 255, np.uint8)
        cv2.fillConvexPoly(beyond, np.array(outline, np.int32), (0,))
        # Blur and interpolation draw the black beyond the edge a few pixels in.
        inside = 255 - cv2.dilate(beyond, np.ones((9, 9), np.uint8))
        shape = turn * shape_px + shift
        if mirrored:
            return cls(cv2.flip(rgb, 1), cv2.flip(inside, 1), mirror(shape, _SIDE_PX))
        return cls(rgb, inside, shape)

    @cached_property
    def coarse(self) -> Floats:
        """Blurred, so that the models' texture can be sampled from it."""
        return to_texture(cv2.GaussianBlur(self.rgb, (5, 5), 1))

    def texture(self, warp: Warp, shape: Floats) -> Floats:
        """Shape-free and coarse. It is not normalized, so the light stays in it."""
        return sample(self.coarse, warp.coarse_positions(shape))

    def detailed_texture(self, warp: Warp, shape: Floats) -> Floats:
        return to_texture(sample(self.rgb, warp.positions(shape)))

    def known(self, warp: Warp, shape: Floats) -> Floats:
        """1 on the coarse texels that lie in the picture, and 0 on the others."""
        return np.asarray(sample(self.inside, warp.coarse_positions(shape)) > 127, np.float32)
