"""The `estimate` stage by `residual`: Huang et al.'s search of a gallery of faces."""

from typing import Annotated

from msgspec import Meta

from streamrect.face.residual.alignment import three_points
from streamrect.face.residual.estimator import Estimate, Search, estimate
from streamrect.face.residual.gallery import load_gallery
from streamrect.face.residual.search import KERNELS_DEG
from streamrect.frame import Light, Pose
from streamrect.stages.estimate import EstimateOptions, EstimateStage, Observation

_Width = Annotated[float, Meta(ge=1, le=90)]


class ResidualOptions(EstimateOptions, frozen=True, kw_only=True):
    model: str | None = None
    """A gallery from `streamrect train residual`."""
    search: Search = "regression"
    """`regression` is the paper's Algorithm 1. `brute_force` gives the gallery's nearest angles."""
    kernels_deg: tuple[_Width, _Width] = KERNELS_DEG
    """The widths of the regression's weights: for yaw, and for the other three angles.

    A narrower first one is better near the front, and worse near profile.
    """
    warm_start: bool = True
    """Start the regression from the track's last estimate."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is not None:
            load_gallery(self.model)


class ResidualEstimate(EstimateStage[ResidualOptions]):
    """Estimate pose and light by how well a gallery's faces rebuild this one (Huang et al.)."""

    def start(self) -> None:
        super().start()
        self._gallery = load_gallery(self.options.model)
        self._last: dict[int, Estimate] = {}

    def estimate(self, seen: Observation) -> tuple[Pose | None, Light | None]:
        last = self._last.pop(seen.track, None)
        if seen.fitted_pose is None:
            return None, None  # The points are not on a face, so there is nothing to align.
        three_px = three_points(seen.landmarks.scheme, seen.landmarks.points_px)
        search, kernels_deg = self.options.search, self.options.kernels_deg
        found = estimate(
            self._gallery, seen.picture, three_px, search=search, kernels_deg=kernels_deg, last=last
        )
        if found is None:
            return None, None
        if self.options.warm_start:
            self._last[seen.track] = found
        return found.pose, found.light

    def forget(self, track: int) -> None:
        self._last.pop(track, None)
