"""Finds four points on a scan (section 3.1): two eyes, the nose tip and the upper lip's tip."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, grey_closing

from streamrect.arrays import Floats
from streamrect.face.tone import LUMA
from streamrect.training.raster import rasterize
from streamrect.training.scans import Scan

LEFT_EYE, RIGHT_EYE, NOSE, LIP = range(4)

_PX_PER_CM = 10
_X_CM = (np.arange(130) + 0.5) / _PX_PER_CM - 6.5
_Y_CM = 8 - (np.arange(140) + 0.5) / _PX_PER_CM
_ON_NOSE = 4
_EYE_ASIDE_CM, _EYE_ABOVE_CM, _EYE_SPREAD_CM = 3.2, 3.1, 0.75
"""From the nose tip. A brow is as dark as an eye, so the usual place settles which is which."""


def find_fiducials(scan: Scan) -> Floats:
    """(4, 3), from the scan's grey levels and depths as seen from the front."""
    x, y, z = scan.vertices_cm.T
    points = np.column_stack([(x + 6.5) * _PX_PER_CM, (8 - y) * _PX_PER_CM, z])
    grey, depth = rasterize(points, scan.tris, (scan.colours @ LUMA)[:, None], (130, 140))
    depth = np.where(np.isfinite(depth), depth, np.median(z[z > 5]))
    depth = cv2.GaussianBlur(depth, (0, 0), 1)

    # The nose tip has the greatest z, leaving aside a fringe and full lips.
    off_cm = np.abs(_Y_CM[:, None] - scan.points_cm[_ON_NOSE, 1])
    central = np.where((off_cm < 1.5) & (np.abs(_X_CM) < 2), depth, -np.inf)
    row, column = divmod(int(central.argmax()), len(_X_CM))
    eyes = _eyes(grey[..., 0], _X_CM[column], _Y_CM[row])
    found = [*eyes, (row, column), (_first_peak(depth[:, column], row), column)]
    return np.array([(_X_CM[j], _Y_CM[i], depth[i, j]) for i, j in found])


def _first_peak(profile: Floats, nose_row: int) -> int:
    """Going down from the nose tip. A lip that never rises again peaks where it falls least."""
    start = nose_row + round(1.5 * _PX_PER_CM)
    slope = np.gradient(profile)[start : nose_row + round(4.2 * _PX_PER_CM)]
    peaks = np.flatnonzero((slope[:-1] > 0) & (slope[1:] <= 0))
    return start + int(peaks[0] if len(peaks) else slope.argmax())


def _eyes(grey: Floats, nose_x_cm: float, nose_y_cm: float) -> list[tuple[int, int]]:
    """By grey-level projection: the darkest row, and then the middle of the dark on each side."""
    levels = np.log(grey + 0.01)
    # Only narrow marks count, not the broad dark of hair or of a socket.
    darkness = grey_closing(levels, size=(15, 9)) - levels + 1e-6
    sides = [darkness * _near(_X_CM, nose_x_cm + side * _EYE_ASIDE_CM) for side in (-1, 1)]
    rows = gaussian_filter1d(np.sum(sides, axis=(0, 2)), 2)
    row = int((rows * _near(_Y_CM, nose_y_cm + _EYE_ABOVE_CM)).argmax())
    columns = (side[max(row - 4, 0) : row + 5].sum(axis=0) for side in sides)
    return [(row, round(np.average(np.arange(len(_X_CM)), weights=dark))) for dark in columns]


def _near(places_cm: Floats, usual_cm: float) -> Floats:
    weights: Floats = np.exp(-0.5 * ((places_cm - usual_cm) / _EYE_SPREAD_CM) ** 2)
    return weights
