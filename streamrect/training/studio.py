"""Photographs one scan at one pose under many lamps, straight into a small picture.

    to_output = to_region(seen_points(scan, pose))  # or any other 2×3 map
    sitting = Sitting(scan, pose, to_output, size)
    pictures = [sitting.photograph(lamp, backdrop) for lamp in lamps]

The light and the camera are those of `scene`, but the mesh is rasterized only once.
"""

import cv2
import numpy as np
from numba import njit

from streamrect.arrays import Floats, Pixels, Size
from streamrect.boxes import transform
from streamrect.face import rotation
from streamrect.face.tone import to_linear, to_pixels
from streamrect.frame import Light, Pose
from streamrect.training.raster import rasterize, vertex_normals
from streamrect.training.scans import Scan

_DISTANCE_CM = 150.0
_SAMPLES = 2
"""Per pixel, along each axis."""
_SHADOW_PX, _SHADOW_PX_PER_CM = 176, 5
_LIFT_CM = 0.3
"""A point is lifted this far off its own surface, so that it does not shadow itself."""


def seen_points(scan: Scan, pose: Pose) -> Floats:
    """The "mesh468" landmarks as the camera sees them: centimetres, with y down, and depth."""
    return _project(scan.points_cm @ _turn(pose).T)


class Sitting:
    """A scan held still before the camera."""

    def __init__(self, scan: Scan, pose: Pose, to_output: Floats, size: Size) -> None:
        """`to_output` is the 2×3 map from the x and y of `seen_points` to pixels."""
        turn = _turn(pose)
        vertices = scan.vertices_cm @ turn.T
        seen = _project(vertices)
        seen[:, :2] = _SAMPLES * transform(to_output, seen[:, :2])
        normals = vertex_normals(vertices, scan.tris)
        values = np.column_stack([vertices, normals, scan.colours, scan.gloss])
        fine = size[0] * _SAMPLES, size[1] * _SAMPLES
        self._surface, depth = rasterize(seen, scan.tris, values, fine)
        self._occluder_cm, self._occluder_tris = scan.occluder[0] @ turn.T, scan.occluder[1]

        self.points_px = transform(to_output, seen_points(scan, pose)[:, :2])
        """(468, 2): the true places of the landmarks, hidden or not. See `templates.marks_of`."""
        self.albedo: Floats = _shrunk(self._surface[..., 6:9], size)
        """(height, width, 3): the head under a flat light of 1, in linear RGB, over black."""
        self.opacity: Floats = _shrunk(np.isfinite(depth).astype(np.float32), size)

    def lit(self, toward: Floats) -> tuple[Floats, Floats]:
        """What one lamp of 1 adds, with its cast shadows: diffuse RGB, and a grey highlight."""
        right = np.cross((0.01, 1, 0.02), toward)
        right /= np.linalg.norm(right)
        to_map = np.array([right, np.cross(toward, right), toward], np.float32) * _SHADOW_PX_PER_CM
        in_map = self._occluder_cm @ to_map.T + np.float32(_SHADOW_PX / 2)
        _, nearest = rasterize(in_map, self._occluder_tris, in_map[:, :0], (_SHADOW_PX, _SHADOW_PX))
        halfway = toward + np.array([0, 0, 1.001])
        directions = np.array([toward, halfway / np.linalg.norm(halfway)], np.float32)
        light = np.zeros((*self.opacity.shape, 4), np.float32)
        _shade(self._surface, directions, to_map, nearest, light)
        return light[..., :3], light[..., 3]

    def photograph(
        self, lamp: Light, backdrop: Pixels | None = None, exposure: float = 1.0
    ) -> Pixels:
        """An RGB picture, over a backdrop of the same size or over black."""
        diffuse, highlight = self.lit(rotation.direction(lamp.azimuth_deg, lamp.elevation_deg))
        direct = diffuse + highlight[..., None]
        linear = exposure * ((1 - lamp.strength) * self.albedo + lamp.strength * direct)
        if backdrop is not None:
            linear += to_linear(backdrop) * (1 - self.opacity[..., None])
        return to_pixels(linear)


def _turn(pose: Pose) -> Floats:
    return rotation.from_angles(pose.yaw_deg, pose.pitch_deg, pose.roll_deg).astype(np.float32)


def _project(vertices_cm: Floats) -> Floats:
    nearness = (_DISTANCE_CM - 6) / (_DISTANCE_CM - vertices_cm[:, 2])
    x, y, z = vertices_cm.T
    return np.column_stack([x * nearness, -y * nearness, z])


def _shrunk(image: Floats, size: Size) -> Floats:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


@njit(cache=True, fastmath={"contract", "reassoc", "arcp"})
def _shade(
    surface: Floats, directions: Floats, to_map: Floats, nearest: Floats, light: Floats
) -> None:
    """A sample of `surface` is a position, a normal, a colour and a gloss."""
    lifted = np.empty(3)
    for y in range(surface.shape[0]):
        for x in range(surface.shape[1]):
            facing = highlight = length = 0.0
            for axis in range(3):
                normal = surface[y, x, 3 + axis]
                facing += normal * directions[0, axis]
                highlight += normal * directions[1, axis]
                length += normal * normal
                lifted[axis] = surface[y, x, axis] + _LIFT_CM * normal
            if facing <= 0:
                continue
            across = down = depth = _SHADOW_PX / 2
            for axis in range(3):
                across += lifted[axis] * to_map[0, axis]
                down += lifted[axis] * to_map[1, axis]
                depth += lifted[axis] * to_map[2, axis]
            across = min(max(across - 0.5, 0), _SHADOW_PX - 1.001)
            down = min(max(down - 0.5, 0), _SHADOW_PX - 1.001)
            i, j = int(down), int(across)
            u, v = down - i, across - j
            upper = (1 - v) * (depth >= nearest[i, j]) + v * (depth >= nearest[i, j + 1])
            lower = (1 - v) * (depth >= nearest[i + 1, j]) + v * (depth >= nearest[i + 1, j + 1])
            share = ((1 - u) * upper + u * lower) / _SAMPLES**2
            facing, highlight = facing / length**0.5, max(highlight, 0) / length**0.5
            row, column = y // _SAMPLES, x // _SAMPLES
            for channel in range(3):
                light[row, column, channel] += share * facing * surface[y, x, 6 + channel]
            light[row, column, 3] += share * min(4 * facing, 1) * highlight**24 * surface[y, x, 9]
