"""Resamples the ICT head as the face chart."""

import cv2
import numpy as np
from scipy import sparse
from scipy.ndimage import binary_fill_holes
from scipy.sparse.linalg import splu

from streamrect.arrays import Floats, Indices
from streamrect.face.chart import CELL_CM, GRID, SIDE_CM, TEXTURE_PX, TOP_CM, Chart, ramp, to_grid
from streamrect.training.calibrate import PARTED, kept_modes
from streamrect.training.ict import EYEBALLS, SKIN, IctHead
from streamrect.training.raster import rasterize

_SKIRT_DEPTH_CM = 2.5
_CORNEA_CM = 0.25


def build_chart(ict: IctHead) -> Chart:
    """Its mean face is blank: that takes pictures, which take a chart to unwarp."""
    parted = ict.shape(np.zeros(0), PARTED)
    points = np.column_stack([to_grid(parted), parted[:, 2]])
    tris, modes = ict.tris_within(SKIN), kept_modes(ict)
    # Without the back of the head, the eyes and mouth are holes, to be filled from their rims.
    front = tris[(ict.mean[tris, 2] > _SKIRT_DEPTH_CM).all(axis=1)]

    def seen(values: Floats, side: int = GRID, tris: Indices = front) -> tuple[Floats, Floats]:
        image, depth = rasterize(points * (side / GRID), tris, values, (side, side))
        return image, np.isfinite(depth).astype(np.float32)

    _, y, z = ict.mean.T
    on_face = ramp(z, 3.2, 6) * ramp(y + 0.45 * z, -4.6, -2.6) * ramp(y, 10, 8)
    face, covered = seen(on_face[:, None])
    face = cv2.GaussianBlur(face[..., 0] + binary_fill_holes(covered) - covered, (0, 0), 1)
    steps_cm = (np.arange(GRID, dtype=np.float32) + 0.5) * CELL_CM
    flat = np.dstack(np.meshgrid(steps_cm - SIDE_CM / 2, TOP_CM - steps_cm))

    def field(values: Floats) -> Floats:
        """Sharp on the face, and smooth past its outline, where a step would tear the picture."""
        sharp = _filled(*seen(values))
        soft = cv2.GaussianBlur(sharp, (0, 0), 2)
        blended: Floats = soft + ramp(face, 0.1, 0.9)[..., None] * (sharp - soft)
        return blended

    mean = field(np.column_stack([(ict.mean - parted)[:, :2], z]))
    mean[..., :2] += flat
    # The eyes bulge past their lids. Left flat, they would turn cross-eyed from any side view.
    eyes, on_eye = seen(z[:, None], tris=ict.tris_within(*EYEBALLS))
    mean[..., 2] = np.maximum(mean[..., 2], on_eye * (eyes[..., 0] + _CORNEA_CM))
    # Hair hides ears too often to draw them from a side view.
    earless = tris[~ict.on_ears[tris].any(axis=1)]
    outline = cv2.GaussianBlur(seen(z[:, None], TEXTURE_PX, earless)[1], (0, 0), 5)
    features = np.maximum(_near(flat, (3.15, 3.6), (2.0, 1.3)), _near(flat, (0, -3.7), (3.3, 1.9)))
    return Chart(
        mean,
        np.array([field(mode) for mode in modes]),
        np.ones((TEXTURE_PX, TEXTURE_PX, 3), np.float32),
        ramp(outline, 0.4, 0.65),
        face,
        face * _bare(flat),
        features,
    )


def _near(
    points_cm: Floats, centre_cm: tuple[float, float], radii_cm: tuple[float, float]
) -> Floats:
    """1 inside an ellipse and its mirror image, fading out around them."""
    x = (np.abs(points_cm[..., 0]) - centre_cm[0]) / radii_cm[0]
    y = (points_cm[..., 1] - centre_cm[1]) / radii_cm[1]
    return ramp(np.hypot(x, y), 1.3, 0.8).astype(np.float32)


def _bare(points_cm: Floats) -> Floats:
    """0 on the eyes and brows, the lips and the nostrils."""
    parts = ((3.4, 4.6), (2.7, 2.2)), ((0, -3.5), (3.1, 1.4)), ((0, -1.2), (1.6, 0.5))
    bare: Floats = 1 - np.max([_near(points_cm, *part) for part in parts], axis=0)
    return bare


def _filled(image: Floats, known: Floats) -> Floats:
    """Continue a field into its holes and past its rim, as a membrane would."""
    steps = sparse.eye_array(GRID - 1, GRID, k=1) - sparse.eye_array(GRID - 1, GRID)
    laplacian = sparse.kronsum(steps.T @ steps, steps.T @ steps, format="csr")
    values, free = image.reshape(GRID * GRID, -1).copy(), known.ravel() == 0
    solver = splu(laplacian[free][:, free].tocsc())
    values[free] = solver.solve(-laplacian[free][:, ~free] @ values[~free])
    return values.reshape(image.shape)
