"""Follows a noisy vector that rests, glides, turns and jumps, with no trade of jitter for lag.

An interacting multiple model filter (Blom and Bar-Shalom 1988) runs a Kalman filter for each kind
of motion and blends them by how well each predicted the sample. So it averages for a long time at
rest, and hardly at all in a turn. A wild sample is both an outlier and a jump until the next one
tells them apart. The last few positions stay in the state, so later samples keep improving them:
that is all the looking ahead there is.

Every axis shares one covariance. Values are in degrees, or in units scaled to be like them.
"""

import math
import statistics
from collections import deque
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from streamrect.arrays import Floats

_REST, _GLIDE, _TURN, _JERK, _JUMP, _LANDING, _OUTLIER = _MODES = range(7)
"""A landing is the sample after a jump, which tells whether it was an outlier instead."""
_SPEED, _NOW = 0, 1
"""The state's first rows. Those after them are earlier positions, the newest first."""
_AXES = 3
"""Degrees of freedom, both of a rotation and of a light vector."""
_WILD = 25.0
"""The size of a jump or an outlier, along each axis."""
_WILD_SPEED = 150.0
_OUTLIER_VARIANCE = np.where(np.array(_MODES) == _OUTLIER, _WILD**2, 0)
_LASTS_S = np.array([20.0, 1.0, 1.0])
"""How long a rest, a glide and a turn tend to last."""
_JUMP_CHANCE, _OUTLIER_CHANCE = 1e-4, 1e-2
_MIN_CONFIDENCE = 0.02
_NEVER_ZERO = 1e-200


@dataclass(frozen=True)
class Dynamics:
    """How a quantity tends to move. Each random walk is given by its spread after one second."""

    rest_drift: float
    """Of the position, at rest."""
    glide_drift: float
    """Of the speed, in slow motion."""
    turn_drift: float
    """Of the speed, in ordinary motion."""
    jerk_drift: float
    """Of the speed, in a sudden start or stop."""
    min_noise: float
    """Errors that last several frames hide from the noise gauge, so it never reads below this."""
    max_noise: float
    """At a low frame rate, motion itself looks like noise, so it never reads above this."""


