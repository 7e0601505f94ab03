"""Turns a track's samples into the paths of SVG line plots."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamrect.arrays import Floats
from streamrect.outputs.history import Sample

WIDTH, HEIGHT = 1000, 400
"""Of the SVG's own grid, which is fine enough for whole numbers."""

_PLOTS = (
    ("Pose", "pose", ("yaw_deg", "pitch_deg", "roll_deg")),
    ("Light", "light", ("azimuth_deg", "elevation_deg", "strength")),
)
_LIMITS_DEG = (10, 20, 30, 45, 60, 90, 180)


@dataclass(frozen=True)
class Series:
    name: str
    path: str
    raw_path: str


@dataclass(frozen=True)
class Plot:
    title: str
    limit_deg: int
    """Angles run from minus this to this, and strength from 0 to 1."""
    series: list[Series]


def plots(samples: Sequence[Sample]) -> list[Plot]:
    """One for each kind of estimate that the samples hold."""
    times_s = np.array([sample.time_s for sample in samples])
    if times_s[-1] <= times_s[0]:
        return []
    x = (times_s - times_s[0]) / (times_s[-1] - times_s[0]) * WIDTH
    # A line across a stretch where the face was lost would show values that nobody measured.
    resumes = np.diff(x, prepend=0) > 4 * np.median(np.diff(x))
    found = []
    for title, kind, fields in _PLOTS:
        values, raw = (_table(samples, prefix + kind, fields) for prefix in ("", "raw_"))
        if np.isnan(values).all():
            continue
        is_angle = np.array([name.endswith("_deg") for name in fields])
        peak_deg = np.nanmax(abs(values[is_angle]))
        limit_deg = next((limit for limit in _LIMITS_DEG if limit >= peak_deg), 180)
        series = []
        for name, angle, *lines in zip(fields, is_angle, values, raw, strict=True):
            shares = (0.5 + line / (2 * limit_deg) if angle else line for line in lines)
            paths = (_path(x, HEIGHT * (1 - share), resumes) for share in shares)
            series.append(Series(name.removesuffix("_deg"), *paths))
        found.append(Plot(title, limit_deg, series))
    return found


def _table(samples: Sequence[Sample], kind: str, fields: Sequence[str]) -> Floats:
    """A row for each field, with NaN where there was no estimate."""
    estimates = [getattr(sample, kind) for sample in samples]
    return np.array([[getattr(e, name) if e else math.nan for e in estimates] for name in fields])


def _path(x: Floats, y: Floats, resumes: Floats) -> str:
    steps, broken = [], True
    for across, down, resumed in zip(x.tolist(), y.tolist(), resumes, strict=True):
        if not math.isnan(down):
            point = f"{across:.0f} {down:.0f}"
            # Each stroke starts with a step of no length, so that a lone sample shows as a dot.
            steps.append(f"M{point} {point}" if broken or resumed else point)
        broken = math.isnan(down)
    return " ".join(steps)
