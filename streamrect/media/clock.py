"""A camera's time: as even as its own timestamps, and rising whatever they do."""

_MIN_STEP_S = 0.001
_JUMP_S = 2.0
"""A network can bunch frames up, so timestamps may gain this much on arrivals in one step."""


class Clock:
    """Seconds since the first frame."""

    def __init__(self) -> None:
        self._time_s = 0.0
        self._stamp_s: float | None = None
        self._arrived_s: float | None = None
        self._reconnected = False

    def reconnect(self) -> None:
        """The next timestamp has nothing to do with the last."""
        self._reconnected = True

    def read(self, stamp_s: float | None, arrived_s: float) -> tuple[float, bool]:
        """The frame's time, and whether its timestamp broke. Then the arrivals bridge the step."""
        broken = False
        if self._arrived_s is not None:
            step_s = waited_s = arrived_s - self._arrived_s
            broken = self._reconnected
            if stamp_s is not None and self._stamp_s is not None and not broken:
                broken = not 0 < stamp_s - self._stamp_s < waited_s + _JUMP_S
                step_s = waited_s if broken else stamp_s - self._stamp_s
            self._time_s += max(step_s, _MIN_STEP_S)
        self._stamp_s, self._arrived_s, self._reconnected = stamp_s, arrived_s, False
        return self._time_s, broken
