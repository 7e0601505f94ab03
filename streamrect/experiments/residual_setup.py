"""What the rendered experiments on Huang et al.'s estimator share: galleries and test pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from streamrect.arrays import Floats
from streamrect.experiments.results import Setup
from streamrect.face.landmarks import SCHEME
from streamrect.face.residual.alignment import WIDE, three_points
from streamrect.face.residual.gallery import Gallery
from streamrect.frame import Light, Pose
from streamrect.picture import Picture
from streamrect.training.ict import load_ict
from streamrect.training.residual.rendered import Grid, Setting, gallery_of
from streamrect.training.scans import Scan, invent_scans
from streamrect.training.scene import FACE_WIDTH_CM, with_noise
from streamrect.training.studio import Sitting, seen_points

KERNEL_DEG = 15.0
"""Narrower than the stage's, since these residuals are less noisy than a real picture's."""
_STRENGTH = 0.7
_STUDIO = Setting(
    WIDE, (_STRENGTH, _STRENGTH), backdrops=(1e-6, 1e-6), cluttered=0, unforeseen=0.003
)
"""Gallery and test pictures come from one studio, as in the paper."""
_GALLERY_HEADS, _TEST_HEADS = 5, 40
_SIDE_PX, _FACE_PX = 176, 100


@dataclass(frozen=True, eq=False)
class Probe:
    angles_deg: Floats
    picture: Picture
    three_px: Floats
    """The true places."""


@cache
def heads(setup: Setup) -> tuple[list[Scan], list[Scan]]:
    """Those of the galleries, and others for testing."""
    ict = load_ict(setup.dataset("heads/ict"))
    testing = invent_scans(ict, 2 if setup.quick else _TEST_HEADS, setup.seed + 1000)
    return list(invent_scans(ict, 2 if setup.quick else _GALLERY_HEADS, setup.seed)), list(testing)


@cache
def gallery(setup: Setup, grid: Grid) -> Gallery:
    scans = heads(setup)[0]
    grid = _coarse(grid) if setup.quick else grid
    return gallery_of(scans, len(scans), grid, _STUDIO, setup.seed).with_mirrors()


@cache
def probes(setup: Setup, limits_deg: tuple[float, float, float, float]) -> list[Probe]:
    """Each test head in four poses, under three lamps each if they vary. Angles are uniform."""
    rng = np.random.default_rng(setup.seed)
    found: list[Probe] = []
    for scan in heads(setup)[1] * 4:
        pose = Pose(*rng.uniform(-1, 1, 2) * limits_deg[:2], roll_deg=0)
        lamps_deg = rng.uniform(-1, 1, (3 if any(limits_deg[2:]) else 1, 2)) * limits_deg[2:]
        found += photograph(scan, pose, lamps_deg.tolist(), rng)
    return found


def photograph(
    scan: Scan, pose: Pose, lamps_deg: Sequence[Sequence[float]], rng: np.random.Generator
) -> Iterator[Probe]:
    zoom = _FACE_PX / FACE_WIDTH_CM
    middle = three_points(SCHEME, seen_points(scan, pose)).mean(axis=0)
    to_output = np.column_stack([zoom * np.eye(2), _SIDE_PX / 2 - zoom * middle])
    sitting = Sitting(scan, pose, to_output, (_SIDE_PX, _SIDE_PX))
    for azimuth_deg, elevation_deg in lamps_deg:
        rgb = with_noise(sitting.photograph(Light(azimuth_deg, elevation_deg, _STRENGTH)), rng)
        angles_deg = np.array([pose.yaw_deg, pose.pitch_deg, azimuth_deg, elevation_deg])
        yield Probe(angles_deg, Picture.from_rgb(rgb), three_points(SCHEME, sitting.points_px))


def _coarse(grid: Grid) -> Grid:
    return Grid(*(step and 30 for step in vars(grid).values()))
