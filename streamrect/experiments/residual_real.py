"""Huang et al.'s Table 3: the angles between cameras and between lamps, on real pictures.

The London Set and Extended Yale B stand in for CMU PIE. A person's own way of holding their head
drops out of the difference between two of their pictures.
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from streamrect.evaluation.pipeline import Pipeline
from streamrect.experiments.results import COUNT, DEGREES, SHARE, TEXT, Result, Setup, Table
from streamrect.experiments.shared import first_people
from streamrect.labels import Labels, read_labels
from streamrect.outputs.reading import Entry

_VIEWS_DEG = {"left_profile": -90, "left_3quarter": -40, "right_3quarter": 40, "right_profile": 90}
"""The London Set publishes no geometry, so these are nominal."""
_AZIMUTHS_DEG, _ELEVATIONS_DEG = (-25, -10, 10, 25), (-35, -20, 20, 45)

Faces = Mapping[Path, Entry | None]
Angle = Callable[[Entry], float | None]


def relative_angles(setup: Setup) -> Iterator[Result]:
    count = 2 if setup.quick else None
    london = first_people(read_labels(setup.dataset("london")).where("expression=neutral"), count)
    yale = first_people(read_labels(setup.dataset("yaleb")), count)
    front, axis = london.where("view=front"), yale.where("azimuth_deg=0", "elevation_deg=0")
    pairs: list[tuple[str, Labels, Labels, Angle, float]] = [
        (f"Yaw: front to {view}", front, london.where(f"view={view}"), _yaw, truth_deg)
        for view, truth_deg in _VIEWS_DEG.items()
    ]
    for truth_deg in _AZIMUTHS_DEG:
        lit = yale.where(f"azimuth_deg={truth_deg}", "elevation_deg=0")
        pairs.append((f"Azimuth: 0° to {truth_deg}°", axis, lit, _azimuth, truth_deg))
    for truth_deg in _ELEVATIONS_DEG:
        lit = yale.where("azimuth_deg=0", f"elevation_deg={truth_deg}")
        pairs.append((f"Elevation: 0° to {truth_deg}°", axis, lit, _elevation, truth_deg))

    files = {row.file for _, one, other, _, _ in pairs for row in (*one, *other)}
    with Pipeline([*setup.assignments, "estimate.use=residual"]).run(sorted(files)) as run:
        rows = [
            [name, *_apart(run.faces, one, other, angle), truth_deg]
            for name, one, other, angle, truth_deg in pairs
        ]
    yield Table(
        "Relative angles: London views and Yale B lamps",
        {"Pair": TEXT, "People": COUNT, "Found": SHARE}
        | dict.fromkeys(("Mean", "Deviation", "Expected"), DEGREES),
        rows,
        "Found is the share of people with an estimate in both pictures.",
    )


def _apart(faces: Faces, one: Labels, other: Labels, angle: Angle) -> list[float | None]:
    """The people who are in both, the share found, and their differences' mean and deviation."""
    before, after = (
        {row.person: angle(face) if (face := faces[row.file]) else None for row in rows}
        for rows in (one, other)
    )
    both = [(before[person], after[person]) for person in before if person in after]
    found = np.array([b - a for a, b in both if a is not None and b is not None])
    if not found.size:
        return [len(both), 0, None, None]
    return [len(both), len(found) / len(both), found.mean(), found.std()]


def _yaw(face: Entry) -> float | None:
    return face.pose.yaw_deg if face.pose else None


def _azimuth(face: Entry) -> float | None:
    return face.light.azimuth_deg if face.light else None


def _elevation(face: Entry) -> float | None:
    return face.light.elevation_deg if face.light else None
