"""Follows each face from its last place, and keeps who is who through gaps and crossings."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from streamrect.arrays import Box, Floats
from streamrect.face.boxes import Crop, box_around, covered, overlap, shared_area
from streamrect.face.detection import same_face
from streamrect.face.landmarks import Sighting, crop_for, follow, settle
from streamrect.frame import Detection
from streamrect.networks import Network
from streamrect.picture import Picture

_KEEP_LOGIT = -2.0
_SURE_LOGIT = 6.0
"""Below this the network may be on half a face, so a detection gets to try too."""
_RETRY_S = 0.1
_COAST_S = 0.5
"""How long a hidden face is taken to keep its speed."""
_LOOK_MEMORY_S = 1.0
_SAME_LOOK = 0.5
_LOOK_PX = 12
_LOOK_WEIGHTS = np.outer(*[cv2.getGaussianKernel(_LOOK_PX, 3.2, cv2.CV_32F)] * 2)[..., None]


@dataclass(frozen=True, slots=True, eq=False)
class Seen:
    """A sighting, with what the tracker compares of it."""

    sighting: Sighting
    box_xywh: Box
    look: Floats
    """The head's coarse colours, whatever the exposure."""

    @classmethod
    def of(cls, sighting: Sighting) -> "Seen":
        coarse = cv2.resize(sighting.rgb, (4 * _LOOK_PX,) * 2, interpolation=cv2.INTER_LINEAR)
        coarse = cv2.resize(coarse, (_LOOK_PX,) * 2, interpolation=cv2.INTER_AREA)
        log = np.log(coarse + np.float32(10))
        look = (log - (log * _LOOK_WEIGHTS).sum() / 3) * np.sqrt(_LOOK_WEIGHTS / 3)
        return cls(sighting, box_around(sighting.points_px), look)


@dataclass(eq=False, slots=True)
class Track:
    number: int
    first_frame: int
    last_frame: int
    seen: Seen
    seen_s: float
    tried_s: float
    look: Floats
    speed_px_s: tuple[float, float] = (0.0, 0.0)

    def expected(self, time_s: float) -> Crop:
        crop, elapsed_s = self.seen.sighting.crop, min(time_s - self.seen_s, _COAST_S)
        dx, dy = (speed * elapsed_s for speed in self.speed_px_s)
        return replace(crop, x_px=crop.x_px + dx, y_px=crop.y_px + dy)

    def mismatch(self, seen: Seen, time_s: float) -> float:
        """How unlike this track a face is, in place, size and look. Past 1 it is someone else."""
        expected, found = self.expected(time_s), seen.sighting.crop
        gap_s = time_s - self.seen_s
        away_px = min(
            math.hypot(found.x_px - crop.x_px, found.y_px - crop.y_px)
            for crop in (expected, self.seen.sighting.crop)
        )
        place = away_px / expected.side_px / min(0.6 + 2 * gap_s, 2.5)
        size = abs(math.log(found.side_px / expected.side_px)) / min(0.5 + 0.3 * gap_s, 0.8)
        return math.hypot(place, size, cv2.norm(seen.look, self.look) / _SAME_LOOK)

    def update(self, seen: Seen, index: int, time_s: float, crowded: bool) -> None:
        before, now, step_s = self.seen.sighting.crop, seen.sighting.crop, time_s - self.seen_s
        # Where faces touch, one can drag the other's points along: learn nothing there.
        if step_s > 0 and not crowded:
            pull = 1 - math.exp(-step_s / 0.12)
            vx, vy = self.speed_px_s
            self.speed_px_s = (
                vx + pull * ((now.x_px - before.x_px) / step_s - vx),
                vy + pull * ((now.y_px - before.y_px) / step_s - vy),
            )
            pull = 1 - math.exp(-step_s / _LOOK_MEMORY_S)
            self.look = self.look + pull * (seen.look - self.look)
        self.seen, self.seen_s, self.tried_s, self.last_frame = seen, time_s, time_s, index


