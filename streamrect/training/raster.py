"""Triangle meshes to pixels, compiled with Numba."""

import math

import numpy as np
from numba import njit

from streamrect.arrays import Floats, Indices, Size


def rasterize(points: Floats, tris: Indices, values: Floats, size: Size) -> tuple[Floats, Floats]:
    """Spread per-vertex values over the pixels, with the nearest surface in front.

    Points are x and y in pixels and depth toward the viewer. Gives the values, and the depth,
    which is minus infinity where there is no surface.
    """
    width, height = size
    depth = np.full((height, width), -np.inf, np.float32)
    image = np.zeros((height, width, values.shape[1]), np.float32)
    _fill(_plain(points), tris, _plain(values), image, depth)
    return image, depth


def grid_tris(rows: int, columns: int) -> Indices:
    """Two triangles for each cell of a grid whose vertices are listed row by row."""
    corners = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    halves = np.array([(0, 1, columns), (1, columns + 1, columns)])
    return np.concatenate([corners + half for half in halves]).astype(np.int32)


def vertex_normals(vertices: Floats, tris: Indices) -> Floats:
    sums = np.zeros(vertices.shape, np.float32)
    _add_face_normals(_plain(vertices), tris, sums)
    unit: Floats = sums / np.sqrt(np.einsum("ij,ij->i", sums, sums) + 1e-20)[:, None]
    return unit


def exposed(vertices: Floats, normals: Floats, tris: Indices, toward: Floats) -> Floats:
    """How freely each vertex sees a distant lamp or camera, from 0 in a cast shadow to 1."""
    side_px, px_per_cm = 320, 8
    right = np.cross((0.01, 1, 0.02), toward)
    right /= np.linalg.norm(right)
    to_map = (np.array([right, np.cross(toward, right), toward]).T * px_per_cm).astype(np.float32)
    middle = np.array([side_px / 2, side_px / 2, 0], np.float32)
    _, depth = rasterize(vertices @ to_map + middle, tris, vertices[:, :0], (side_px, side_px))
    # Lifted off its own surface, so that a vertex does not shadow itself.
    x, y, z = ((vertices + 0.2 * normals) @ to_map + middle).T
    columns, rows = (np.clip(p - 0.5, 0, side_px - 2).astype(np.intp) for p in (x, y))
    free = [z >= depth[rows + down, columns + across] for down in (0, 1) for across in (0, 1)]
    return np.asarray(np.mean(free, axis=0), np.float32)


def _plain(array: Floats) -> Floats:
    """One layout and type, so that Numba compiles once."""
    return np.ascontiguousarray(array, np.float32)


@njit(cache=True)
def _fill(points: Floats, tris: Indices, values: Floats, image: Floats, depth: Floats) -> None:
    height, width = depth.shape
    for tri in range(len(tris)):
        a, b, c = tris[tri, 0], tris[tri, 1], tris[tri, 2]
        ax, bx, cx = points[a, 0] - 0.5, points[b, 0] - 0.5, points[c, 0] - 0.5
        ay, by, cy = points[a, 1] - 0.5, points[b, 1] - 0.5, points[c, 1] - 0.5
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if area == 0:
            continue
        top, bottom = math.ceil(min(ay, by, cy)), math.floor(max(ay, by, cy))
        left, right = math.ceil(min(ax, bx, cx)), math.floor(max(ax, bx, cx))
        for y in range(max(top, 0), min(bottom + 1, height)):
            for x in range(max(left, 0), min(right + 1, width)):
                wb = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) / area
                wc = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) / area
                wa = 1 - wb - wc
                z = wa * points[a, 2] + wb * points[b, 2] + wc * points[c, 2]
                if min(wa, wb, wc) >= -1e-6 and z > depth[y, x]:
                    depth[y, x] = z
                    for k in range(values.shape[1]):
                        image[y, x, k] = wa * values[a, k] + wb * values[b, k] + wc * values[c, k]


@njit(cache=True)
def _add_face_normals(vertices: Floats, tris: Indices, sums: Floats) -> None:
    for tri in range(len(tris)):
        a, b, c = tris[tri, 0], tris[tri, 1], tris[tri, 2]
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            part = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
            part -= (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            for corner in (a, b, c):
                sums[corner, axis] += part
