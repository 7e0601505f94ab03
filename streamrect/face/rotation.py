"""The angle convention, in one place.

A pose is SciPy's `Rotation.from_euler("YXZ", [yaw, -pitch, -roll], degrees=True)`. It is spelt
out here because SciPy takes longer to import than a run takes to start.
"""

import math

import cv2
import numpy as np

from streamrect.arrays import Floats


def from_angles(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Floats:
    """The 3×3 rotation from the head's axes to the camera's."""
    y, x, z = map(math.radians, (yaw_deg, -pitch_deg, -roll_deg))
    sy, cy, sx, cx, sz, cz = (f(angle) for angle in (y, x, z) for f in (math.sin, math.cos))
    return np.array(
        [
            [cy * cz + sy * sx * sz, sy * sx * cz - cy * sz, sy * cx],
            [cx * sz, cx * cz, -sx],
            [cy * sx * sz - sy * cz, sy * sz + cy * sx * cz, cy * cx],
        ]
    )


def to_angles(rotation: Floats) -> tuple[float, float, float]:
    """Yaw, pitch and roll in degrees."""
    yaw_deg, pitch_deg = direction_angles(rotation[:, 2])
    return yaw_deg, pitch_deg, -math.degrees(math.atan2(rotation[1, 0], rotation[1, 1]))


def from_vector(vector_rad: Floats) -> Floats:
    """The rotation about a vector, by its length."""
    return cv2.Rodrigues(np.asarray(vector_rad, np.float64))[0]


def to_vector(rotation: Floats) -> Floats:
    return cv2.Rodrigues(rotation)[0].ravel()


def direction(azimuth_deg: float, elevation_deg: float) -> Floats:
    """The unit vector toward a lamp, or along a nose with that yaw and pitch."""
    a, e = math.radians(azimuth_deg), math.radians(elevation_deg)
    return np.array([math.cos(e) * math.sin(a), math.sin(e), math.cos(e) * math.cos(a)])


def direction_angles(vector: Floats) -> tuple[float, float]:
    """Azimuth and elevation in degrees. The vector may have any length."""
    x, y, z = vector.tolist()
    return math.degrees(math.atan2(x, z)), math.degrees(math.atan2(y, math.hypot(x, z)))
