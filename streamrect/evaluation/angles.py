"""Errors of pose and of light, in degrees."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from streamrect.arrays import Floats
from streamrect.evaluation.pipeline import Run
from streamrect.evaluation.scores import Outcome, Scores
from streamrect.evaluation.table import DEGREES
from streamrect.face.rotation import direction, from_angles
from streamrect.frame import Light, Pose
from streamrect.labels import AFLW_POSE, Row

_POSE, _LIGHT = ("Yaw", "Pitch", "Roll"), ("Azimuth", "Elevation")
_FEWEST_TO_DOUBT = 5


def score_pose(rows: Sequence[Row], run: Run) -> Scores:
    """Each angle in the labels' own convention, their mean, and the turn from one to the other."""
    poses = [face.pose if (face := run.faces[row.file]) else None for row in rows]
    pairs = [_pose_pairs(row, pose) if pose else {} for row, pose in zip(rows, poses, strict=True)]
    outcomes = []
    for row, pose, pair in zip(rows, poses, pairs, strict=True):
        errors = {name: _apart_deg(*angles) for name, angles in pair.items()}
        if pose and len(errors) == len(_POSE):
            errors["Mean"] = sum(errors.values()) / len(errors)
            turn = _rotation(pose).T @ from_angles(*row.pose_deg)
            errors["Geodesic"] = _arc_deg((np.trace(turn) - 1) / 2)
        outcomes.append(Outcome(row, pose is not None, errors))
    names = _labelled(_POSE, [row.pose_deg for row in rows], "Mean", "Geodesic")
    order = ", in AFLW2000's Euler order" if any(map(_is_aflw, rows)) else ""
    return Scores(f"Pose: mean absolute error{order}", names, outcomes, _doubts(_POSE, pairs))


def score_light(rows: Sequence[Row], run: Run) -> Scores:
    """Each of the lamp's two angles, and the angle between the two directions."""
    outcomes, pairs = [], []
    for row in rows:
        light = face.light if (face := run.faces[row.file]) else None
        pairs.append(_pairs(_LIGHT, _lamp_deg(light), row.lamp_deg) if light else {})
        errors = {name: _apart_deg(*angles) for name, angles in pairs[-1].items()}
        if light and len(errors) == len(_LIGHT):
            errors["Angle"] = _arc_deg(direction(*_lamp_deg(light)) @ direction(*row.lamp_deg))
        outcomes.append(Outcome(row, light is not None, errors))
    names = _labelled(_LIGHT, [row.lamp_deg for row in rows], "Angle")
    return Scores("Light: mean absolute error", names, outcomes, _doubts(_LIGHT, pairs))


def aflw_angles(rotation: Floats) -> tuple[float, float, float]:
    """Yaw, pitch and roll as AFLW2000 gives them: the negated Euler angles in the order XYZ."""
    yaw = math.atan2(rotation[0, 2], math.hypot(rotation[0, 0], rotation[0, 1]))
    pitch = math.atan2(-rotation[1, 2], rotation[2, 2])
    roll = math.atan2(-rotation[0, 1], rotation[0, 0])
    return -math.degrees(yaw), -math.degrees(pitch), -math.degrees(roll)


_Pairs = Mapping[str, tuple[float, float]]
"""The estimate and the label, for each angle that has a label."""


def _pairs(names: Sequence[str], estimates: Iterable[float], labels: Iterable[float]) -> _Pairs:
    every = zip(names, estimates, labels, strict=True)
    return {name: (estimate, label) for name, estimate, label in every if not math.isnan(label)}


def _pose_pairs(row: Row, pose: Pose) -> _Pairs:
    if _is_aflw(row):
        return _pairs(_POSE, aflw_angles(_rotation(pose)), map(row.number, AFLW_POSE))
    return _pairs(_POSE, (pose.yaw_deg, pose.pitch_deg, pose.roll_deg), row.pose_deg)


def _is_aflw(row: Row) -> bool:
    return bool(row.cells.get(AFLW_POSE[0]))


def _rotation(pose: Pose) -> Floats:
    return from_angles(pose.yaw_deg, pose.pitch_deg, pose.roll_deg)


def _lamp_deg(light: Light) -> tuple[float, float]:
    return light.azimuth_deg, light.elevation_deg


def _apart_deg(one_deg: float, other_deg: float) -> float:
    return abs(math.remainder(one_deg - other_deg, 360))


def _arc_deg(cosine: float | Floats) -> float:
    return math.degrees(math.acos(min(max(float(cosine), -1), 1)))


def _labelled(
    names: Sequence[str], labels: Sequence[Sequence[float]], *of_all: str
) -> dict[str, str]:
    """The columns that have labels, and those that need every angle of a row."""
    known = ~np.isnan(labels)
    some = [names[index] for index in np.flatnonzero(known.any(axis=0)).tolist()]
    return dict.fromkeys([*some, *(of_all if known.all(axis=1).any() else ())], DEGREES)


def _doubts(names: Sequence[str], pairs: Sequence[_Pairs]) -> str:
    """Data sets disagree on signs and units, and labels in the wrong ones pass for a bad method."""
    doubts = []
    for name in names:
        known = [pair[name] for pair in pairs if name in pair]
        error, flipped, scaled = (
            sum(_apart_deg(estimate, factor * label) for estimate, label in known)
            for factor in (1, -1, math.degrees(1))
        )
        if len(known) >= _FEWEST_TO_DOUBT and min(flipped, scaled) < error / 2:
            how = "with the other sign" if flipped < scaled else "as radians"
            doubts.append(f"The labels of {name.lower()} fit far better {how}; check them.")
    return " ".join(doubts)
