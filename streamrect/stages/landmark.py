"""The `landmark` stage: owns the tracks, and gives each face its points."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated, TypeVar

from msgspec import Meta

from streamrect.boxes import Crop
from streamrect.face import landmarks
from streamrect.face.change import CutFinder, thumbnail
from streamrect.face.flow import Flow
from streamrect.face.handover import Handover
from streamrect.face.head import load_head
from streamrect.face.landmarks import Sighting
from streamrect.face.reading import load_profile
from streamrect.face.track import Track
from streamrect.face.tracking import Landmarker, Tracker
from streamrect.frame import Face, Frame, Landmarks, TrackEnd
from streamrect.picture import Picture
from streamrect.stage import Options, Stage
from streamrect.weights import FACE_LANDMARKS


class LandmarkOptions(Options, frozen=True, kw_only=True):
    interval_s: Annotated[float, Meta(ge=0, le=1)] = 0.3
    """The longest that optical flow stands in for the networks. A head that moves gets 40% of it.

    0 runs every model on every frame, which also follows lips and lids.
    """
    max_gap_s: Annotated[float, Meta(ge=0, le=3600)] = 3.0
    """How long a face may be hidden and still keep its track. Its end is told that much later."""
    max_faces: Annotated[int, Meta(ge=1, le=1000)] = 256
    """The most faces in one frame. The best detections go first."""


OptionsT = TypeVar("OptionsT", bound=LandmarkOptions)


class LandmarkStage(Stage[OptionsT]):
    """The tracks, for any landmark model."""

    needs = frozenset({"detections"})
    provides = frozenset({"faces", "landmarks", "tracks_ended"})
    in_parts = True

    @abstractmethod
    def landmarker(self) -> Landmarker:
        """Called once for each source, so keep a loaded model in a cache."""

    def start(self) -> None:
        model, options = self.landmarker(), self.options
        self._scheme = model.scheme
        earlier = self.context.source and self.context.source.earlier
        limits = options.interval_s, options.max_gap_s, options.max_faces
        self._tracker = Tracker(model, *limits, earlier.tracks if earlier else 0)
        self._cuts = CutFinder()
        self._shape: tuple[int, ...] = ()
        self._counts = Counter(faces=0, tracks=0)

    def process(self, frame: Frame) -> Iterator[Frame]:
        tracker = self._tracker
        before, self._shape = self._shape, frame.picture.y.shape
        if frame.cut is None:
            frame.cut = self._cuts.is_cut(thumbnail(frame.picture))
        cut = frame.cut or self._shape != before
        ended = tracker.end_all() if cut or frame.interruption else []
        seen = []
        if not frame.interruption:
            # A corrupt frame yields no shot, and a track begins with one.
            detections = [] if frame.corrupt else frame.detections
            seen = tracker.step(frame.picture, detections, frame.index, frame.time_s, frame.last)
        ended += tracker.end_all() if frame.last else tracker.end_lost(frame.time_s)
        frame.detections = []
        self._counts.update(faces=len(seen), tracks=len(ended))
        frame.faces = [_face(track, self._scheme) for track in seen]
        frame.tracks_ended = [
            TrackEnd(track=track.number, first_frame=track.first_frame, last_frame=track.last_frame)
            for track in ended
        ]
        yield frame

    def summary(self) -> Mapping[str, int]:
        return self._counts


class FaceMeshOptions(LandmarkOptions, frozen=True, kw_only=True):
    profile_model: str | None = None
    """A file from `streamrect train profile`."""

    def __post_init__(self) -> None:
        if self.profile_model is not None:
            load_profile(self.profile_model)


class Landmark(LandmarkStage[FaceMeshOptions]):
    """Track faces to full profile, with the 468-point Face Mesh network and one of our own."""

    weights = (FACE_LANDMARKS,)

    def landmarker(self) -> Landmarker:
        return _FaceMesh(self.options.profile_model)


class _FaceMesh(Landmarker):
    scheme = landmarks.SCHEME

    def __init__(self, profile_model: str | None) -> None:
        self._locate = Handover(load_profile(profile_model), load_head(None).scheme(self.scheme))

    def follow(self, picture: Picture, crop: Crop) -> Sighting:
        return landmarks.follow(self._locate, picture, crop)

    def settle(self, picture: Picture, crop: Crop) -> Sighting:
        return landmarks.settle(self._locate, picture, crop)

    def flow(self, picture: Picture, sighting: Sighting) -> Flow | None:
        return Flow(picture, sighting) if Flow.can_carry(sighting) else None


def _face(track: Track, scheme: str) -> Face:
    sighting = track.sighting
    return Face(
        track=track.number,
        box_xywh=track.box_xywh,
        score=sighting.score,
        landmarks=Landmarks(scheme, sighting.points_px, sighting.carried, sighting.hint),
    )
