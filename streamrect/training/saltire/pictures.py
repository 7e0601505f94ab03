"""The training set of one pose (section 5.1): each representative face under each lamp."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from streamrect.arrays import Floats, Indices, Pixels
from streamrect.face import rotation
from streamrect.face.saltire.region import REGION_PX, REGION_SIZE, match_pose, to_region
from streamrect.face.tone import LUMA
from streamrect.frame import Pose
from streamrect.training.saltire.clustering import Cluster
from streamrect.training.scans import Scan
from streamrect.training.studio import Sitting, seen_points

Range = tuple[float, float]


@dataclass(frozen=True)
class Conditions:
    """What varies from one picture to the next."""

    gamma: Range = (1.0, 2.4)
    ambient: Range = (0.0, 0.7)
    """Its share of the light. Low shares are drawn more often, since they look the most unlike."""
    gloss: Range = (0.0, 2.5)
    """Times the face's own."""
    exposure: Range = (0.5, 1.5)
    noise_levels: float = 2.0
    turn_deg: float = 10.0
    """The most that a head's yaw and pitch differ from the pose that it stands for."""
    slip: float = 0.03
    """The deviation of the region's place and size, as a share of its side."""
    own_shape: Range | None = None
    """How far a representative face moves toward the shape of the member whose texture it has."""


STUDIO = Conditions(
    gamma=(2.2, 2.2),
    ambient=(0.2, 0.2),
    gloss=(1, 1),
    exposure=(1, 1),
    noise_levels=3,
    turn_deg=0,
    slip=0,
)
"""One camera and one lamp, with the pose and the face region given, as in the paper's tests."""
STEADY_STUDIO = replace(STUDIO, turn_deg=3, slip=0.02)
"""With the errors of a fit to a head that keeps its pose."""
FINE_STUDIO = replace(STEADY_STUDIO, own_shape=(0.5, 1))
"""For lamps so close together that the shape of a face counts."""


@dataclass(frozen=True, eq=False)
class Examples:
    regions: Pixels
    lamps: Indices
    faces: Indices
    """Cross-validation keeps the pictures of one face together."""


def training_set(
    clusters: Sequence[Cluster],
    pose: Pose,
    lamps: Floats,
    takes: int,
    conditions: Conditions,
    rng: np.random.Generator,
    expressions: Sequence[Floats] = (),
) -> Examples:
    """A take is one sitting under every lamp.

    Each representative face sits first as it is, and then in its members' textures: a mean has
    no beard or fringe, and those are what pass for light from above or below. Given
    expressions, as offsets of the vertices, every other take has one.
    """
    plain = [(face, cluster.representative) for face, cluster in enumerate(clusters)]
    members = [(face, one) for face, cluster in enumerate(clusters) for one in cluster.members]
    order = np.resize(rng.permutation(len(members)), max(takes - len(plain), 0))
    faces, regions = [], []
    for take, (face, textured) in enumerate([*plain, *(members[index] for index in order)]):
        scan = replace(clusters[face].representative, colours=textured.colours)
        if conditions.own_shape:
            share = np.float32(rng.uniform(*conditions.own_shape))
            vertices = scan.vertices_cm + share * (textured.vertices_cm - scan.vertices_cm)
            points = scan.points_cm + share * (textured.points_cm - scan.points_cm)
            scan = replace(scan, vertices_cm=vertices, points_cm=points)
        if expressions and take % 2:
            offsets = expressions[int(rng.integers(len(expressions)))] * rng.uniform(0.5, 1)
            scan = replace(scan, vertices_cm=scan.vertices_cm + offsets)
        faces.append(face)
        regions += photograph(scan, pose, lamps, conditions, rng)
    classes = np.tile(np.arange(len(lamps)), len(faces))
    return Examples(np.array(regions), classes, np.repeat(faces, len(lamps)))


def photograph(
    scan: Scan, pose: Pose, lamps: Floats, conditions: Conditions, rng: np.random.Generator
) -> list[Pixels]:
    """The face region under each lamp."""
    yaw_deg, pitch_deg = rng.uniform(-1, 1, 2) * conditions.turn_deg
    held = Pose(pose.yaw_deg + yaw_deg, pose.pitch_deg + pitch_deg, 0)
    # The lamps turn with the head, and at run time the estimate is turned back.
    between = turn_of(held) @ turn_of(pose).T
    tilt_deg = match_pose(turn_of(pose)[None], turn_of(held)).tilt_deg
    slip = np.eye(3)
    slip[:2] += rng.normal(0, conditions.slip, (2, 3)) * (1, 1, REGION_PX)
    slip[:2, 2] += (np.eye(2) - slip[:2, :2]).sum(axis=1) * REGION_PX / 2
    to_output = slip[:2] @ np.vstack([to_region(seen_points(scan, held), tilt_deg), (0, 0, 1)])
    sitting = Sitting(scan, held, to_output, REGION_SIZE)
    return [_exposed(sitting, between @ toward, conditions, rng) for toward in lamps]


def turn_of(pose: Pose) -> Floats:
    return rotation.from_angles(pose.yaw_deg, pose.pitch_deg, pose.roll_deg)


def _exposed(
    sitting: Sitting, toward: Floats, conditions: Conditions, rng: np.random.Generator
) -> Pixels:
    ranges = conditions.gamma, conditions.gloss, conditions.exposure
    gamma, gloss, exposure = (rng.uniform(*limits) for limits in ranges)
    strength = 1 - np.interp(rng.random() ** 2, (0, 1), conditions.ambient)
    diffuse, highlight = sitting.lit(toward)
    linear = ((1 - strength) * sitting.albedo + strength * diffuse) @ LUMA
    levels = 255 * (exposure * (linear + strength * gloss * highlight)) ** (1 / gamma)
    backdrop = cv2.resize(rng.uniform(0, 1, (3, 3)) * rng.uniform(0, 255), REGION_SIZE)
    levels += (1 - sitting.opacity) * backdrop
    levels += rng.normal(0, rng.uniform(0, conditions.noise_levels), REGION_SIZE)
    pixels: Pixels = np.clip(levels + 0.5, 0, 255).astype(np.uint8)
    return pixels
