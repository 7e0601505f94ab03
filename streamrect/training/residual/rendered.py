"""Photographs scans on a grid of poses and lamps."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.face.landmarks import SCHEME
from streamrect.face.residual.alignment import SIZE, Template, three_points
from streamrect.face.residual.gallery import Gallery
from streamrect.face.rotation import direction
from streamrect.face.tone import LUMA, to_linear, to_pixels
from streamrect.frame import Pose
from streamrect.training.residual.album import STRAYS, UNFORESEEN, Album, compress, spoilt
from streamrect.training.scans import Scan
from streamrect.training.scene import cluttered_backdrop
from streamrect.training.studio import Sitting, seen_points

_SKIN = 0.2
"""Every head is exposed so that its skin has this linear level under a flat light."""


@dataclass(frozen=True)
class Setting:
    """The range of scenes that a gallery is for, and the template that suits them."""

    template: Template = field(default_factory=Template)
    strengths: tuple[float, float] = (0.35, 0.92)
    backdrops: tuple[float, float] = (0.015, 0.8)
    """Linear levels."""
    cluttered: float = 0.5
    """The share of backdrops."""
    unforeseen: float = UNFORESEEN

    def strength(self, share: float) -> float:
        return float(np.interp(share, (0, 1), self.strengths))

    def backdrop(self, share: float) -> float:
        return float(np.exp(np.interp(share, (0, 1), np.log(self.backdrops))))

    def any_backdrop(self, rng: np.random.Generator) -> Floats | float:
        level = self.backdrop(rng.random())
        if rng.random() >= self.cluttered:
            return level
        clutter = cv2.cvtColor(cluttered_backdrop(SIZE, rng), cv2.COLOR_RGB2GRAY)
        return 4 * level * to_linear(clutter)


@dataclass(frozen=True)
class Grid:
    """The degrees between values, which span ±90° for yaw, and ±45° for the rest.

    A step of None holds that variable at zero.
    """

    yaw_deg: float | None = 15
    pitch_deg: float | None = 22.5
    azimuth_deg: float | None = 22.5
    elevation_deg: float | None = 22.5

    @property
    def poses_deg(self) -> list[tuple[float, float]]:
        """Only those to the right: the gallery mirrors them."""
        yaws = [yaw for yaw in _values(90, self.yaw_deg) if yaw >= 0]
        return list(product(yaws, _values(45, self.pitch_deg)))

    @property
    def lamps_deg(self) -> list[tuple[float, float]]:
        return list(product(_values(45, self.azimuth_deg), _values(45, self.elevation_deg)))


def gallery_of(
    scans: Iterable[Scan], people: int, grid: Grid, setting: Setting, seed: int = 0
) -> Gallery:
    """The right half of the poses, which is what a file holds. See `Gallery.with_mirrors`."""
    rng = np.random.default_rng(seed)
    return compress(photograph(scans, people, grid, setting, rng), rng, setting.unforeseen)


def photograph(
    scans: Iterable[Scan],
    people: int,
    grid: Grid,
    setting: Setting,
    rng: np.random.Generator,
) -> Album:
    """Each head keeps one strength of lamp and one plain backdrop throughout.

    Weights that sum to one can then mix any strength and any backdrop in between.
    """
    poses, lamps, template = grid.poses_deg, grid.lamps_deg, setting.template
    conditions_deg = np.array([(*pose, *lamp) for pose in poses for lamp in lamps])
    middles = (np.arange(people) + 0.5) / people
    strengths = [setting.strength(share) for share in rng.permutation(middles)]
    backdrops = [setting.backdrop(share) for share in rng.permutation(middles)]
    pictures = np.empty((len(conditions_deg), people, *SIZE), np.uint8)
    stray_conditions = rng.integers(len(conditions_deg), size=STRAYS)
    stray_people = rng.integers(people, size=STRAYS)
    strays = np.empty((STRAYS, *SIZE), np.uint8)

    for person, scan in enumerate(scans):
        cheeks = _sit(scan, (0, 0), template).albedo[26:42, 22:42] @ LUMA
        exposure = _SKIN / max(float(np.median(cheeks)), 1e-3)
        for number, pose in enumerate(poses):
            sitting = _sit(scan, pose, template)
            flat, around = exposure * sitting.albedo @ LUMA, 1 - sitting.opacity
            for condition, lamp in enumerate(lamps, number * len(lamps)):
                diffuse, highlight = sitting.lit(direction(*lamp))
                layers = flat, exposure * (diffuse @ LUMA + highlight), around
                pictures[condition, person] = _mix(layers, strengths[person], backdrops[person])
                mine = (stray_conditions == condition) & (stray_people == person)
                for stray in np.flatnonzero(mine):
                    scene = setting.strength(rng.random()), setting.any_backdrop(rng)
                    strays[stray] = spoilt(_mix(layers, *scene), template, rng)
    each = np.tile(strengths, (len(conditions_deg), 1))
    return Album(template, conditions_deg, pictures, each, strays, stray_conditions)


def _values(limit_deg: float, step_deg: float | None) -> list[float]:
    if step_deg is None:
        return [0.0]
    steps = int(2 * limit_deg / step_deg + 1e-6)
    return [(index - steps / 2) * step_deg for index in range(steps + 1)]


def _sit(scan: Scan, pose_deg: tuple[float, float], template: Template) -> Sitting:
    pose = Pose(*pose_deg, 0)
    three_cm = three_points(SCHEME, seen_points(scan, pose))
    return Sitting(scan, pose, template.to_output(three_cm), SIZE)


def _mix(layers: tuple[Floats, ...], strength: float, backdrop: Floats | float) -> Pixels:
    flat, direct, around = layers
    return to_pixels(np.asarray(flat + strength * (direct - flat) + backdrop * around, np.float32))
