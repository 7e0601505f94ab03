"""Smooths one track's pose as a rotation and its light as a vector, so that no angle can wrap."""

import math
from abc import ABC, abstractmethod
from collections import deque
from typing import ClassVar, Generic, TypeVar

import numpy as np
from msgspec.structs import replace

from streamrect.arrays import Floats
from streamrect.face import rotation
from streamrect.face.motion_filter import Dynamics, MotionFilter
from streamrect.frame import LampClass, Light, Pose

EstimateT = TypeVar("EstimateT", Pose, Light)

_QUATERNION_SCALE = math.degrees(2)
"""At this length, nearby quaternions lie as far apart as their rotations do in degrees."""
_LIGHT_SCALE = 100.0
"""At a typical strength, a light vector then moves by about one for each degree."""


class Smoother(ABC, Generic[EstimateT]):
    """Estimates go in by `push`, and come out by `pop` at most `lag` pushes later."""

    dynamics: ClassVar[Dynamics]
    least_jump: ClassVar[float]
    """A step this large after estimates that were held began after them, and is not spread."""

    def __init__(self, lag: int) -> None:
        self._filter = MotionFilter(self.dynamics, lag)
        self._latest: EstimateT | None = None
        self._waiting: deque[tuple[float, bool]] = deque()
        """Each estimate's time, and whether it is news rather than the last one held."""
        self._news_s = 0.0

    def push(self, time_s: float, raw: EstimateT, may_be_held: bool = False) -> None:
        """If it may be held, one that equals the last is no news, and is passed over."""
        news = not (may_be_held and raw == self._latest)
        if news:
            self._filter.update(time_s, self._to_vector(raw), raw.confidence)
        self._latest = raw
        self._waiting.append((time_s, news))

    def pop(self, raw: EstimateT) -> EstimateT:
        """Take the oldest estimate still waiting, and give it smoothed, with its confidence."""
        time_s, news = self._waiting.popleft()
        later_s = [time_s for time_s, news in self._waiting if news]
        vector = self._filter.position(len(later_s))
        if news:
            self._news_s = time_s
        elif later_s:
            step = self._filter.position(len(later_s) - 1) - vector
            if step @ step < self.least_jump**2:
                vector += step * ((time_s - self._news_s) / max(later_s[0] - self._news_s, 1e-6))
        return self._from_vector(vector, raw.confidence)

    @abstractmethod
    def _to_vector(self, estimate: EstimateT) -> Floats: ...

    @abstractmethod
    def _from_vector(self, vector: Floats, confidence: float) -> EstimateT: ...


class PoseSmoother(Smoother[Pose]):
    least_jump = 1.0
    dynamics = Dynamics(
        rest_drift=0.03,
        glide_drift=20.0,
        turn_drift=60.0,
        jerk_drift=700.0,
        min_noise=0.45,
        max_noise=2.0,
    )

    def __init__(self, lag: int) -> None:
        super().__init__(lag)
        self._previous = np.zeros(4)

    def _to_vector(self, estimate: Pose) -> Floats:
        turn_rad = rotation.to_vector(_matrix(estimate))
        half_rad = math.hypot(*turn_rad) / 2
        along_axis = math.sin(half_rad) / (2 * half_rad) if half_rad else 0
        quaternion = np.array([math.cos(half_rad), *turn_rad * along_axis])
        # A quaternion and its negative are one rotation: take the one that continues the path.
        self._previous = quaternion if quaternion @ self._previous >= 0 else -quaternion
        return _QUATERNION_SCALE * self._previous

    def _from_vector(self, vector: Floats, confidence: float) -> Pose:
        sine = math.hypot(*vector[1:])
        turn_rad = vector[1:] * (2 * math.atan2(sine, vector[0]) / sine if sine else 0)
        return Pose(*rotation.to_angles(rotation.from_vector(turn_rad)), confidence)


class LightSmoother(Smoother[Light]):
    """Direction times strength, so that the direction of nearly flat light counts for little."""

    least_jump = 4.0
    dynamics = Dynamics(
        rest_drift=0.1,
        glide_drift=10.0,
        turn_drift=60.0,
        jerk_drift=400.0,
        min_noise=1.5,
        max_noise=6.0,
    )

    def __init__(self, lag: int) -> None:
        super().__init__(lag)
        self._classes: dict[LampClass, Floats] = {}

    def pop(self, raw: Light) -> Light:
        """The class is whichever of those seen on the track lies nearest the smoothed direction."""
        smoothed = super().pop(raw)
        if not (lamp := raw.lamp_class):
            return smoothed
        self._classes[lamp] = rotation.direction(lamp.azimuth_deg, lamp.elevation_deg)
        toward = rotation.direction(smoothed.azimuth_deg, smoothed.elevation_deg)
        nearest = max(self._classes, key=lambda seen: self._classes[seen] @ toward)
        return replace(smoothed, lamp_class=nearest)

    def _to_vector(self, estimate: Light) -> Floats:
        toward = rotation.direction(estimate.azimuth_deg, estimate.elevation_deg)
        return toward * (_LIGHT_SCALE * estimate.strength)

    def _from_vector(self, vector: Floats, confidence: float) -> Light:
        strength = min(math.hypot(*vector) / _LIGHT_SCALE, 1.0)
        return Light(*rotation.direction_angles(vector), strength, confidence)


def carried_along(camera_pose: Pose, raw: Pose, smoothed: Pose) -> Pose:
    """The smoothed pose relative to the camera's axis, given the raw one in both frames."""
    line_of_sight = _matrix(camera_pose) @ _matrix(raw).T
    return Pose(*rotation.to_angles(line_of_sight @ _matrix(smoothed)), camera_pose.confidence)


def _matrix(pose: Pose) -> Floats:
    return rotation.from_angles(pose.yaw_deg, pose.pitch_deg, pose.roll_deg)