class Tracker:
    def __init__(self, network: Network, max_gap_s: float, max_faces: int) -> None:
        self._network = network
        self._max_gap_s = max_gap_s
        self._max_faces = max_faces
        self._tracks: list[Track] = []
        self._count = 0
        self._before_s = -math.inf

    def step(
        self, picture: Picture, detections: list[Detection], index: int, time_s: float
    ) -> list[Track]:
        """The tracks that are seen in this frame, by number."""
        found = self._follow(picture, time_s)
        strangers = self._examine(picture, detections, found)
        self._recognize(strangers, found, time_s)
        for seen in sorted(strangers, key=lambda seen: seen.box_xywh):
            self._count += 1
            track = Track(self._count, index, index, seen, time_s, time_s, seen.look)
            self._tracks.append(track)
            found[track] = seen
        for track, seen in found.items():
            others = (other.box_xywh for other in found.values() if other is not seen)
            crowded = any(shared_area(seen.box_xywh, box) > 0 for box in others)
            track.update(seen, index, time_s, crowded)
        self._before_s = time_s
        return [track for track in self._tracks if track in found]

    def end_lost(self, time_s: float) -> list[Track]:
        """Take out the tracks that have been hidden for too long."""
        ended = [track for track in self._tracks if time_s - track.seen_s > self._max_gap_s]
        self._tracks = [track for track in self._tracks if track not in ended]
        return ended

    def end_all(self) -> list[Track]:
        return self.end_lost(math.inf)

    def _follow(self, picture: Picture, time_s: float) -> dict[Track, Seen]:
        claims = []
        for track in self._tracks:
            hidden = track.seen_s < self._before_s
            if hidden and time_s - track.tried_s < _RETRY_S * (time_s - track.seen_s):
                continue
            track.tried_s = time_s
            sighting = follow(self._network, picture, track.expected(time_s))
            if sighting.presence_logit < (_SURE_LOGIT if hidden else _KEEP_LOGIT):
                continue
            seen = Seen.of(sighting)
            mismatch = track.mismatch(seen, time_s)
            # An unbroken track gets the benefit of the doubt: a lamp can change its look.
            if _in_view(seen, picture) and mismatch < (1 if hidden else 2):
                claims.append((mismatch + 0.2 * hidden, track, seen))
        found: dict[Track, Seen] = {}
        for _, track, seen in sorted(claims, key=lambda claim: claim[0]):
            if not any(_coincide(seen, other) for other in found.values()):
                found[track] = seen
        return found

    def _examine(
        self, picture: Picture, detections: list[Detection], found: dict[Track, Seen]
    ) -> list[Seen]:
        """The detected faces that no track holds. A detection can also improve a weak hold."""
        strangers: list[Seen] = []
        for detection in detections:
            if len(found) + len(strangers) >= self._max_faces:
                break
            known = [*found.values(), *strangers]
            sure = [seen for seen in known if seen.sighting.presence_logit >= _SURE_LOGIT]
            if any(same_face(detection.box_xywh, seen.box_xywh) for seen in sure):
                continue
            sighting = settle(self._network, picture, crop_for(detection))
            seen = Seen.of(sighting)
            if not (_convincing(detection, seen) and _in_view(seen, picture)):
                continue
            holder = next((track for track in found if _coincide(seen, found[track])), None)
            if holder and sighting.presence_logit > found[holder].sighting.presence_logit:
                found[holder] = seen
            elif not any(_coincide(seen, other) for other in known):
                strangers.append(seen)
        return strangers

    def _recognize(self, strangers: list[Seen], found: dict[Track, Seen], time_s: float) -> None:
        """Move the strangers that match a hidden track to `found`, best match first."""
        pairs = [
            (track.mismatch(seen, time_s), track, seen)
            for track in self._tracks
            if track not in found
            for seen in strangers
        ]
        for mismatch, track, seen in sorted(pairs, key=lambda pair: pair[0]):
            if mismatch < 1 and track not in found and seen in strangers:
                found[track] = seen
                strangers.remove(seen)


def _convincing(detection: Detection, seen: Seen) -> bool:
    """Each network is fooled by other things, so the doubt of one needs the other's certainty."""
    needed_logit = np.interp(detection.score, (0.35, 0.6, 0.75), (9, 2, -4))
    agree = overlap(detection.box_xywh, seen.box_xywh) > 0.25
    return agree and seen.sighting.presence_logit > float(needed_logit)


def _coincide(a: Seen, b: Seen) -> bool:
    return overlap(a.box_xywh, b.box_xywh) > 0.45 or covered(a.box_xywh, by=b.box_xywh) > 0.8


def _in_view(seen: Seen, picture: Picture) -> bool:
    inside = covered(seen.box_xywh, by=(0, 0, picture.width, picture.height))
    return inside > 0.4 and min(seen.box_xywh[2:]) > 4
