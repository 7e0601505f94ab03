"""Resamples any scan to 8,100 vertices that correspond from head to head (section 2.2).

The head is unrolled about its upright axis. A grid is laid over it, stretched piece by piece so
that the fiducial points and the chin always fall on the same rows and columns.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial import Delaunay

from streamrect.arrays import Floats, Indices
from streamrect.training.raster import rasterize
from streamrect.training.saltire.fiducials import LEFT_EYE, LIP, NOSE, RIGHT_EYE, find_fiducials
from streamrect.training.scans import Scan

GRID = 90
_AXIS_Z_CM = 2.0
_REACH_DEG = 110.0
_CHIN = 152
# The grid lines that pass through the edges and the landmarks, in the order of `resample`.
_COLUMNS = (0, 12, 30, 44.5, 59, 77, 89)
_ROWS = (0, 27, 45, 61, 79, 89)
_FINE = 2
"""Samples for each vertex, along each axis."""


@dataclass(frozen=True, eq=False)
class FaceModel:
    """The paper's shape and texture vectors, with the fiducial points."""

    scan: Scan
    fiducials_cm: Floats


def resample(scan: Scan) -> FaceModel:
    fiducials = find_fiducials(scan)
    left, nose, right = _around_deg(fiducials[[LEFT_EYE, NOSE, RIGHT_EYE]])
    eyes, chin = fiducials[[LEFT_EYE, RIGHT_EYE], 1].mean(), scan.points_cm[_CHIN, 1]
    around_deg = (-_REACH_DEG, left - 35, left, nose, right, right + 35, _REACH_DEG)
    heights_cm = (eyes + 7.5, eyes, fiducials[NOSE, 1], fiducials[LIP, 1], chin, chin - 3.5)

    x, y, z = scan.vertices_cm.T
    around = _around_deg(scan.vertices_cm)
    columns, rows = (
        _stretched(around, around_deg, _COLUMNS),
        _stretched(-y, -np.array(heights_cm), _ROWS),
    )
    unrolled = np.column_stack([columns + 0.5, rows + 0.5, np.hypot(x, z - _AXIS_Z_CM)])
    # A triangle that crosses the seam at the back of the head would cover the whole grid.
    tris = scan.tris[(np.abs(around) < _REACH_DEG + 25)[scan.tris].all(axis=1)]
    values = np.column_stack([scan.vertices_cm, scan.colours, scan.gloss])
    fine, radius = rasterize(unrolled * _FINE, tris, values, (GRID * _FINE, GRID * _FINE))
    if (holes := np.isinf(radius)).any():
        fine = fine[
            tuple(distance_transform_edt(holes, return_distances=False, return_indices=True))
        ]
    grid = cv2.resize(fine, (GRID, GRID), interpolation=cv2.INTER_AREA).reshape(GRID * GRID, -1)
    vertices, colours, gloss = grid[:, :3], grid[:, 3:6], grid[:, 6]
    return FaceModel(
        Scan(vertices, grid_triangles(GRID), colours, gloss, scan.points_cm), fiducials
    )


@cache
def grid_triangles(side: int) -> Indices:
    """Delaunay's, of the unrolled vertices, which are the same for every head."""
    rows, columns = np.divmod(np.arange(side * side), side)
    return Delaunay(np.column_stack([columns, -rows])).simplices.astype(np.int32)


def _around_deg(points_cm: Floats) -> Floats:
    around: Floats = np.degrees(np.arctan2(points_cm[:, 0], points_cm[:, 2] - _AXIS_Z_CM))
    return around


def _stretched(
    values: Floats, knots: Floats | tuple[float, ...], lines: tuple[float, ...]
) -> Floats:
    """Piecewise linear from knots to grid lines, and on past both ends."""
    span = knots[-1] - knots[0]
    further = (knots[0] - span, *knots, knots[-1] + span)
    return np.asarray(np.interp(values, further, (-GRID, *lines, 2 * GRID)))
