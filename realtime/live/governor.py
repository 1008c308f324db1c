"""`SizeGovernor`: the inference size at which a machine holds the frame rate."""

import logging
from math import sqrt
from statistics import fmean

from brushcam.imaging.resize import DEFAULT_SHORT_EDGE, STREAM_SHORT_EDGE

_SHORT_EDGES = (240, 304, 360, 432, 480, STREAM_SHORT_EDGE, 624, DEFAULT_SHORT_EDGE, 900, 1080, 1440)
_MAX_TARGET_FRAME_RATE = 24  # above this, detail is worth more than frame rate
_WINDOW_SECONDS = 2.0
_MIN_SAMPLE_COUNT = 5
_WARMUP_FRAME_COUNT = 2  # these prepare the style's atlas
_TARGET_LOAD = 0.85  # load is the processing time as a fraction of the frame interval
_MAX_LOAD_TO_RAISE = 0.55
_INITIAL_BACKOFF_SECONDS = 15.0

logger = logging.getLogger(__name__)


class SizeGovernor:
    """A change of size shows, so this lowers it in one step and raises it with exponential backoff."""

    def __init__(self) -> None:
        self.short_edge: int | None = None  # None while the size is not lowered
        self._frame_count = 0
        self._samples: list[float] = []
        self._window_start_time: float | None = None
        self._next_raise_time = 0.0
        self._backoff_seconds = _INITIAL_BACKOFF_SECONDS

    def add_sample(self, now: float, processing_seconds: float, frame_interval: float, full_short_edge: int) -> None:
        """Update `short_edge` from one frame. Times are in seconds, and `full_short_edge` is the default in pixels."""
        self._frame_count += 1
        if self._frame_count <= _WARMUP_FRAME_COUNT:
            return
        if self._window_start_time is None:
            self._window_start_time = now
        self._samples.append(processing_seconds)
        if self.short_edge and self.short_edge >= full_short_edge:
            self.short_edge = None
        if now - self._window_start_time < _WINDOW_SECONDS or len(self._samples) < _MIN_SAMPLE_COUNT:
            return
        # The mean, because the cost of a frame depends on how much of it has changed.
        load = fmean(self._samples) / max(frame_interval, 1 / _MAX_TARGET_FRAME_RATE)
        self._samples = []
        self._window_start_time = now
        if load > 0:
            self._adjust_size(now, load, full_short_edge)

    def _adjust_size(self, now: float, load: float, full_short_edge: int) -> None:
        current_edge = self.short_edge or full_short_edge
        max_edge = current_edge * sqrt(_TARGET_LOAD / load)
        target_edge = max((edge for edge in _SHORT_EDGES if edge <= max_edge), default=_SHORT_EDGES[0])
        may_raise = self.short_edge and load < _MAX_LOAD_TO_RAISE and now > self._next_raise_time
        if load > 1 and target_edge < current_edge:
            self.short_edge = target_edge
            self._next_raise_time = now + self._backoff_seconds
            self._backoff_seconds *= 2
            logger.warning(
                "working size lowered to %d to hold the frame rate; setting a size prevents this", target_edge
            )
        elif may_raise and target_edge > current_edge:
            self.short_edge = target_edge if target_edge < full_short_edge else None
            logger.warning("working size raised to %d", self.short_edge or full_short_edge)
