"""The `estimate` stage by `saltire`: pose from the fit, and light by Zhang et al.'s classifier."""

from streamrect.face.landmarks import SCHEME
from streamrect.face.saltire.model import estimate_light, load_saltire
from streamrect.face.saltire.region import face_points
from streamrect.frame import Light, Pose
from streamrect.stages.estimate import EstimateOptions, EstimateStage, Observation


class SaltireOptions(EstimateOptions, frozen=True, kw_only=True):
    model: str | None = None
    """A file from `streamrect train saltire`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is not None:
            load_saltire(self.model)


class SaltireEstimate(EstimateStage[SaltireOptions]):
    """Classify the lamp by SVMs on 22 lines across the face (Zhang et al.). Pose is the fit's."""

    def start(self) -> None:
        super().start()
        self._model = load_saltire(self.options.model)

    def estimate(self, seen: Observation) -> tuple[Pose | None, Light | None]:
        if seen.fitted_pose is None:
            return None, None
        # The region is drawn from one scheme's points, whichever scheme the head was fitted to.
        points_px = face_points(self.head_model.scheme(SCHEME), seen.head)
        light = estimate_light(self._model, seen.picture, points_px, seen.head.rotation)
        return seen.fitted_pose, light
