"""Frontal pictures for the frames between two full shots, at a twentieth of the cost.

A full shot gives the light, the colours, the outline and all that the camera cannot see now. The
frame gives the detail of the inner face, and so the expression.
"""

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.boxes import transform
from streamrect.face import chart as charts
from streamrect.face.chart import Chart, ramp
from streamrect.face.pose import off_axis_deg
from streamrect.face.scheme import project
from streamrect.frame import HeadFit

_COARSE_PX = 28
_BROAD_PX = 3.5
"""At the coarse size. What is broader than this comes from the full shot."""
_MOST_TURN_DEG = 20
"""Further round, the nose hides too much, and the full shot stands as it is."""


class Animation:
    def __init__(
        self, chart: Chart, frontal: Pixels, cells: Floats, surface_cm: Floats, marks_cm: Floats
    ) -> None:
        """Given the chart's cell at each pixel, each cell in 3D, and a few rigid marks in 3D."""
        self._frontal = frontal
        self._size = len(frontal), len(frontal)
        cells = _coarse(cells)
        self._points_cm = np.vstack([marks_cm, charts.sample(surface_cm, cells).reshape(-1, 3)])
        self._normals = charts.sample(chart.normals, cells)
        self._inner = charts.sample(chart.inner_face, cells).clip(0, 1)
        self._levels = _coarse(frontal).astype(np.float32)
        self._steady = 1.05 - charts.sample(chart.features, cells).clip(0, 1)

    def frontal(
        self, aligned: Pixels, to_aligned: Floats, head: HeadFit, marks_px: Floats
    ) -> Pixels:
        """Given the face in the frame as cut to the same template, and the map that cut it."""
        if off_axis_deg(head) > _MOST_TURN_DEG:
            return self._frontal
        # The fit trembles a little about the face, and the landmarks say how.
        placed_px = project(head, self._points_cm)
        count = len(marks_px)
        nudge_px = (marks_px - placed_px[:count]).sum(axis=0) / count
        at_px = transform(to_aligned, placed_px[count:] + nudge_px).astype(np.float32) - 0.5
        x, y = cv2.split(cv2.resize(at_px.reshape(_COARSE_PX, _COARSE_PX, 2), self._size))
        live = cv2.remap(aligned, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

        seen = self._inner * ramp(self._normals @ head.rotation[2].astype(np.float32), 0.25, 0.6)
        both = charts.weigh(
            cv2.merge((self._levels, _coarse(live).astype(np.float32))), seen * self._steady
        )
        broad = cv2.GaussianBlur(both, (15, 15), _BROAD_PX) + 1e-2
        gain = np.minimum(broad[..., :3] / broad[..., 3:], 4)
        relit = cv2.multiply(live, cv2.resize(gain, self._size), dtype=cv2.CV_8U)
        share = cv2.resize(cv2.blur(seen, (3, 3)) * seen, self._size)
        return cv2.blendLinear(relit, self._frontal, share, 1 - share)


def _coarse(image: Floats) -> Floats:
    return cv2.resize(image, (_COARSE_PX, _COARSE_PX), interpolation=cv2.INTER_AREA)
