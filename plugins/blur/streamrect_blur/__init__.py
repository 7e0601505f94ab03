"""Hides faces in the annotated video, the pushed stream and the dashboard."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import cv2
from msgspec import Meta

from streamrect import Frame, Options, Stage

Box = tuple[float, float, float, float]


class BlurOptions(Options, frozen=True, kw_only=True):
    blocks: Annotated[int, Meta(ge=1, le=16)] = 4
    """Across a head. Fewer hide more."""
    margin: Annotated[float, Meta(ge=0, le=2)] = 0.35
    """On each side, as a share of the face's size."""
    linger_s: Annotated[float, Meta(ge=0, le=60)] = 1.0
    """How long the place where a face was lost stays hidden."""
    lookahead_frames: Annotated[int, Meta(ge=0, le=120)] = 30
    """A new face is hidden this many frames before it was found. They add as much delay."""


class Blur(Stage[BlurOptions]):
    """Hides each face behind coarse blocks. The records keep their shots."""

    needs = frozenset({"faces"})
    before = ("annotate", "push", "web")

    @classmethod
    def lookahead_frames(cls, options: BlurOptions) -> int:
        return options.lookahead_frames

    def start(self) -> None:
        self._held: deque[tuple[Frame, list[Box]]] = deque()
        self._seen: dict[int, tuple[Box, float]] = {}

    def process(self, frame: Frame) -> Iterator[Frame]:
        for face in frame.faces:
            if face.track not in self._seen:
                for _, boxes in self._held:
                    boxes.append(face.box_xywh)
            self._seen[face.track] = face.box_xywh, frame.time_s
        oldest_s = frame.time_s - self.options.linger_s
        self._seen = {track: seen for track, seen in self._seen.items() if seen[1] >= oldest_s}
        self._held.append((frame, [box for box, _ in self._seen.values()]))
        while len(self._held) > (0 if frame.interruption else self.options.lookahead_frames):
            yield self._hidden(*self._held.popleft())

    def flush(self) -> Iterator[Frame]:
        while self._held:
            yield self._hidden(*self._held.popleft())

    def _hidden(self, frame: Frame, boxes: list[Box]) -> Frame:
        for owner in frame.faces + frame.tracks_ended:
            owner.shot = None  # or the insets would show what the blocks hide
        if not boxes or frame.picture.is_blank:
            return frame
        picture, blocks = frame.picture, self.options.blocks
        y, u, v = planes = picture.y.copy(), picture.u.copy(), picture.v.copy()
        for plane in planes:
            zoom_x, zoom_y = plane.shape[1] / picture.width, plane.shape[0] / picture.height
            for left, top, width, height in boxes:
                reach_px = (0.5 + self.options.margin) * max(width, height)
                rows, columns = (
                    slice(*(max(round(zoom * (middle + way * reach_px)), 0) for way in (-1, 1)))
                    for middle, zoom in ((top + height / 2, zoom_y), (left + width / 2, zoom_x))
                )
                if (head := plane[rows, columns]).size:
                    coarse = cv2.resize(head, (blocks, blocks), interpolation=cv2.INTER_AREA)
                    head[:] = cv2.resize(coarse, head.shape[::-1], interpolation=cv2.INTER_NEAREST)
        frame.picture = replace(picture, y=y, u=u, v=v)
        return frame
