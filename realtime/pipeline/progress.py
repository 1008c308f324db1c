"""Reporting the progress of a video render."""

from collections.abc import Callable
from dataclasses import dataclass

from brushcam.core.clock import SYSTEM_CLOCK, Clock
from brushcam.media.protocols import Chunk


@dataclass(frozen=True)
class VideoProgress:
    frames: int  # written so far
    seconds: float  # of wall-clock time so far
    fraction: float | None  # in 0..1; None if the source declares no duration
    resumed_frames: int = 0  # those of `frames` that an earlier run wrote
    worker_runtimes: str = ""  # the devices, backends and precisions that workers have used

    @property
    def fps(self) -> float:
        return (self.frames - self.resumed_frames) / self.seconds


class ProgressSink:
    """The `MediaSink` that calls `callback` after each frame. `total_seconds` is the source's duration, if known."""

    def __init__(
        self,
        callback: Callable[[VideoProgress], object] | None,
        total_seconds: float | None,
        clock: Clock = SYSTEM_CLOCK,
        resumed_frame_count: int = 0,
    ) -> None:
        self.worker_runtimes: set[str] = set()
        self._callback = callback
        self._total_seconds = total_seconds
        self._clock = clock
        self._start_time = clock.get_time()
        self._frame_count = self._resumed_frame_count = resumed_frame_count

    def write(self, chunk: Chunk) -> None:
        if chunk.frame:
            self.add_frames(1, float(chunk.frame.timestamp + chunk.frame.duration))

    def add_frames(self, frame_count: int, end_seconds: float) -> None:
        self._frame_count += frame_count
        if self._callback:
            fraction = min(1, end_seconds / self._total_seconds) if self._total_seconds else None
            self._callback(self._create_progress(fraction))

    def close(self) -> VideoProgress:
        """Return the progress of the finished render."""
        return self._create_progress(1.0)

    def _create_progress(self, fraction: float | None) -> VideoProgress:
        seconds = self._clock.get_time() - self._start_time
        runtimes = "; ".join(sorted(self.worker_runtimes))
        return VideoProgress(self._frame_count, seconds, fraction, self._resumed_frame_count, runtimes)
