"""Reporting the progress of a video render, and of a batch."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from brushcam.core.clock import SYSTEM_CLOCK, Clock
from brushcam.media.protocols import Chunk
from brushcam.pipeline.job import RenderJob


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


@dataclass(eq=False)
class ProgressSink:
    """The `MediaSink` that calls `callback` after each frame. `total_seconds` is the source's duration, if known."""

    callback: Callable[[VideoProgress], object] | None
    total_seconds: float | None
    clock: Clock = SYSTEM_CLOCK
    resumed_frame_count: int = 0

    def __post_init__(self) -> None:
        self.worker_runtimes: set[str] = set()
        self._start_time, self._frame_count = self.clock.get_time(), self.resumed_frame_count

    def write(self, chunk: Chunk) -> None:
        if chunk.frame:
            self.add_frames(1, float(chunk.frame.timestamp + chunk.frame.duration))

    def add_frames(self, frame_count: int, end_seconds: float) -> None:
        self._frame_count += frame_count
        if self.callback:
            fraction = min(1, end_seconds / self.total_seconds) if self.total_seconds else None
            self.callback(self._create_progress(fraction))

    def close(self) -> VideoProgress:
        """Return the progress of the finished render."""
        return self._create_progress(1.0)

    def _create_progress(self, fraction: float | None) -> VideoProgress:
        seconds = self.clock.get_time() - self._start_time
        runtimes = "; ".join(sorted(self.worker_runtimes))
        return VideoProgress(self._frame_count, seconds, fraction, self.resumed_frame_count, runtimes)


class BatchProgress:
    """The progress of several jobs, each weighted by its input's size. Any thread may update it."""

    def __init__(self, jobs: Sequence[RenderJob]) -> None:
        sizes = {job: path.stat().st_size if (path := Path(job.source)).is_file() else 0 for job in jobs}
        mean_size = max(1, sum(sizes.values()) / len(jobs))
        self._weights = {job: size or mean_size for job, size in sizes.items()}
        self._progress = dict.fromkeys(jobs, VideoProgress(0, 0, 0))
        self._start_time = time.perf_counter()
        self._lock = threading.Lock()

    def update_job(self, job: RenderJob, progress: VideoProgress | None) -> VideoProgress:
        """Return the progress of the batch. None means that `job` has ended, however it did."""
        with self._lock:
            self._progress[job] = progress or replace(self._progress[job], fraction=1)
            if progress and len(self._progress) == 1:
                return progress
            done = sum(self._weights[job] * (item.fraction or 0) for job, item in self._progress.items())
            return VideoProgress(
                sum(item.frames for item in self._progress.values()),
                time.perf_counter() - self._start_time,
                done / sum(self._weights.values()),
                sum(item.resumed_frames for item in self._progress.values()),
            )
