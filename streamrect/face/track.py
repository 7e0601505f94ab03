"""One person's track: where they are heading, what they look like, and who could be them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from streamrect.arrays import Box
from streamrect.boxes import Crop, box_around, covered
from streamrect.face.continuity import Continuity
from streamrect.face.flow import Flow
from streamrect.face.landmarks import Sighting
from streamrect.face.look import Look
from streamrect.picture import Picture

_COAST_S = 0.5
"""How long a hidden face is taken to keep its speed."""
_LOOK_MEMORY_S = 1.0
_SAME_LOOK = 0.3


@dataclass(frozen=True, eq=False)
class Seen:
    """A sighting in the current frame, with what the tracker compares of it."""

    sighting: Sighting
    picture: Picture
    detection_score: float = 0.0

    @cached_property
    def box_xywh(self) -> Box:
        return box_around(self.sighting.points_px)

    @cached_property
    def look(self) -> Look:
        return Look.of(self.picture, self.box_xywh)

    @property
    def in_view(self) -> bool:
        """False if the face is mostly outside the picture, or has collapsed to nothing."""
        whole = 0, 0, self.picture.width, self.picture.height
        return min(self.box_xywh[2:]) > 4 and covered(self.box_xywh, by=whole) > 0.4


@dataclass(eq=False, slots=True)
class Track:
    number: int
    first_frame: int
    last_frame: int
    sighting: Sighting
    box_xywh: Box
    look: Look
    """Averaged over the last second or so."""
    latest_look: Look
    continuity: Continuity
    seen_s: float
    tried_s: float = -math.inf
    looked_s: float = -math.inf
    speed_px_s: tuple[float, float] = (0.0, 0.0)
    flow: Flow | None = None
    flow_until_s: float = -math.inf
    measured_s: float = -math.inf
    rests_until_s: float = -math.inf
    """Until then it is taken to be where it was, unless its pixels change."""

    @classmethod
    def start(cls, number: int, seen: Seen, index: int, time_s: float) -> Self:
        return cls(
            number=number,
            first_frame=index,
            last_frame=index,
            sighting=seen.sighting,
            box_xywh=seen.box_xywh,
            look=seen.look,
            latest_look=seen.look,
            continuity=Continuity.start(seen.picture, seen.sighting),
            seen_s=time_s,
        )

    def expected(self, time_s: float) -> Crop:
        crop, elapsed_s = self.sighting.crop, min(time_s - self.seen_s, _COAST_S)
        dx, dy = (speed * elapsed_s for speed in self.speed_px_s)
        return Crop(crop.x_px + dx, crop.y_px + dy, crop.side_px, crop.roll_deg)

    def mismatch(self, seen: Seen, time_s: float) -> float:
        """How unlike this track a face is, in place, size and look. Past 1 it is someone else."""
        expected, found = self.expected(time_s), seen.sighting.crop
        gap_s = time_s - self.seen_s
        away_px = min(
            math.hypot(found.x_px - crop.x_px, found.y_px - crop.y_px)
            for crop in (expected, self.sighting.crop)
        )
        place = away_px / expected.side_px / min(0.8 + 8 * gap_s, 5)
        size = abs(math.log(found.side_px / expected.side_px)) / min(0.6 + gap_s, 1)
        # Someone who was lost in mid-movement may well look different a moment later.
        leeway = 0 if self.continuity.calm else 2 * math.exp(-gap_s / 0.6)
        look = seen.look.distance(self.look) / (_SAME_LOOK * (1 + leeway))
        return math.hypot(place, size, look)

    def update(self, seen: Seen, index: int, time_s: float, crowded: bool) -> None:
        before, now, step_s = self.sighting.crop, seen.sighting.crop, time_s - self.seen_s
        # Where faces touch, one can drag the other's points along: learn nothing there.
        if step_s > 0 and not crowded:
            pull = 1 - math.exp(-step_s / 0.12)
            vx, vy = self.speed_px_s
            self.speed_px_s = (
                vx + pull * ((now.x_px - before.x_px) / step_s - vx),
                vy + pull * ((now.y_px - before.y_px) / step_s - vy),
            )
        if not seen.sighting.carried:
            self.latest_look = seen.look
        if not (seen.sighting.carried or crowded):
            pull = 1 - math.exp((self.looked_s - time_s) / _LOOK_MEMORY_S)
            self.look, self.looked_s = self.look.toward(seen.look, pull), time_s
        self.sighting, self.box_xywh = seen.sighting, seen.box_xywh
        self.seen_s, self.tried_s, self.last_frame = time_s, time_s, index
