"""Training examples from users' labelled pictures."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from streamrect.arrays import Pixels
from streamrect.errors import UsageError
from streamrect.face.head import load_head
from streamrect.face.landmarks import SCHEME
from streamrect.face.rotation import direction
from streamrect.face.saltire.lamps import LAMPS, MIRROR, nearest_class
from streamrect.face.saltire.model import MOST_APART_DEG
from streamrect.face.saltire.region import cut_region, face_points, match_pose
from streamrect.labels import LAMP, Labels, Row
from streamrect.training.photos import FaceFinder, read_picture
from streamrect.training.saltire.pictures import Examples, turn_of
from streamrect.training.saltire.trainer import Recipe

_MOST_OFF_CLASS_DEG = 15.0
"""A lamp further from every class would teach that class a wrong direction."""


def rows_with_lamps(labels: Labels) -> Sequence[Row]:
    for column in LAMP:
        labels.column(column)
    if not (rows := [row for row in labels if not np.isnan(row.lamp_deg).any()]):
        raise UsageError(f"{labels.table}: no picture has both {' and '.join(LAMP)}")
    return rows


def photo_examples(
    rows: Iterable[Row], recipe: Recipe, find: FaceFinder
) -> tuple[dict[int, Examples], int]:
    """By the number of the pose that the fit gives each, and how many pictures that took."""
    lamps, turns = LAMPS[recipe.lamps], np.array([turn_of(pose) for pose in recipe.poses])
    found: defaultdict[int, list[tuple[Pixels, int, int]]] = defaultdict(list)
    people: dict[str, int] = {}
    used = 0
    for row in rows:
        face = find(picture := read_picture(row.file))
        if not (face and face.head and face.pose):
            continue
        match = match_pose(turns, face.head.rotation)
        region = cut_region(picture, face_points(load_head().scheme(SCHEME), face.head), match)
        toward = direction(*row.lamp_deg) @ match.to_camera
        on_class = (lamps @ toward).max() >= math.cos(math.radians(_MOST_OFF_CLASS_DEG))
        if region is None or not on_class or match.apart_deg > MOST_APART_DEG:
            continue
        used += 1
        # Below zero, so that no person is taken for a representative face.
        person = people.setdefault(row.person or str(row.file), -1 - len(people))
        found[match.pose].append((region, nearest_class(lamps, toward).index, person))
        if recipe.poses[match.pose].yaw_deg == 0:
            mirrored = nearest_class(lamps, toward * MIRROR).index
            found[match.pose].append((region[:, ::-1], mirrored, person))
    columns = {pose: map(np.array, zip(*each, strict=True)) for pose, each in found.items()}
    return {pose: Examples(*each) for pose, each in columns.items()}, used
