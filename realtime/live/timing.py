"""The relation between a live source's timestamps and the clock."""

from fractions import Fraction

from brushcam.core.clock import Clock

_MAX_LAG_SECONDS = 0.25


class ArrivalTimer:
    """Timestamps frames by when they arrive."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._start_time: float | None = None

    def get_timestamp(self) -> Fraction:
        """Return the seconds since the first call."""
        now = self._clock.get_time()
        if self._start_time is None:
            self._start_time = now
        return Fraction(now - self._start_time)

    def advance_to(self, timestamp: Fraction) -> None:
        """Skip ahead if needed, so that no later timestamp precedes `timestamp`."""
        lead_seconds = max(0.0, float(timestamp - self.get_timestamp()))
        assert self._start_time is not None
        self._start_time -= lead_seconds


class Pacer:
    """Delays frames to their timestamps. After a stall it continues from there instead of catching up."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._start_time: float | None = None

    def wait_until(self, timestamp: Fraction) -> None:
        now = self._clock.get_time()
        if self._start_time is None or now - self._start_time > timestamp + _MAX_LAG_SECONDS:
            self._start_time = now - timestamp
        self._clock.sleep(self._start_time + timestamp - now)
