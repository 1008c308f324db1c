"""Running the jobs of a batch at the same time, so that short files also keep every worker busy."""

import os
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace

from brushcam.pipeline.batch.sequential import JobResult, run_batch
from brushcam.pipeline.job import RenderJob
from brushcam.pipeline.progress import VideoProgress

_MAX_CONCURRENT_JOBS = 16  # each has a decoder and an encoder open in this process


def run_concurrent_batch[Value](
    jobs: Sequence[RenderJob],
    render_job: Callable[[RenderJob], Value],
    worker_count: int,
    *,
    resume: bool,
    overwrite: bool,
) -> Generator[JobResult[Value]]:
    """Like `run_batch`. Closing the generator waits for the running jobs, so cancel their token first."""

    def run_job(job: RenderJob) -> JobResult[Value]:
        (result,) = run_batch([job], render_job, resume=resume, overwrite=overwrite)
        return result

    if len(jobs) == 1:  # on this thread, so that an interruption's notes reach the user
        yield run_job(jobs[0])
        return
    executor = ThreadPoolExecutor(min(worker_count + 1, _MAX_CONCURRENT_JOBS))
    try:
        for future in as_completed([executor.submit(run_job, job) for job in jobs]):
            yield future.result()
    finally:
        executor.shutdown(cancel_futures=True)


class BatchProgress:
    """The progress of several jobs, each weighted by its input's size. Any thread may update it."""

    def __init__(self, jobs: Sequence[RenderJob]) -> None:
        sizes = {job: os.path.getsize(job.source) if os.path.isfile(job.source) else 0 for job in jobs}  # noqa: PTH113, PTH202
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
