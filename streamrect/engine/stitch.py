"""Makes the parts of one video read as if it had never been cut.

Neighbouring parts share the frame at the cut. So a track is handed from one to the next by where
both saw it in the same picture, and an edit at that very place mixes no two people.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import astuple

from streamrect.arrays import Box
from streamrect.boxes import overlap
from streamrect.frame import CLEAR_GAIN, Face, Frame, Shot, TrackEnd
from streamrect.stage import Earlier

_SAME_FACE = 0.3
_PATIENCE_S = 1.0
"""How long the next part may take to find a face again."""


@dataclass(eq=False)
class _Thread:
    """A track, under the number that it has in the whole video."""

    number: int
    first_frame: int
    last_frame: int = 0
    box_xywh: Box = (0, 0, 0, 0)
    shot_quality: float = -math.inf
    final: Shot | None = None
    extras: dict[str, Any] = field(default_factory=dict)

    def offer(self, end: TrackEnd) -> None:
        final, self.extras = end.shot, self.extras | end.extras
        if final and (self.final is None or final.quality > self.final.quality):
            self.final = final

    def end(self) -> TrackEnd:
        return TrackEnd(
            track=self.number,
            first_frame=self.first_frame,
            last_frame=self.last_frame,
            shot=self.final,
            extras=self.extras,
        )


def count_as_surplus(frame: Frame, surplus: Counter[str]) -> None:
    surplus.update(frames=1, faces=len(frame.faces), tracks=len(frame.tracks_ended))


class Stitcher:
    def __init__(self, surplus: Counter[str], earlier: Earlier | None = None) -> None:
        """`surplus` counts the frames, faces and tracks that two parts have both counted."""
        self._surplus = surplus
        self._earlier = earlier
        self._shared: Frame | None = None
        self._shift = 0
        self._count = 0
        self._threads: dict[int, _Thread] = {}  # by their numbers in this part
        self._loose: list[_Thread] = []  # seen at the cut, and not yet after it
        self._over: list[_Thread] = []
        self._cut_s = -math.inf
        self._done = False

    def take(self, frame: Frame, span_s: tuple[float, float]) -> Iterator[Frame]:
        """Call with every frame of every part, in order."""
        shared = self._shared
        # Damage can end a part early, or carry it far into the next.
        if self._done or (shared and frame.time_s < shared.time_s):
            count_as_surplus(frame, self._surplus)
            return
        if self._earlier:
            self._resume(self._earlier, frame)
        if shared:
            self._cross(shared, frame)
        frame.index += self._shift
        if frame.last and frame.time_s >= span_s[1]:
            self._shared = frame
        else:
            yield self._renumbered(frame)

    def finish(self) -> Iterator[Frame]:
        if shared := self._shared:
            self._shared = None
            yield self._renumbered(shared)

    def _resume(self, earlier: Earlier, first: Frame) -> None:
        self._earlier, self._cut_s = None, first.time_s
        self._shift, self._count = earlier.frames - first.index, earlier.tracks
        self._surplus["tracks"] -= len(earlier.open_tracks)  # No part counts their ends.
        for track in earlier.open_tracks:
            (self._loose if track.goes_on else self._over).append(_Thread(*astuple(track)[:-1]))

    def _cross(self, shared: Frame, first: Frame) -> None:
        self._surplus.update(frames=1, faces=len(shared.faces))
        self._shared, self._cut_s = None, first.time_s
        self._shift = shared.index + (first.time_s > shared.time_s) - first.index
        first.cut = shared.cut
        boxes = {face.track: face.box_xywh for face in shared.faces}
        for end in shared.tracks_ended:
            if thread := self._threads.pop(end.track, None):
                thread.offer(end)
                thread.box_xywh = boxes.get(end.track, thread.box_xywh)
                (self._loose if end.track in boxes else self._over).append(thread)
            else:
                self._surplus["tracks"] += 1

    def _renumbered(self, frame: Frame) -> Frame:
        for face in frame.faces:
            self._follow(face, frame.index)
        for end in frame.tracks_ended:
            if thread := self._threads.pop(end.track, None):
                thread.offer(end)
                self._over.append(thread)
        if frame.last or frame.cut or frame.time_s > self._cut_s + _PATIENCE_S:
            self._over += self._loose
            self._loose = []
        frame.faces.sort(key=lambda face: face.track)
        frame.tracks_ended = [thread.end() for thread in self._over]
        self._over, self._done = [], frame.last
        return frame

    def _follow(self, face: Face, index: int) -> None:
        if face.track not in self._threads:
            self._threads[face.track] = self._pick_up(face) or self._begin(index)
        thread = self._threads[face.track]
        face.track, thread.last_frame, thread.box_xywh = thread.number, index, face.box_xywh
        # Each part starts its shots afresh, but they count only if they beat the earlier parts'.
        if face.shot and not face.shot.routine and face.quality is not None:
            if face.quality < thread.shot_quality + CLEAR_GAIN:
                face.shot = None
            else:
                thread.shot_quality = face.quality

    def _pick_up(self, face: Face) -> _Thread | None:
        shares = {thread: overlap(thread.box_xywh, face.box_xywh) for thread in self._loose}
        thread = max(shares, key=shares.__getitem__, default=None)
        if thread is None or shares[thread] < _SAME_FACE:
            return None
        self._loose.remove(thread)
        self._surplus["tracks"] += 1
        return thread

    def _begin(self, index: int) -> _Thread:
        self._count += 1
        return _Thread(self._count, index)
