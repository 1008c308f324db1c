"""`DisplayStatistics`: the frame rate and the latency of a live stream."""

from collections import deque

import numpy as np


class DisplayStatistics:
    """Over the last `window_size` frames. One thread adds frames, and any may read. With no frames, values are 0."""

    def __init__(self, window_size: int) -> None:
        self._samples: deque[tuple[float, float]] = deque(maxlen=window_size)

    def add_frame(self, capture_time: float, display_time: float) -> None:
        """Times are in seconds on one clock."""
        self._samples.append((display_time, 1000 * (display_time - capture_time)))

    def compute_frame_rate(self) -> float:
        times = [time for time, _ in list(self._samples)]
        return (len(times) - 1) / (times[-1] - times[0]) if times and times[-1] > times[0] else 0.0

    def compute_latency_ms(self, percentile: float = 50) -> float:
        return float(np.percentile([latency for _, latency in list(self._samples)] or [0], percentile))
