"""The `smooth` stage: steadies each track's pose and light, and keeps the raw estimates."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from streamrect.face.smoothing import LightSmoother, PoseSmoother, carried_along
from streamrect.frame import Frame
from streamrect.stage import Options, Stage


class SmoothOptions(Options, frozen=True, kw_only=True):
    lookahead_frames: Annotated[int, Meta(ge=0, le=8)] = 8
    """How many later frames each estimate may draw on. 0 is causal, as cameras always are."""


class Smooth(Stage[SmoothOptions]):
    """Smooth hard while a head or lamp is at rest, and follow closely while it moves."""

    needs = frozenset({"pose"})
    provides = frozenset({"raw_pose", "raw_light"})
    in_parts = True

    @classmethod
    def lookahead_frames(cls, options: SmoothOptions) -> int:
        return options.lookahead_frames

    def start(self) -> None:
        assert self.context.source
        self._kind = self.context.source.kind
        self._lag = self.options.lookahead_frames if self._kind == "video" else 0
        self._held: deque[Frame] = deque()
        self._poses: dict[int, PoseSmoother] = defaultdict(lambda: PoseSmoother(self._lag))
        self._lights: dict[int, LightSmoother] = defaultdict(lambda: LightSmoother(self._lag))

    def process(self, frame: Frame) -> Iterator[Frame]:
        if self._kind == "still":
            yield frame
            return
        for face in frame.faces:
            carried = bool(face.landmarks and face.landmarks.carried)
            if face.pose:
                self._poses[face.track].push(frame.time_s, face.pose, may_be_held=carried)
            if face.light:
                self._lights[face.track].push(frame.time_s, face.light, may_be_held=carried)
        self._held.append(frame)
        yield from self._release(keep=0 if frame.last else self._lag)

    def flush(self) -> Iterator[Frame]:
        return self._release(keep=0)

    def _release(self, keep: int) -> Iterator[Frame]:
        while len(self._held) > keep:
            frame = self._held.popleft()
            for face in frame.faces:
                face.raw_pose, face.raw_light = face.pose, face.light
                if raw := face.raw_pose:
                    face.pose = self._poses[face.track].pop(raw)
                    if face.camera_pose:
                        face.camera_pose = carried_along(face.camera_pose, raw, face.pose)
                if face.raw_light:
                    face.light = self._lights[face.track].pop(face.raw_light)
            for end in frame.tracks_ended:
                self._poses.pop(end.track, None)
                self._lights.pop(end.track, None)
            yield frame
