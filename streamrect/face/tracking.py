"""Follows each face from its last place, and keeps who is who through gaps and crossings."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import combinations
from typing import ClassVar

import numpy as np

from streamrect.boxes import Crop, covered, overlap, shared_area
from streamrect.face.detection import same_face
from streamrect.face.flow import Flow
from streamrect.face.landmarks import Sighting, crop_for
from streamrect.face.track import Seen, Track
from streamrect.frame import Detection
from streamrect.picture import Picture

_KEEP_LOGIT = -2.0
_SURE_LOGIT = 6.0
"""Below this the network may be on half a face, so a detection gets to try too."""
_CLEARLY_SURER_LOGIT = 4.0
_REST_DRIFT, _LONGEST_REST_S = 0.01, 0.07
"""A slow face is left in place while it would drift no more than this: see `Flow.step`."""
_RETRY_SHARE = 0.1
"""A hidden face is looked for less and less often: after this share of its time away."""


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


class Tracker:
    def __init__(
        self,
        model: Landmarker,
        interval_s: float,
        max_gap_s: float,
        max_faces: int,
        earlier: int = 0,
    ) -> None:
        """Tracks are numbered from one more than `earlier`."""
        self._interval_s = interval_s
        self._model = model
        self._max_gap_s = max_gap_s
        self._max_faces = max_faces
        self._tracks: list[Track] = []
        self._replaced: list[Track] = []
        self._count = earlier
        self._before_s = -math.inf

    def step(
        self, picture: Picture, detections: list[Detection], index: int, time_s: float, last: bool
    ) -> list[Track]:
        """The tracks that are seen in this frame, by number."""
        found = self._follow(picture, time_s)
        strangers = self._examine(picture, detections, found)
        self._recognize(strangers, found, time_s)
        strangers += self._take_replaced(found)
        still = last and self._before_s == -math.inf
        newcomers = (seen for seen in strangers if still or _beyond_doubt(seen))
        for seen in sorted(newcomers, key=lambda seen: seen.box_xywh):
            self._count += 1
            track = Track.start(self._count, seen, index, time_s)
            self._tracks.append(track)
            found[track] = seen
        for track, seen in found.items():
            track.update(seen, index, time_s, _crowded(seen, found.values()))
            if not seen.sighting.carried:
                worth_it = time_s - self._before_s < self._interval_s and _sure(seen.sighting)
                track.flow = self._model.flow(picture, seen.sighting) if worth_it else None
                track.flow_until_s, track.measured_s = time_s + self._interval_s, time_s
                track.rests_until_s = time_s
        self._before_s = time_s
        return [track for track in self._tracks if track in found]

    def end_lost(self, time_s: float) -> list[Track]:
        """Take out the tracks that have been hidden for too long, or edited away."""
        ended = [track for track in self._tracks if time_s - track.seen_s > self._max_gap_s]
        self._tracks = [track for track in self._tracks if track not in ended]
        ended, self._replaced = self._replaced + ended, []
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

    def _take_replaced(self, found: dict[Track, Seen]) -> list[Seen]:
        """End each unbroken track that is now on someone else, and give those faces."""
        replaced = []
        for track, seen in found.items():
            if seen.sighting.carried:  # The flow found the same face.
                continue
            track.continuity = track.continuity.then(seen.picture, seen.sighting)
            allowed, unbroken = track.continuity.allowed_look_change, track.seen_s >= self._before_s
            suspect = unbroken and not _crowded(seen, found.values())
            if suspect and allowed and seen.look.distance(track.latest_look) > allowed:
                replaced.append(track)
        self._tracks = [track for track in self._tracks if track not in replaced]
        self._replaced += replaced
        return [found.pop(track) for track in replaced]

    def _look_for(self, track: Track, picture: Picture, time_s: float) -> Seen:
        track.tried_s = time_s
        if time_s < track.rests_until_s and track.flow and track.flow.is_unchanged(picture):
            return Seen(track.sighting, picture)
        expected = track.expected(time_s)
        step_s, track.measured_s = time_s - track.measured_s, time_s
        carried = None
        if track.flow and time_s < track.flow_until_s:
            # Flow errs as a head turns, so only one at rest gets the whole interval.
            late = time_s > track.flow_until_s - 0.6 * self._interval_s
            carried = track.flow.carry(picture, expected, resting_only=late)
            if carried:
                rest_s = _REST_DRIFT * step_s / (track.flow.step + 1e-9)
                track.rests_until_s = time_s + min(rest_s, _LONGEST_REST_S)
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
            weak = (track for track, held in found.items() if held not in sure)
            holder = next((track for track in weak if _coincide(seen, found[track])), None)
            if holder and sighting.presence_logit > found[holder].sighting.presence_logit:
                found[holder] = seen
                continue
            # An ear or a cheek may have been taken for a face before the real one's turn came.
            rivals = [other for other in known if _behind(seen, other)]
            if all(other in strangers and _outdone(other, by=seen) for other in rivals):
                strangers = [other for other in strangers if other not in rivals] + [seen]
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
    return sighting.presence_logit > _SURE_LOGIT and sighting.settled


def _outdone(seen: Seen, by: Seen) -> bool:
    return by.sighting.presence_logit > seen.sighting.presence_logit + _CLEARLY_SURER_LOGIT


def _convincing(detection: Detection, seen: Seen) -> bool:
    """Each network is fooled by other things, so the doubt of one needs the other's certainty."""
    needed_logit = np.interp(detection.score, (0.35, 0.6, 0.75), (9, 2, -4))
    agree = overlap(detection.box_xywh, seen.box_xywh) > 0.25
    settled = seen.sighting.settled or detection.score > 0.6
    return agree and settled and seen.sighting.presence_logit > float(needed_logit)


def _beyond_doubt(seen: Seen) -> bool:
    """A video gives a lookalike hundreds of chances to pass, and a face many to do better."""
    needed_logit = np.interp(seen.detection_score, (0.35, 0.8), (15, 0))
    return seen.sighting.presence_logit > float(needed_logit)


def _crowded(seen: Seen, everyone: Iterable[Seen]) -> bool:
    others = (other for other in everyone if other is not seen)
    return any(shared_area(seen.box_xywh, other.box_xywh) > 0 for other in others)


def _coincide(a: Seen, b: Seen) -> bool:
    first, second = a.box_xywh, b.box_xywh
    return (
        overlap(first, second) > 0.45 or max(covered(first, second), covered(second, first)) > 0.8
    )


def _behind(seen: Seen, other: Seen) -> bool:
    """Too hidden to pick up. The network also makes up such faces from parts of the other."""
    return covered(seen.box_xywh, by=other.box_xywh) > 0.25 or _coincide(seen, other)
