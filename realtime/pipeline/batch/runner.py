"""Running several jobs. One that fails does not stop the rest."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from brushcam.core.errors import BrushcamError, CancelledError, OutputExistsError, wrap_errors
from brushcam.core.files import OVERWRITE_ADVICE, check_input
from brushcam.media.sequence_pattern import expand_pattern, parse_pattern
from brushcam.pipeline.batch.records import find_mismatch, record_output
from brushcam.pipeline.checkpoint.directory import has_checkpoint
from brushcam.pipeline.checkpoint.fingerprint import Fingerprint
from brushcam.pipeline.job import RenderJob

_MAX_CONCURRENT_JOBS = 16  # each has a decoder and an encoder open in this process


@dataclass(frozen=True)
class JobResult[Value]:
    job: RenderJob
    value: Value | None = None  # what `render_job` returned
    error: Exception | None = None
    is_skipped: bool = False


def run_batch[Value](
    jobs: Sequence[RenderJob],
    render_job: Callable[[RenderJob], Value],
    describe_source: Callable[[Path | str], Fingerprint],
    *,
    resume: bool,
    overwrite: bool,
    worker_count: int = 0,
) -> Generator[JobResult[Value]]:
    """Yield the result of each job as it ends. With `resume`, one whose output has its fingerprint is skipped.

    `CancelledError` ends the batch. Any other exception becomes the job's `error`. With a `worker_count`, jobs run
    concurrently, and closing the generator waits for the running ones, so cancel their token first.
    """

    def run_job(job: RenderJob) -> JobResult[Value]:
        if not isinstance(job.output, Path):
            return JobResult(job, render_job(job))
        # With a checkpoint, the files are part of that render, or are what it replaces.
        may_skip = resume and any(map(Path.is_file, expand_pattern(job.output))) and not has_checkpoint(job.output)
        if pattern := parse_pattern(job.source):
            pattern.find_input_files()
        elif isinstance(job.source, Path) and (may_skip or job.creates_directory):
            check_input(job.source)
        fingerprint = describe_source(job.source)  # first, as the source may be edited during the render
        if may_skip:
            if not (mismatch := find_mismatch(job.output, fingerprint)):
                return JobResult(job, is_skipped=True)
            if not overwrite:
                problem = f"{job.output} is not the result for {job.source}, as {mismatch}"
                raise OutputExistsError(f"{problem}: {OVERWRITE_ADVICE}")
        if job.creates_directory:
            with wrap_errors(f"cannot create {job.output.parent}"):
                job.output.parent.mkdir(parents=True, exist_ok=True)
        value = render_job(job)
        record_output(job.output, fingerprint)
        return JobResult(job, value)

    def try_job(job: RenderJob) -> JobResult[Value]:
        try:
            return run_job(job)
        except CancelledError:
            raise
        except Exception as error:
            if not isinstance(error, BrushcamError):
                error.add_note(f"while stylizing {job.source}")
            return JobResult(job, error=error)

    if len(jobs) == 1 or not worker_count:  # on this thread, so that an interruption's notes reach the user
        yield from map(try_job, jobs)
        return
    executor = ThreadPoolExecutor(min(worker_count + 1, _MAX_CONCURRENT_JOBS))
    try:
        yield from (future.result() for future in as_completed([executor.submit(try_job, job) for job in jobs]))
    finally:
        executor.shutdown(cancel_futures=True)
