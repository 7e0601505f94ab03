"""Follows each face from its last place, and keeps who is who through gaps and crossings."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import ClassVar

import numpy as np

from streamrect.arrays import Box
from streamrect.face.boxes import Crop, box_around, covered, overlap, shared_area
from streamrect.face.detection import same_face
from streamrect.face.flow import Flow
from streamrect.face.landmarks import SETTLED_DRIFT, Sighting, crop_for
from streamrect.face.look import Look
from streamrect.frame import Detection
from streamrect.picture import Picture

_KEEP_LOGIT = -2.0
_SURE_LOGIT = 6.0
"""Below this the network may be on half a face, so a detection gets to try too."""
_RETRY_SHARE = 0.1
"""A hidden face is looked for less and less often: after this share of its time away."""
_COAST_S = 0.5
"""How long a hidden face is taken to keep its speed."""
_LOOK_EVERY_S, _LOOK_MEMORY_S = 0.2, 1.0
_SAME_LOOK = 0.3


class Landmarker(ABC):
    """A landmark model, as the tracker uses it. It knows nothing of earlier frames."""

    scheme: ClassVar[str]
    """Names the points' order. The head model must know it."""

    @abstractmethod
    def follow(self, picture: Picture, crop: Crop) -> Sighting:
        """Find the face in a crop about 1.5 times its size, where the last frame left it.

        A track is kept while `presence_logit` is over -2, and is sure of its face over 6.
        """

    def settle(self, picture: Picture, crop: Crop) -> Sighting:
        """The same from a detection's crop, which is rougher."""
        return self.follow(picture, crop)

    def flow(self, picture: Picture, sighting: Sighting) -> Flow | None:
        """What carries these points through the next frames, if that is cheaper than the model."""
        return None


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
    seen_s: float
    tried_s: float = -math.inf
    looked_s: float = -math.inf
    speed_px_s: tuple[float, float] = (0.0, 0.0)
    flow: Flow | None = None
    flow_until_s: float = -math.inf

    def expected(self, time_s: float) -> Crop:
        crop, elapsed_s = self.sighting.crop, min(time_s - self.seen_s, _COAST_S)
        dx, dy = (speed * elapsed_s for speed in self.speed_px_s)
        return replace(crop, x_px=crop.x_px + dx, y_px=crop.y_px + dy)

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
        # A lamp or a duck of the head changes a look at once, and nobody is replaced that fast.
        look = seen.look.distance(self.look) / (_SAME_LOOK * (1 + 2 * math.exp(-gap_s / 0.6)))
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
        if time_s - self.looked_s >= _LOOK_EVERY_S and not crowded:
            pull = 1 - math.exp((self.looked_s - time_s) / _LOOK_MEMORY_S)
            self.look, self.looked_s = self.look.toward(seen.look, pull), time_s
        self.sighting, self.box_xywh = seen.sighting, seen.box_xywh
        self.seen_s, self.tried_s, self.last_frame = time_s, time_s, index


