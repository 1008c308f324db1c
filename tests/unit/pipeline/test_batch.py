import pytest

from brushcam.core.errors import BrushcamError, CancelledError
from brushcam.pipeline.batch.runner import run_batch
from brushcam.pipeline.job import RenderJob

JOBS = [RenderJob(name, "-") for name in ("a", "b", "c")]


def run_with_errors(errors):
    def render_job(job):
        if job.source in errors:
            raise errors[job.source]
        return job.source.upper()

    return list(run_batch(JOBS, render_job, lambda source: {}, resume=False, overwrite=False))


def test_failed_job_does_not_stop_the_batch():
    errors = {"a": BrushcamError("damaged"), "b": KeyError("bug")}
    results = run_with_errors(errors)
    assert [(result.value, result.error) for result in results] == [
        (None, errors["a"]),
        (None, errors["b"]),
        ("C", None),
    ]
    assert errors["b"].__notes__ == ["while stylizing b"]


def test_cancellation_stops_the_batch():
    with pytest.raises(CancelledError):
        run_with_errors({"a": CancelledError()})
