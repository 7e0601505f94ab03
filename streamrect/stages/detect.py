"""The `detect` stage: proposes places where a track may start."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar

from msgspec import Meta

from streamrect.arrays import Size
from streamrect.boxes import centre
from streamrect.face.change import CutFinder, thumbnail
from streamrect.face.detection import (
    SMALLEST_INPUT_FACE_PX,
    Tile,
    plan_tiles,
    scan,
    suppress,
)
from streamrect.face.patrol import Patrol
from streamrect.face.zones import Zone, draw_zones
from streamrect.frame import Detection, Frame
from streamrect.picture import Picture
from streamrect.stage import Options, Stage
from streamrect.weights import FACE_DETECTOR

_FACES_PER_SHORT_SIDE = 24
_LATE_S = 0.03
"""A camera's frame that is this old shows that the machine is busy."""
_LEGIBLE_PX = 20
"""In a video a smaller face may yet come closer. In a still it is of no use."""


class DetectOptions(Options, frozen=True, kw_only=True):
    min_face_px: Annotated[float, Meta(ge=20, le=10_000)] | None = None
    """The smallest face to look for. Halving it quadruples the work.

    By default 1/24 of the picture's short side, but at least 11, and in a still 20.
    """
    min_score: Annotated[float, Meta(gt=0, lt=1)] = 0.35
    """It can be low, because `landmark` checks every detection."""
    interval_s: Annotated[float, Meta(ge=0, le=3600)] = 0.25
    """Between scans of the whole picture, while it changes. 0 scans every frame."""
    small_interval_s: Annotated[float, Meta(ge=0, le=3600)] = 1.0
    """The same, for the finer tiles, which find faces under about 1/7 of the short side."""
    include: tuple[Zone, ...] = ()
    """Zones in which tracks may start. By default, anywhere."""
    exclude: tuple[Zone, ...] = ()
    """Zones in which they may not."""

    def __post_init__(self) -> None:
        draw_zones(self.include, self.exclude)


class DetectStage(Stage[DetectOptions]):
    """The tiles, cadence and zones, for any detector."""

    provides = frozenset({"detections"})
    in_parts = True
    smallest_face_px: ClassVar[float] = SMALLEST_INPUT_FACE_PX
    """Smaller faces are looked for only if `min_face_px` asks for them."""

    @abstractmethod
    def scan(self, picture: Picture, tile: Tile) -> Iterable[Detection]:
        """The faces in one tile, from its `smallest_face_px` up, that reach `options.min_score`."""

    def start(self) -> None:
        self._zones = draw_zones(self.options.include, self.options.exclude)
        self._cuts = CutFinder()
        self._patrol: Patrol | None = None

    def process(self, frame: Frame) -> Iterator[Frame]:
        picture, options = frame.picture, self.options
        size = picture.width, picture.height
        if self._patrol is None or self._patrol.size != size:
            tiles = self._tiles(size)
            self._patrol = Patrol(tiles, size, options.interval_s, options.small_interval_s)
        small = thumbnail(picture)
        frame.cut = self._cuts.is_cut(small)
        late = bool(frame.captured_unix_s and time.time() - frame.captured_unix_s > _LATE_S)
        due = self._patrol.due(small, frame.time_s, frame.cut, late)
        found = [detection for tile in due for detection in self.scan(picture, tile)]
        found = suppress(found)
        if found:
            self._patrol.note([each.box_xywh for each in found])
        frame.detections = [each for each in found if self._wanted(each, size)]
        yield frame

    def _tiles(self, size: Size) -> list[Tile]:
        width, height = size
        still = bool(self.context.source and self.context.source.kind == "still")
        usual_px = max(
            min(size) / _FACES_PER_SHORT_SIDE, self.smallest_face_px, _LEGIBLE_PX * still
        )
        return [
            tile
            for tile in plan_tiles(size, self.options.min_face_px or usual_px, still)
            for x, y, wide, high in [tile.box_xywh]
            if self._zones.allows_some((x / width, y / height, wide / width, high / height))
        ]

    def _wanted(self, detection: Detection, size: Size) -> bool:
        x, y = centre(detection.box_xywh)
        # A box is only roughly the face's size, so one a little under the limit stays.
        large_enough = detection.box_xywh[2] >= 0.8 * (self.options.min_face_px or 0)
        return large_enough and self._zones.allows(x / size[0], y / size[1])


class Detect(DetectStage):
    """Find faces with BlazeFace, over scales and tiles, where the picture changed."""

    weights = (FACE_DETECTOR,)

    def scan(self, picture: Picture, tile: Tile) -> Iterable[Detection]:
        return scan(picture, tile, self.options.min_score)