class NoiseGauge:
    """Reads the noise from how far each sample lies off the line between its neighbours."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._limits = dynamics.min_noise**2, dynamics.max_noise**2
        self._recent: deque[tuple[float, Floats, float]] = deque(maxlen=3)
        self._readings = deque([math.prod(self._limits) ** 0.5], maxlen=45)
        self._usual_confidence = 0.0

    def variance(self, time_s: float, value: Floats, confidence: float) -> float:
        """Take a sample, and give its variance along each axis."""
        # The usual confidence is already in the readings: only a change in it tells more.
        confidence = max(confidence, _MIN_CONFIDENCE)
        self._usual_confidence += (confidence - self._usual_confidence) / len(self._readings)
        doubt = self._usual_confidence / confidence
        self._recent.append((time_s, value, doubt))
        if len(self._recent) == 3 and time_s > self._recent[0][0]:
            (t0, first, doubt0), (t1, middle, doubt1), _ = self._recent
            share = min(max((t1 - t0) / (time_s - t0), 0), 1)
            miss = middle - first - share * (value - first)
            expected = doubt1 + (1 - share) ** 2 * doubt0 + share**2 * doubt
            self._readings.append(float(miss @ miss) / expected)
        # A median passes over jumps and outliers. It is 2.37 variances for normal noise, and
        # reading high costs little while reading low would take noise for motion.
        variance = statistics.median(self._readings) / 1.2
        return min(max(variance, self._limits[0]), self._limits[1]) * doubt


class MotionFilter:
    _chances: Floats
    """(modes,)"""
    _means: Floats
    """(modes, rows, the value's length)"""
    _covariances: Floats
    """(modes, rows, 2): only each row's covariance with the first two is ever needed."""

    def __init__(self, dynamics: Dynamics, lag: int) -> None:
        """Each position is refined by up to `lag` later samples."""
        self._dynamics = dynamics
        self._rows = 2 + lag
        self._noise = NoiseGauge(dynamics)
        self._time_s: float | None = None

    def position(self, age: int = 0) -> Floats:
        """The estimate for the sample that came `age` samples before the latest."""
        blended: Floats = self._chances @ self._means[:, _NOW + age]
        return blended

    def update(self, time_s: float, value: Floats, confidence: float) -> None:
        variance = self._noise.variance(time_s, value, confidence)
        if self._time_s is None:
            self._begin(value, variance)
        else:
            # Rounded so that steady frame rates hit the cache.
            step = _step(self._dynamics, self._rows, max(round(time_s - self._time_s, 4), 1e-4))
            self._mix(step.switch)
            self._means = step.advance @ self._means
            self._covariances = step.advance @ self._covariances @ step.advance_top + step.spread
            self._correct(value, variance)
        self._time_s = time_s

    def _begin(self, value: Floats, variance: float) -> None:
        self._chances = np.array([0.6, 0.2, 0.1, 0.1, _JUMP_CHANCE, 0, 0])
        self._means = np.zeros((len(_MODES), self._rows, len(value)))
        self._means[:, _NOW:] = value
        self._covariances = np.zeros((len(_MODES), self._rows, 2))
        self._covariances[:, _NOW:, _NOW] = variance
        self._covariances[[_TURN, _JERK], _SPEED, _SPEED] = _WILD_SPEED**2

    def _mix(self, switch: Floats) -> None:
        """Start each mode from a blend of the modes that may have led to it."""
        flow = switch * self._chances
        self._chances = flow.sum(axis=1)
        shares = flow / self._chances[:, None]
        moments = self._covariances + _outer(self._means)
        self._means = (shares @ self._means.reshape(len(shares), -1)).reshape(self._means.shape)
        moments = (shares @ moments.reshape(len(shares), -1)).reshape(moments.shape)
        self._covariances = moments - _outer(self._means)

    def _correct(self, value: Floats, variance: float) -> None:
        miss = value - self._means[:, _NOW]
        spread = self._covariances[:, _NOW, _NOW] + (variance + _OUTLIER_VARIANCE)
        gain = self._covariances[:, :, _NOW:] / spread[:, None, None]
        self._means += gain * miss[:, None]
        self._covariances -= gain * self._covariances[:, None, _NOW]
        surprise = (np.vecdot(miss, miss) / spread + _AXES * np.log(spread)) / 2
        chances = self._chances * np.exp(surprise.min() - surprise) + _NEVER_ZERO
        self._chances = chances / chances.sum()


def _outer(means: Floats) -> Floats:
    product: Floats = means @ means[:, :2].mT / _AXES
    return product


@dataclass(frozen=True)
class _Step:
    """What an interval of time does to the state."""

    switch: Floats
    """(to, from): the chance of going from one mode to another."""
    advance: Floats
    advance_top: Floats
    """The transpose of the part of `advance` that acts on speed and position."""
    spread: Floats


@lru_cache(maxsize=256)
def _step(dynamics: Dynamics, rows: int, interval_s: float) -> _Step:
    speed_drifts = {
        _GLIDE: dynamics.glide_drift,
        _TURN: dynamics.turn_drift,
        _JERK: dynamics.jerk_drift,
        _LANDING: dynamics.glide_drift,
        _OUTLIER: dynamics.glide_drift,
    }
    advance = np.tile(np.eye(rows, k=-1), (len(_MODES), 1, 1))
    advance[:, _NOW, :2] = 0, 1
    of_speed_walk = np.array([[1, interval_s / 2], [interval_s / 2, interval_s**2 / 3]])
    spread = np.zeros((len(_MODES), rows, 2))
    spread[:, _NOW, _NOW] = dynamics.rest_drift**2 * interval_s
    for mode, drift in speed_drifts.items():
        advance[mode, :2, _SPEED] = 1, interval_s
        spread[mode, :2] += drift**2 * interval_s * of_speed_walk
    # A jump forgets the speed too, so the filter finds its way back from any state.
    spread[_JUMP, :2] = np.diag([_WILD_SPEED**2, _WILD**2])

    # A mode that ends gives way to any short of a jump. Those after a turn last one sample.
    stays = np.append(np.exp(-interval_s / _LASTS_S), (0, 0, 0, 0))
    switch = np.diag(stays)
    switch[:_JUMP] += (1 - stays) / _JUMP
    switch *= 1 - _JUMP_CHANCE - _OUTLIER_CHANCE
    switch[_JUMP], switch[_OUTLIER] = _JUMP_CHANCE, _OUTLIER_CHANCE
    switch[:, _JUMP] = np.equal(_MODES, _LANDING)
    return _Step(switch, advance, advance[:, :2, :2].mT.copy(), spread)
