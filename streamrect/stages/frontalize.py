"""The `frontalize` stage: when a track has earned a shot, and the default method, `mesh`."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, Literal, Protocol, TypeVar

from msgspec.structs import replace

from streamrect.face.head import load_head
from streamrect.face.portrait import Models, Portrait, View
from streamrect.face.quality import Quality, assess
from streamrect.face.relighter import load_relighter
from streamrect.face.sides import load_sides
from streamrect.face.templates import TEMPLATES, TemplateName
from streamrect.frame import CLEAR_GAIN, Face, Frame, HeadFit, Shot
from streamrect.picture import Picture
from streamrect.stage import Options, Stage

_LEAST_INTERVAL_S = 0.5
_REFRESH_S = 2.0
"""With a picture on every frame: how often at most a newly kept view earns a full shot."""


class FrontalizeOptions(Options, frozen=True, kw_only=True):
    template: TemplateName = "arcface112"
    """ArcFace's five-point layout, or dlib's face chip with padding 0.25."""
    shots: Literal["improving", "every_frame"] = "improving"
    """`improving` gives a track's first frame, then only clearly better ones."""
    head_model: str | None = None
    """A file from `streamrect train head`. Give `estimate` the same one."""

    def __post_init__(self) -> None:
        if self.head_model is not None:
            load_head(self.head_model)


OptionsT = TypeVar("OptionsT", bound=FrontalizeOptions)
ViewT = TypeVar("ViewT")


class Album(Protocol[ViewT]):
    """What a method keeps of one track, and makes its shots from."""

    @property
    def best(self) -> ViewT: ...

    def wants(self, head: HeadFit, quality: Quality) -> bool:
        """Whether such a view would add to those kept. The first one always does."""

    def view(self, picture: Picture, face: Face, quality: Quality) -> ViewT:
        """Copy out all that a shot could need of this frame. The face has landmarks and a head."""

    def keep(self, view: ViewT) -> None: ...

    def shot(self, lead: ViewT) -> Shot:
        """From one view, with what the kept ones add to it."""


@dataclass
class _Sitting(Generic[ViewT]):
    album: Album[ViewT]
    quality: Quality | None = None
    """The latest. It holds while optical flow finds the face unchanged."""
    shot: Shot | None = None
    """The last shot, while no view has been added since."""
    shot_quality: float = -math.inf
    shot_s: float = -math.inf


class FrontalizeStage(Stage[OptionsT], Generic[OptionsT, ViewT]):
    """Quality, and the moments at which shots are made, for any method of synthesis."""

    needs = frozenset({"landmarks", "head"})
    provides = frozenset({"quality", "shot"})
    in_parts = True

    @abstractmethod
    def album(self) -> Album[ViewT]:
        """Called once for each track, so keep a loaded model in a cache."""

    def shot_between(
        self, album: Album[ViewT], picture: Picture, face: Face, quality: Quality
    ) -> Shot:
        """For `every_frame`, on a frame that has not earned a shot. It may cut corners."""
        return album.shot(album.view(picture, face, quality))

    def start(self) -> None:
        self._sittings: dict[int, _Sitting[ViewT]] = {}

    def process(self, frame: Frame) -> Iterator[Frame]:
        for face in frame.faces:
            self._observe(face, frame)
        for ended in frame.tracks_ended:
            if sitting := self._sittings.pop(ended.track, None):
                ended.shot = sitting.shot or sitting.album.shot(sitting.album.best)
        yield frame

    def _observe(self, face: Face, frame: Frame) -> None:
        if face.head is None or face.landmarks is None or frame.corrupt:
            return
        if face.track not in self._sittings:
            self._sittings[face.track] = _Sitting(self.album())
        sitting = self._sittings[face.track]
        album = sitting.album
        # Carried points would misplace the lips, and fresh ones are never more than a moment away.
        held = sitting.quality if face.landmarks.carried else None
        fresh = held is None
        quality = sitting.quality = held or assess(face, face.landmarks, face.head, frame.picture)
        face.quality, face.reasons = quality.score, quality.reasons

        wanted = fresh and album.wants(face.head, quality)
        waited_s = frame.time_s - sitting.shot_s
        better = quality.score >= sitting.shot_quality + CLEAR_GAIN
        due = fresh and better and waited_s >= _LEAST_INTERVAL_S
        every_frame = self.options.shots == "every_frame"
        due |= every_frame and wanted and waited_s >= _REFRESH_S
        if wanted or due:
            view = album.view(frame.picture, face, quality)
            if wanted:
                album.keep(view)
                sitting.shot = None
        if due:
            face.shot = album.shot(view)
            sitting.shot_quality, sitting.shot_s = quality.score, frame.time_s
            if view is album.best:
                sitting.shot = face.shot
        elif every_frame:
            face.shot = self.shot_between(album, frame.picture, face, quality)
        if face.shot and every_frame:
            face.shot = replace(face.shot, routine=True)


class MeshOptions(FrontalizeOptions, frozen=True, kw_only=True):
    relight_model: str | None = None
    """A file from `streamrect train relight`."""
    sides_model: str | None = None
    """A file from `streamrect train sides`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.relight_model is not None:
            load_relighter(self.relight_model)
        if self.sides_model is not None:
            load_sides(self.sides_model)


class _MeshAlbum(Portrait):
    def view(self, picture: Picture, face: Face, quality: Quality) -> View:
        assert face.landmarks
        assert face.head
        return self.view_of(picture, face.landmarks, face.head, face.light, quality)


class MeshFrontalize(FrontalizeStage[MeshOptions, View]):
    """Synthesize a frontal, evenly lit face by 3D unwarp, fused over the track."""

    def album(self) -> Album[View]:
        options = self.options
        models = Models(
            load_head(options.head_model),
            load_relighter(options.relight_model),
            options.sides_model,
        )
        return _MeshAlbum(models, TEMPLATES[options.template])

    def shot_between(
        self, album: Album[View], picture: Picture, face: Face, quality: Quality
    ) -> Shot:
        assert isinstance(album, Portrait)
        assert face.landmarks
        assert face.head
        return album.quick_shot(picture, face.landmarks, face.head, quality)
