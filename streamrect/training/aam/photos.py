"""Real people's pictures: the London Set's, or those of any labelled folder."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from streamrect.errors import UsageError
from streamrect.face.aam.classes import FRONTAL, LIGHTS, nearest_class
from streamrect.face.aam.patch import Patch
from streamrect.face.aam.shape import from_mesh
from streamrect.face.rotation import direction
from streamrect.frame import Light, Pose
from streamrect.labels import read_labels
from streamrect.training.aam.samples import Sample, Subject, require, shape_free_frame
from streamrect.training.head import Progress
from streamrect.training.london import ALL_VIEWS, list_people
from streamrect.training.photos import FaceFinder, read_picture

_LONDON_YAWS_DEG = {
    "front": 0,
    "left_3quarter": -40,
    "right_3quarter": 40,
    "left_profile": -85,
    "right_profile": 85,
}
_LONDON_VIEW = re.compile(rf"(neutral|smiling)_({'|'.join(_LONDON_YAWS_DEG)})")
_ASTRAY_DEG = 25.0
"""Landmarks that read this far from a picture's label are not on its face."""


@dataclass(frozen=True)
class Photo:
    """An angle that is not labelled is NaN, and is then estimated."""

    file: Path
    neutral: bool
    pose_deg: tuple[float, float, float]
    lamp_deg: tuple[float, float]


People = dict[str, list[Photo]]


def list_london(folder: Path) -> People:
    people: People = {}
    studio = LIGHTS["even"].azimuth_deg, LIGHTS["even"].elevation_deg
    for file in sorted(path for paths in list_people(folder, ALL_VIEWS) for path in paths):
        if view := _LONDON_VIEW.search(f"{file.parent.name}/{file.name}"):
            pose_deg = _LONDON_YAWS_DEG[view[2]], 0, math.nan
            photo = Photo(file, view[1] == "neutral", pose_deg, studio)
            people.setdefault(file.name.split("_")[0], []).append(photo)
    return people


def list_labelled(folder: Path) -> People:
    labels, people = read_labels(folder), People()
    labels.column("person")
    for row in labels:
        if not row.person:
            raise UsageError(f"{labels.table}: {row.file.name} has no person")
        neutral = row.cells.get("expression", "").casefold() in ("", "neutral")
        photo = Photo(row.file, neutral, row.pose_deg, row.lamp_deg)
        people.setdefault(row.person, []).append(photo)
    return people


def photograph_people(people: People, find: FaceFinder, progress: Progress) -> list[Subject]:
    """Those who have a frontal, evenly lit picture."""
    each = progress(people.items(), description="People", total=len(people))
    subjects = [subject for name, photos in each if (subject := _subject(name, photos, find))]
    require(len(subjects), "people with a frontal, evenly lit picture of the whole face")
    return subjects


def _subject(name: str, photos: Sequence[Photo], find: FaceFinder) -> Subject | None:
    warp, found, fronts = shape_free_frame(), [], []
    for photo in photos:
        face = find(picture := read_picture(photo.file))
        if not (face and face.landmarks and face.pose):
            continue
        estimate_deg = face.pose.yaw_deg, face.pose.pitch_deg, face.pose.roll_deg
        pose = Pose(*map(_either, photo.pose_deg, estimate_deg))
        view_class, mirrored = nearest_class(pose, _light(photo, face.light))
        patch = Patch.cut(picture, from_mesh(face.landmarks.points_px), warp, mirrored)
        whole = patch.known(warp, patch.shape) >= warp.face
        if abs(pose.yaw_deg - face.pose.yaw_deg) > _ASTRAY_DEG or not whole.all():
            continue
        found.append((view_class, Sample.of(patch, mirrored)))
        if view_class == FRONTAL:
            fronts.append(((photo.neutral, direction(pose.yaw_deg, pose.pitch_deg)[2]), patch))
    if not fronts:
        return None
    subject = Subject.with_front(name, max(fronts, key=lambda front: front[0])[1])
    for view_class, sample in found:
        subject.add(view_class, sample)
    return subject


def _light(photo: Photo, estimate: Light | None) -> Light | None:
    azimuth_deg, elevation_deg = photo.lamp_deg
    if math.isnan(azimuth_deg):
        return estimate
    return Light(azimuth_deg, _either(elevation_deg, 0), LIGHTS["right"].strength)


def _either(label: float, estimate: float) -> float:
    return estimate if math.isnan(label) else label
