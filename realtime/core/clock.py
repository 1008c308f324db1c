"""Time as a dependency, so that tests can pass a fake clock."""

import time
from typing import Protocol

MAX_SECONDS = 1e9  # the limit of a time argument, which must fit in 64 bits as nanoseconds


class Clock(Protocol):
    def get_time(self) -> float:
        """Return monotonic seconds since an arbitrary origin."""

    def sleep(self, seconds: float) -> None:
        """Block for `seconds`, or return at once if that is not positive."""


class SystemClock:
    def get_time(self) -> float:
        return time.perf_counter()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(0, seconds))


SYSTEM_CLOCK: Clock = SystemClock()


def parse_seconds(text: str) -> float:
    """Parse seconds, MM:SS or HH:MM:SS. Raises `ValueError`."""
    try:
        parts = [float(part) for part in text.split(":")]
    except ValueError:
        parts = []
    if not (0 < len(parts) <= 3 and all(part >= 0 for part in parts)):
        raise ValueError(f"{text!r} is not a time such as 90, 1.5, 1:30, 38f, 01:00:01:12 or 16b")
    seconds = sum(part * 60**exponent for exponent, part in enumerate(reversed(parts)))
    if seconds > MAX_SECONDS:
        raise ValueError(f"{text!r} is over the limit of {MAX_SECONDS:g} seconds")
    return seconds
