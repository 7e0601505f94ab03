"""Notices an edit that puts someone else in a face's place, before an unchanged background."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamrect.arrays import Floats
from streamrect.face.change import likeness_after_pan, structure
from streamrect.face.landmarks import Sighting
from streamrect.picture import Picture

_SIDE_PX = 40
_CLEAR_LOGIT = 15.0
_CALM_LIKENESS = 0.85
_SUDDEN_DROP = 0.25
_TURNED_LEAN = 0.2
"""A change of lean that takes a turn of about 55°."""


@dataclass(frozen=True, slots=True, eq=False)
class Continuity:
    """How like itself a face is from one frame to the next.

    Fast motion and hands change a face too, but they come on gradually or leave the network
    unsure. An edit turns one calm, clear face into another at once, and changes its colours.
    """

    edges: Floats
    clear: bool
    lean: Floats
    """Where the points crowd in their crop, which shows the way that the head is turned."""
    usual_likeness: float = 0.9
    allowed_look_change: float | None = None
    """Only after a sudden change: past this, it is someone else."""

    @classmethod
    def start(cls, picture: Picture, sighting: Sighting) -> Self:
        crop = replace(sighting.crop, side_px=0.8 * sighting.crop.side_px)
        gray = picture.warp_gray(crop.to_output(_SIDE_PX), (_SIDE_PX, _SIDE_PX))
        clear = sighting.presence_logit > _CLEAR_LOGIT and sighting.settled
        lean = sighting.points_px[:, :2].mean(axis=0) - (crop.x_px, crop.y_px)
        return cls(structure(gray), clear, lean / sighting.crop.side_px)

    @property
    def calm(self) -> bool:
        return self.clear and self.usual_likeness > _CALM_LIKENESS

    def then(self, picture: Picture, sighting: Sighting) -> Self:
        now = self.start(picture, sighting)
        likeness, usual = likeness_after_pan(self.edges, now.edges), self.usual_likeness
        now = replace(now, usual_likeness=usual + 0.3 * (likeness - usual))
        sudden = usual - likeness > _SUDDEN_DROP + 1.5 * (1 - usual)
        if not (self.calm and now.clear and sudden):
            return now
        # A lamp, which keeps many edges, or a turn of the same head shifts its colours a little.
        turned = np.linalg.norm(now.lean - self.lean) > _TURNED_LEAN
        allowed = 0.15 if turned else float(np.interp(likeness, (0.5, 0.63), (0.04, 0.11)))
        return replace(now, allowed_look_change=allowed)
