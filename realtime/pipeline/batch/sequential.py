"""Running several jobs. One that fails does not stop the rest."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from brushcam.core.errors import BrushcamError, CancelledError, OutputExistsError, wrap_errors
from brushcam.core.files import OVERWRITE_ADVICE, check_input
from brushcam.media.sequence_pattern import expand_pattern, parse_pattern
from brushcam.pipeline.batch.resume import find_mismatch, record_output
from brushcam.pipeline.checkpoint.directory import has_checkpoint
from brushcam.pipeline.job import RenderJob


@dataclass(frozen=True)
class JobResult[Value]:
    job: RenderJob
    value: Value | None = None  # what `render_job` returned
    error: Exception | None = None
    is_skipped: bool = False


def run_batch[Value](
    jobs: Iterable[RenderJob], render_job: Callable[[RenderJob], Value], *, resume: bool, overwrite: bool
) -> Iterator[JobResult[Value]]:
    """Yield the result of each job as it ends. With `resume`, a job whose output is finished is skipped.

    `CancelledError` ends the batch. Any other exception becomes the job's `error`.
    """
    for job in jobs:
        try:
            result = _run_job(job, render_job, resume, overwrite)
        except CancelledError:
            raise
        except Exception as error:
            if not isinstance(error, BrushcamError):
                error.add_note(f"while stylizing {job.source}")
            result = JobResult(job, error=error)
        yield result


def _run_job[Value](
    job: RenderJob, render_job: Callable[[RenderJob], Value], resume: bool, overwrite: bool
) -> JobResult[Value]:
    if resume and _is_finished(job, overwrite):
        return JobResult(job, is_skipped=True)
    if job.creates_directory:
        _check_source(Path(job.source))
        output_directory = Path(job.output).parent
        with wrap_errors(f"cannot create {output_directory}"):
            output_directory.mkdir(parents=True, exist_ok=True)
    value = render_job(job)
    if isinstance(job.output, Path):
        record_output(job.source, job.output)
    return JobResult(job, value)


def _check_source(path: Path) -> None:
    if pattern := parse_pattern(path):
        pattern.find_input_files()
    else:
        check_input(path)


def _is_finished(job: RenderJob, overwrite: bool) -> bool:
    if not (isinstance(job.output, Path) and any(path.is_file() for path in expand_pattern(job.output))):
        return False
    if has_checkpoint(job.output):  # the files are part of that render, or are what it replaces
        return False
    if isinstance(job.source, Path):
        _check_source(job.source)
    mismatch = find_mismatch(job.source, job.output)
    if mismatch and not overwrite:
        raise OutputExistsError(f"{job.output} is not the result for {job.source}, as {mismatch}: {OVERWRITE_ADVICE}")
    return mismatch is None
