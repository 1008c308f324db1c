"""`DisplayStatistics`: the frame rate and the latency of a live stream."""

from collections import deque

import numpy as np

_RECENT_FRAME_COUNT = 30
_MAX_LATENCY_COUNT = 20_000


class DisplayStatistics:
    """One thread adds frames, and any may read the recent values."""

    def __init__(self) -> None:
        self.frame_count = 0
        self._first_time = 0.0
        self._recent_samples: deque[tuple[float, float]] = deque(maxlen=_RECENT_FRAME_COUNT)
        self._latencies_ms: deque[float] = deque(maxlen=_MAX_LATENCY_COUNT)

    def add_frame(self, capture_time: float, display_time: float) -> None:
        """Times are in seconds on one clock."""
        if not self.frame_count:
            self._first_time = display_time
        latency_ms = 1000 * (display_time - capture_time)
        self._recent_samples.append((display_time, latency_ms))
        self._latencies_ms.append(latency_ms)
        self.frame_count += 1

    def compute_recent(self) -> tuple[float, float]:
        """Return the frames per second and the median latency in milliseconds of the last 30 frames, or zeros."""
        if not (samples := list(self._recent_samples)):
            return 0.0, 0.0
        times, latencies_ms = zip(*samples, strict=True)
        return _compute_frame_rate(len(times), times[-1] - times[0]), float(np.median(latencies_ms))

    def compute_frame_rate(self) -> float:
        """Return the frames per second since the first frame."""
        elapsed_seconds = self._recent_samples[-1][0] - self._first_time if self.frame_count else 0
        return _compute_frame_rate(self.frame_count, elapsed_seconds)

    def compute_latency_percentile(self, percentile: float) -> float:
        """Return milliseconds, or 0 before the first frame."""
        return float(np.percentile(self._latencies_ms, percentile)) if self._latencies_ms else 0.0


def _compute_frame_rate(frame_count: int, elapsed_seconds: float) -> float:
    return (frame_count - 1) / elapsed_seconds if elapsed_seconds else 0.0
