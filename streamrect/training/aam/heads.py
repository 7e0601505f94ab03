"""Renders heads in every class."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np

from streamrect.arrays import Floats
from streamrect.face.aam.classes import CLASSES, FRONTAL, LIGHTS
from streamrect.face.aam.patch import Patch
from streamrect.face.aam.shape import from_mesh
from streamrect.frame import Light, Pose
from streamrect.picture import Picture
from streamrect.training.aam.samples import Sample, Subject, shape_free_frame
from streamrect.training.photos import FaceFinder
from streamrect.training.scans import Scan
from streamrect.training.scene import with_noise
from streamrect.training.studio import Sitting, seen_points

_SIDE_PX, _PX_PER_CM = 192, 6.8
_SPREAD_DEG = 5.0, 6.0
"""Of yaw and pitch within a class."""
_LAMP_SPREAD_DEG = 14.0
_ASTRAY_CM = 0.9


def render_heads(scans: Iterable[Scan], find: FaceFinder, seed: int) -> list[Subject]:
    rng = np.random.default_rng(seed)
    return [_subject(f"head {number}", scan, find, rng) for number, scan in enumerate(scans)]


def sitting_of(scan: Scan, pose: Pose) -> Sitting:
    """With a face 100 pixels wide in the middle of the picture."""
    shift = _SIDE_PX / 2 - _PX_PER_CM * seen_points(scan, pose)[:, :2].mean(axis=0)
    to_output = np.column_stack([_PX_PER_CM * np.eye(2), shift])
    return Sitting(scan, pose, to_output, (_SIDE_PX, _SIDE_PX))


def _subject(name: str, scan: Scan, find: FaceFinder, rng: np.random.Generator) -> Subject:
    backdrop = np.full((_SIDE_PX, _SIDE_PX, 3), 200, np.uint8)
    warp = shape_free_frame()

    def seat(pose: Pose) -> tuple[Sitting, Patch, Floats]:
        sitting = sitting_of(scan, pose)
        picture = Picture.from_rgb(with_noise(sitting.photograph(LIGHTS["even"], backdrop), rng, 1))
        shape_px = _landmarks(picture, from_mesh(sitting.points_px), find)
        return sitting, Patch.cut(picture, shape_px, warp), shape_px

    subject = Subject.with_front(name, seat(FRONTAL.pose)[1])
    for angles_deg, classes in groupby(CLASSES, key=lambda each: each[:2]):
        yaw_deg, pitch_deg = rng.normal(angles_deg, _SPREAD_DEG)
        sitting, evenly_lit, shape_px = seat(Pose(yaw_deg, pitch_deg, 0))
        level = _highlights(Sample.of(evenly_lit))
        for view_class in classes:
            rgb = sitting.photograph(_lamp_near(LIGHTS[view_class.light], rng), backdrop)
            sample = Sample.of(Patch.cut(Picture.from_rgb(rgb), shape_px, warp))
            # A camera exposes for the lit side, whichever that is.
            sample.texture[:] += level - _highlights(sample)
            subject.add(view_class, sample)
    return subject


def _landmarks(picture: Picture, true_px: Floats, find: FaceFinder) -> Floats:
    """The network's points, with its habits, unless it lost the face."""
    face = find(picture)
    if face and face.landmarks:
        found_px = from_mesh(face.landmarks.points_px)
        if np.abs(found_px - true_px).mean() < _ASTRAY_CM * _PX_PER_CM:
            return found_px
    return true_px


def _lamp_near(lamp: Light, rng: np.random.Generator) -> Light:
    azimuth_deg, elevation_deg = rng.normal(
        (lamp.azimuth_deg, lamp.elevation_deg), _LAMP_SPREAD_DEG
    )
    return Light(azimuth_deg, elevation_deg, lamp.strength + rng.uniform(-0.25, 0.12))


def _highlights(sample: Sample) -> float:
    return float(np.percentile(sample.texture[shape_free_frame().face > 0, 1].astype(float), 85))