class Tracker:
    def __init__(
        self, model: Landmarker, interval_s: float, max_gap_s: float, max_faces: int
    ) -> None:
        self._interval_s = interval_s
        self._model = model
        self._max_gap_s = max_gap_s
        self._max_faces = max_faces
        self._tracks: list[Track] = []
        self._count = 0
        self._before_s = -math.inf

    def step(
        self, picture: Picture, detections: list[Detection], index: int, time_s: float, last: bool
    ) -> list[Track]:
        """The tracks that are seen in this frame, by number."""
        found = self._follow(picture, time_s)
        strangers = self._examine(picture, detections, found)
        self._recognize(strangers, found, time_s)
        still = last and self._before_s == -math.inf
        newcomers = (seen for seen in strangers if still or _beyond_doubt(seen))
        for seen in sorted(newcomers, key=lambda seen: seen.box_xywh):
            self._count += 1
            track = Track(
                self._count, index, index, seen.sighting, seen.box_xywh, seen.look, time_s
            )
            self._tracks.append(track)
            found[track] = seen
        for track, seen in found.items():
            others = (other.box_xywh for other in found.values() if other is not seen)
            crowded = any(shared_area(seen.box_xywh, box) > 0 for box in others)
            track.update(seen, index, time_s, crowded)
            if not seen.sighting.carried:
                worth_it = time_s - self._before_s < self._interval_s and _sure(seen.sighting)
                track.flow = self._model.flow(picture, seen.sighting) if worth_it else None
                track.flow_until_s = time_s + self._interval_s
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
        unbroken = [track for track in self._tracks if track.seen_s >= self._before_s]
        claims = {
            track: seen
            for track in unbroken
            if (seen := self._look_for(track, picture, time_s)).in_view
            and seen.sighting.presence_logit > _KEEP_LOGIT
        }
        # As people cross, one track can slide onto the other's face. The better match keeps it.
        for a, b in combinations(list(claims), 2):
            if a in claims and b in claims and _coincide(claims[a], claims[b]):
                del claims[max(a, b, key=lambda track: track.mismatch(claims[track], time_s))]

        for track in self._tracks:
            hidden_s = time_s - track.seen_s
            if track in unbroken or time_s - track.tried_s < _RETRY_SHARE * hidden_s:
                continue
            seen = self._look_for(track, picture, time_s)
            clear = seen.in_view and not any(_behind(seen, other) for other in claims.values())
            if clear and _sure(seen.sighting) and self._likeliest(seen, claims, time_s) is track:
                claims[track] = seen
        return claims

    def _look_for(self, track: Track, picture: Picture, time_s: float) -> Seen:
        track.tried_s = time_s
        expected = track.expected(time_s)
        carried = None
        if track.flow and time_s < track.flow_until_s:
            carried = track.flow.carry(picture, expected)
        return Seen(carried or self._model.follow(picture, expected), picture)

    def _likeliest(self, seen: Seen, found: dict[Track, Seen], time_s: float) -> Track | None:
        """The hidden track that a face belongs to, if any."""
        hidden = {t: t.mismatch(seen, time_s) for t in self._tracks if t not in found}
        return min((t for t in hidden if hidden[t] < 1), key=hidden.__getitem__, default=None)

    def _examine(
        self, picture: Picture, detections: list[Detection], found: dict[Track, Seen]
    ) -> list[Seen]:
        """The detected faces that no track holds. A detection can also improve a weak hold."""
        strangers: list[Seen] = []
        for detection in detections:
            if len(found) + len(strangers) >= self._max_faces:
                break
            known = [*found.values(), *strangers]
            sure = [seen for seen in known if _sure(seen.sighting)]
            if any(same_face(detection.box_xywh, seen.box_xywh) for seen in sure):
                continue
            sighting = self._model.settle(picture, crop_for(detection))
            seen = Seen(sighting, picture, detection.score)
            if not (seen.in_view and _convincing(detection, seen)):
                continue
            holder = next((track for track in found if _coincide(seen, found[track])), None)
            if holder and sighting.presence_logit > found[holder].sighting.presence_logit:
                found[holder] = seen
            elif not any(_behind(seen, other) for other in known):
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


def _sure(sighting: Sighting) -> bool:
    return sighting.presence_logit > _SURE_LOGIT and sighting.drift < SETTLED_DRIFT


def _convincing(detection: Detection, seen: Seen) -> bool:
    """Each network is fooled by other things, so the doubt of one needs the other's certainty."""
    needed_logit = np.interp(detection.score, (0.35, 0.6, 0.75), (9, 2, -4))
    agree = overlap(detection.box_xywh, seen.box_xywh) > 0.25
    settled = seen.sighting.drift < SETTLED_DRIFT or detection.score > 0.6
    return agree and settled and seen.sighting.presence_logit > float(needed_logit)


def _beyond_doubt(seen: Seen) -> bool:
    """A video gives a lookalike hundreds of chances to pass, and a face many to do better."""
    needed_logit = np.interp(seen.detection_score, (0.35, 0.8), (15, 0))
    return seen.sighting.presence_logit > float(needed_logit)


def _coincide(a: Seen, b: Seen) -> bool:
    first, second = a.box_xywh, b.box_xywh
    return (
        overlap(first, second) > 0.45 or max(covered(first, second), covered(second, first)) > 0.8
    )


def _behind(seen: Seen, other: Seen) -> bool:
    """Too hidden to pick up. The network also makes up such faces from parts of the other."""
    return covered(seen.box_xywh, by=other.box_xywh) > 0.25 or _coincide(seen, other)
