"""Opening a `WorkerPool`: on a private Ray instance, or on an existing cluster. Importing this does not need Ray."""

from contextlib import AbstractContextManager, nullcontext
from urllib.parse import urlsplit

from brushcam.backends.devices import RuntimeOptions
from brushcam.core.errors import InvalidArgumentError, require_extra
from brushcam.core.validation import check_number
from brushcam.pipeline.distributed.workers import WorkerPool

MAX_WORKERS = 1024


def check_worker_options(workers: int | WorkerPool | None, cluster: str | None) -> None:
    """Raises `InvalidArgumentError`."""
    if workers is not None and cluster is not None:
        raise InvalidArgumentError(
            "give workers or cluster and not both: a cluster's size decides its workers", "workers", "cluster"
        )
    if cluster is not None:
        _parse_address(cluster)
    elif not (workers is None or isinstance(workers, WorkerPool)):
        check_number("workers", workers, 1, MAX_WORKERS, is_integer=True)


def open_worker_pool(
    workers: int | WorkerPool | None, cluster: str | None, options: RuntimeOptions
) -> AbstractContextManager[WorkerPool]:
    """A pool that is already open stays open. Raises `BrushcamError`."""
    if isinstance(workers, WorkerPool):
        return nullcontext(workers)
    with require_extra("cluster", "rendering on workers"):
        from brushcam.pipeline.distributed.ray_pool import connect_to_cluster, start_local_instance
    if cluster is not None:
        return connect_to_cluster(*_parse_address(cluster), options)
    assert workers
    return start_local_instance(int(workers), options)


def _parse_address(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if isinstance(address, str) and parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise InvalidArgumentError(f"cluster must be the HOST:PORT of a Ray head node, not {address!r:.60}", "cluster")
