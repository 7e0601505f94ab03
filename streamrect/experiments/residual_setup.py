"""What the rendered experiments on Huang et al.'s estimator share: galleries and test pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cache

import numpy as np

from streamrect.arrays import Floats
from streamrect.experiments.results import Setup
from streamrect.face.landmarks import SCHEME
from streamrect.face.residual.alignment import WIDE, three_points
from streamrect.face.residual.gallery import Gallery
from streamrect.face.residual.search import reconstruct
from streamrect.frame import Light, Pose
from streamrect.picture import Picture
from streamrect.training.ict import load_ict
from streamrect.training.residual.rendered import Grid, Setting, gallery_of, photograph
from streamrect.training.scans import Scan, invent_scans
from streamrect.training.scene import FACE_WIDTH_CM, with_noise
from streamrect.training.studio import Sitting, seen_points

KERNELS_DEG = 12.0, 12.0
"""Narrower than the stage's, since these residuals are less noisy than a real picture's."""
ONE_LAMP, LIT_ROOM = 0.95, 0.7
"""Strengths. The paper has one main lamp, and does not say how much other light."""
_CANDIDATES, _GALLERY_HEADS, _TEST_HEADS = 30, 5, 40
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
    candidates = list(invent_scans(ict, 3 if setup.quick else _CANDIDATES, setup.seed))
    return _spanning(candidates, 2 if setup.quick else _GALLERY_HEADS), list(testing)


def sized(setup: Setup, grid: Grid) -> Grid:
    """The paper's grid, or a coarse one for a small sample."""
    return Grid(*(step and 30 for step in astuple(grid))) if setup.quick else grid


@cache
def gallery(setup: Setup, grid: Grid, strength: float) -> Gallery:
    scans = heads(setup)[0]
    return gallery_of(scans, len(scans), grid, _studio(strength), setup.seed).with_mirrors()


@cache
def probes(setup: Setup, limits_deg: tuple[float, ...], strength: float) -> list[Probe]:
    """Each test head in four poses, under three lamps each if they vary. Angles are uniform."""
    rng = np.random.default_rng(setup.seed)
    found: list[Probe] = []
    for scan in heads(setup)[1] * 4:
        yaw_deg, pitch_deg = rng.uniform(-1, 1, 2) * limits_deg[:2]
        pose = Pose(yaw_deg, pitch_deg, 0)
        lamps_deg = rng.uniform(-1, 1, (3 if any(limits_deg[2:]) else 1, 2)) * limits_deg[2:]
        found += take(scan, pose, [Light(a, e, strength) for a, e in lamps_deg], rng)
    return found


def take(
    scan: Scan, pose: Pose, lamps: Sequence[Light], rng: np.random.Generator
) -> Iterator[Probe]:
    zoom = _FACE_PX / FACE_WIDTH_CM
    middle = three_points(SCHEME, seen_points(scan, pose)).mean(axis=0)
    to_output = np.column_stack([zoom * np.eye(2), _SIDE_PX / 2 - zoom * middle])
    sitting = Sitting(scan, pose, to_output, (_SIDE_PX, _SIDE_PX))
    for lamp in lamps:
        rgb = with_noise(sitting.photograph(lamp), rng)
        angles_deg = np.array([pose.yaw_deg, pose.pitch_deg, lamp.azimuth_deg, lamp.elevation_deg])
        yield Probe(angles_deg, Picture.from_rgb(rgb), three_points(SCHEME, sitting.points_px))


def _studio(strength: float) -> Setting:
    """Gallery and test pictures share a lamp and a black backdrop."""
    return Setting(WIDE, (strength, strength), (1e-6, 1e-6), cluttered=0, unforeseen=0.005)


def _spanning(scans: Sequence[Scan], count: int) -> list[Scan]:
    """So few heads had better be typical: each in turn is the one that best rebuilds the rest."""
    rng = np.random.default_rng(0)
    album = photograph(scans, len(scans), Grid(20, None, 45, 45), _studio(ONE_LAMP), rng)
    whole = np.array([album.vectors(each).ravel() for each in album.pictures.swapaxes(0, 1)])
    people = np.linalg.cholesky((whole @ whole.T).astype(float))  # as far apart, but short
    chosen: list[int] = []
    for _ in range(count):
        groups = [[*chosen, other] for other in range(len(scans)) if other not in chosen]
        residuals = np.sum([reconstruct(z, people[groups])[0] for z in people], axis=0)
        chosen = groups[residuals.argmin()]
    return [scans[index] for index in chosen]
