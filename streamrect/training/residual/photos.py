"""A gallery from labelled pictures."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.errors import UsageError
from streamrect.face import rotation
from streamrect.face.residual.alignment import Template, three_points, tilt_deg
from streamrect.face.residual.gallery import MIRRORED, Gallery
from streamrect.labels import Labels, Row
from streamrect.training.photos import FaceFinder, read_picture
from streamrect.training.residual.album import STRAYS, Album, compress, spoilt
from streamrect.training.residual.rendered import Grid

_USUAL_STRENGTH = 0.7
"""For pictures without a `strength`."""
_TEMPLATE = Template()


@dataclass(frozen=True, eq=False)
class Photo:
    aligned: Pixels
    angles_deg: Floats
    strength: float


def usable_rows(labels: Labels) -> list[Row]:
    """Those with a yaw, if any has one, and with an azimuth, if any has one."""
    known = ~np.isnan([(row.pose_deg[0], row.lamp_deg[0]) for row in labels])
    if not known.any():
        raise UsageError(f"{labels.table}: no picture has a yaw_deg or an azimuth_deg")
    rows = [row for row, has in zip(labels, known, strict=True) if (has == known.any(axis=0)).all()]
    if not rows:
        raise UsageError(
            f"{labels.table}: label every picture with both pose and lamp, or with one"
        )
    for row in rows:
        if row.cells.get("strength") and not 0 <= row.number("strength") <= 1:
            raise UsageError(f"{labels.table}: the strength of {row.file.name} is not from 0 to 1")
    return rows


def align_photos(rows: Iterable[Row], find: FaceFinder) -> list[Photo]:
    """Of the pictures that show a face."""
    photos = []
    for row in rows:
        face = find(picture := read_picture(row.file))
        if face and face.landmarks and face.pose:
            three_px = three_points(face.landmarks.scheme, face.landmarks.points_px)
            strength = np.nan_to_num(row.number("strength"), nan=_USUAL_STRENGTH)
            aligned = _TEMPLATE.cut_out(picture, three_px)
            photos.append(Photo(aligned, _angles_deg(row, three_px), strength))
    return photos


def gallery_of_photos(photos: Sequence[Photo], people: int, grid: Grid, seed: int) -> Gallery:
    """Each picture and its mirror image, in the grid's nearest cell.

    A cell with more than `people` pictures keeps a sample, and one with fewer repeats them.
    """
    rng = np.random.default_rng(seed)
    pictures = np.array([each for p in photos for each in (p.aligned, p.aligned[:, ::-1])])
    angles_deg = np.array([p.angles_deg * side for p in photos for side in (1, MIRRORED)])
    strengths = np.repeat([photo.strength for photo in photos], 2)
    binned_deg = np.column_stack(list(map(_binned, angles_deg.T, astuple(grid))))
    _, first, cells = np.unique(np.nan_to_num(binned_deg), True, True, axis=0)
    cells = cells.ravel()  # NumPy 2.0.0 gives a column.
    if len(first) < 2:
        raise UsageError("every picture has the same pose and lamp; a gallery needs several")

    people = min(people, np.bincount(cells).max())
    members = (rng.permutation(np.flatnonzero(cells == cell)) for cell in range(len(first)))
    chosen = np.array([np.resize(each, people) for each in members])
    again = rng.integers(len(pictures), size=STRAYS)
    strays = np.array([spoilt(picture, _TEMPLATE, rng) for picture in pictures[again]])
    kept = binned_deg[first], pictures[chosen], strengths[chosen]
    return compress(Album(_TEMPLATE, *kept, strays, cells[again]), rng)


def _angles_deg(row: Row, three_px: Floats) -> Floats:
    """Alignment levels the head, and with it the nose and the lamp. No roll means level already."""
    untilt = rotation.from_angles(0, 0, 0 if np.isnan(row.pose_deg[2]) else -tilt_deg(three_px))
    toward = (rotation.direction(a, np.nan_to_num(e)) for a, e in (row.pose_deg[:2], row.lamp_deg))
    return np.ravel([rotation.direction_angles(untilt @ each) for each in toward])


def _binned(values_deg: Floats, step_deg: float) -> Floats:
    """Each value as the mean of its bin, so that labels on a grid of their own stay exact."""
    _, bins = np.unique(np.rint(values_deg.round(3) / step_deg), return_inverse=True)
    means: Floats = np.bincount(bins, values_deg) / np.bincount(bins)
    return means.round(2)[bins]
