"""Cutouts from the London photos, each turned a little so that the poses between are covered."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from streamrect.arrays import Floats, Pixels
from streamrect.boxes import Crop, transform
from streamrect.face import chart as charts
from streamrect.face import rotation
from streamrect.face.handover import Handover
from streamrect.face.pose import fit_head
from streamrect.face.scheme import Y_UP, Scheme, project
from streamrect.frame import Landmarks
from streamrect.training.calibrate import IDENTITY_COUNT, vertices_of
from streamrect.training.ict import SKIN, IctHead
from streamrect.training.london import matte, read_face
from streamrect.training.profile.cutouts import Cutout, with_alpha
from streamrect.training.profile.joint_fit import JointFit, Photo
from streamrect.training.raster import grid_tris, rasterize
from streamrect.training.trials import EXPRESSIONS

_SIDE_PX, _PX_PER_CM = 288, 7.4
_NODES = 97
_TURNS_PER_PHOTO = 4
_CHEEKS = [50, 280, 205, 425, 116, 345]


class Labeller:
    def __init__(self, ict: IctHead, scheme: Scheme, weights: dict[str, Floats]) -> None:
        self._ict, self._scheme = ict, scheme
        self._vertices = vertices_of(ict, scheme)
        self._locate = Handover(weights, scheme)
        self._fit = JointFit(ict, scheme, self._vertices)

    def photos(self, paths: Sequence[Path]) -> list[Photo]:
        """One person's photos with their joint fit. The first is the front."""
        photos = []
        for path in paths:
            rgb, sighting = read_face(path, self._locate)
            head = fit_head(self._scheme, Landmarks("", sighting.points_px, hint=sighting.hint))
            photos.append(Photo(rgb, matte(rgb), sighting.points_px, head))
        self._fit.refine(photos)
        return photos

    def cutouts(self, paths: Sequence[Path], rng: np.random.Generator) -> Iterator[Cutout]:
        photos = self.photos(paths)
        # What the head model cannot show of the front, such as the height of the brows.
        front = photos[0].head
        points_cm = self._shape(photos[0])[self._vertices]
        missed_px = photos[0].points_px[:, :2] - project(front, points_cm)
        own_cm = (missed_px * Y_UP[:2] / front.px_per_cm) @ front.rotation[:2]
        for photo in photos:
            yield from self._turned(photo, own_cm, rng)

    def _shape(self, photo: Photo) -> Floats:
        head = photo.head
        return self._ict.shape(head.identity, dict(zip(EXPRESSIONS, head.expression, strict=True)))

    def _turned(self, photo: Photo, own_cm: Floats, rng: np.random.Generator) -> Iterator[Cutout]:
        head, shape = photo.head, self._shape(photo)
        pivot_cm = np.array([0, 0, 5], np.float32)
        x, y = project(head, pivot_cm).tolist()
        to_crop = Crop(x, y, _SIDE_PX * head.px_per_cm / _PX_PER_CM).to_output(_SIDE_PX)
        posed_px = (shape - pivot_cm) @ head.rotation.T * Y_UP * _PX_PER_CM + _SIDE_PX / 2
        points_px = posed_px[self._vertices] + own_cm @ head.rotation.T * Y_UP * _PX_PER_CM
        covered = _hair(photo.rgb, photo.points_px)
        layers = with_alpha(photo.rgb, photo.alpha), covered
        sheet = self._sheet(posed_px)
        in_photo = transform(cv2.invertAffineTransform(to_crop), sheet[:, :2])
        values = np.concatenate([head.identity[:IDENTITY_COUNT], head.expression])
        side = head.rotation[0, 2]
        for _ in range(_TURNS_PER_PHOTO):
            # Turning back toward the camera would need the half that the photo lacks.
            low, high = (
                np.interp(abs(side), (0, 0.65, 1), deg) for deg in ((-5, -8, -12), (25, 28, 8))
            )
            turn = rotation.from_angles(
                np.sign(side) * rng.uniform(low, high), rng.normal(0, 10), 0
            )

            def turned(points: Floats, turn: Floats = turn) -> Floats:
                moved: Floats = (points - _SIDE_PX / 2) * Y_UP @ turn.T * Y_UP + _SIDE_PX / 2
                return moved

            at_px, depth = rasterize(
                turned(sheet), grid_tris(_NODES, _NODES), in_photo, (_SIDE_PX,) * 2
            )
            rgba, hair = (charts.sample(cv2.blur(layer, (2, 2)), at_px + 0.5) for layer in layers)
            rgba[np.isinf(depth)] = 0
            flat_px = turned(points_px)[:, :2].astype(np.float32)
            yield Cutout(rgba, hair, flat_px, turn @ head.rotation, values)

    def _sheet(self, posed_px: Floats) -> Floats:
        """A grid draped over the head, which carries on past its outline at the same depth."""
        scale = (_NODES - 1) / _SIDE_PX
        tris = self._ict.tris_within(SKIN)
        _, depth = rasterize(posed_px * scale + 0.5, tris, posed_px[:, :0], (_NODES, _NODES))
        nearest = distance_transform_edt(
            np.isinf(depth), return_distances=False, return_indices=True
        )
        depth = cv2.GaussianBlur(depth[tuple(nearest)] - 0.5, (0, 0), 1)
        steps = np.arange(_NODES)
        sheet: Floats = np.dstack([*np.meshgrid(steps, steps), depth]).reshape(-1, 3) / scale
        return sheet


def _hair(rgb: Pixels, points_px: Floats) -> Pixels:
    """255 on whatever is much darker than the cheeks, away from the features."""
    gray = cv2.blur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (7, 7))
    column, row = points_px[_CHEEKS, :2].astype(int).T
    dark: Pixels = 255 * (gray < 0.55 * np.median(gray[row, column])).astype(np.uint8)
    features = points_px[[70, 105, 9, 334, 300, 361, 397, 152, 172, 132, 4], :2].astype(np.int32)
    hull = cv2.convexHull(features)
    cv2.fillConvexPoly(dark, hull, (0,))
    cv2.polylines(dark, [hull], True, (0,), 12)
    return dark
