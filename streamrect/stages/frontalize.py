"""The `frontalize` stage by `mesh`: decides when a track has earned a shot."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from streamrect.face.head import load_head
from streamrect.face.portrait import Portrait
from streamrect.face.quality import assess
from streamrect.face.templates import TEMPLATES, TemplateName
from streamrect.frame import Face, Frame, Shot
from streamrect.stage import Options, Stage

_CLEAR_GAIN = 0.1
"""The rise in quality that earns another shot, so a track never yields more than ten."""
_LEAST_INTERVAL_S = 0.5


class MeshOptions(Options, frozen=True, kw_only=True):
    template: TemplateName = "arcface112"
    shots: Literal["improving", "every_frame"] = "improving"
    """`improving` gives a track's first frame, then only clearly better ones."""
    head_model: str | None = None
    """A file from `streamrect train head`. Give `estimate` the same one."""

    def __post_init__(self) -> None:
        if self.head_model is not None:
            load_head(self.head_model)


@dataclass
class _Sitting:
    portrait: Portrait
    shot: Shot | None = None
    """The last shot, while no view has been added since."""
    shot_quality: float = -math.inf
    shot_s: float = -math.inf


class MeshFrontalize(Stage[MeshOptions]):
    """Synthesize a frontal, evenly lit face by 3D unwarp, fused over the track."""

    needs = frozenset({"landmarks", "head"})
    provides = frozenset({"quality", "shot"})

    def start(self) -> None:
        self._model = load_head(self.options.head_model)
        self._sittings: dict[int, _Sitting] = {}

    def process(self, frame: Frame) -> Iterator[Frame]:
        for face in frame.faces:
            self._observe(face, frame)
        for ended in frame.tracks_ended:
            if sitting := self._sittings.pop(ended.track, None):
                ended.shot = sitting.shot or sitting.portrait.shot(sitting.portrait.best)
        yield frame

    def _observe(self, face: Face, frame: Frame) -> None:
        if face.head is None or face.landmarks is None or frame.corrupt:
            return
        if face.track not in self._sittings:
            template = TEMPLATES[self.options.template]
            self._sittings[face.track] = _Sitting(Portrait(self._model, template))
        sitting = self._sittings[face.track]
        portrait = sitting.portrait
        quality = assess(face, face.landmarks, face.head, frame.picture)
        face.quality, face.reasons = quality.score, quality.reasons

        # Carried points would misplace the lips, and fresh ones are never more than a moment away.
        fresh = not face.landmarks.carried or sitting.shot_s == -math.inf
        wanted = fresh and portrait.wants(face.head, quality)
        due = self.options.shots == "every_frame" or (
            fresh
            and quality.score >= sitting.shot_quality + _CLEAR_GAIN
            and frame.time_s >= sitting.shot_s + _LEAST_INTERVAL_S
        )
        if not (wanted or due):
            return
        view = portrait.view_of(frame.picture, face.landmarks, face.head, face.light, quality)
        if wanted:
            portrait.keep(view)
            sitting.shot = None
        if due:
            face.shot = portrait.shot(view)
            sitting.shot_quality, sitting.shot_s = quality.score, frame.time_s
            if view is portrait.best:
                sitting.shot = face.shot
