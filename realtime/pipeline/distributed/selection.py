"""Opening the `WorkerPool` that the options select. Importing this does not need Ray."""

import os
import sys
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from urllib.parse import urlsplit

from brushcam.core.errors import BrushcamError, InvalidArgumentError, require_extra
from brushcam.core.validation import check_number
from brushcam.engine.stylizer import Stylizer
from brushcam.pipeline.distributed.pool import WorkerPool
from brushcam.pipeline.distributed.process_pool import ProcessPool

MAX_WORKERS = 1024


def check_worker_options(workers: int | WorkerPool | None, cluster: str | None) -> None:
    """Raises `InvalidArgumentError`."""
    if workers is not None and cluster is not None:
        message = "give workers or cluster and not both: a cluster's size decides its workers"
        raise InvalidArgumentError(message, "workers", "cluster")
    if cluster is not None:
        _parse_address(cluster)
    elif not (workers is None or isinstance(workers, WorkerPool)):
        check_number("workers", workers, 1, MAX_WORKERS, is_integer=True)


def open_worker_pool(
    workers: int | WorkerPool | None, cluster: str | None, stylizer: Stylizer, job_count: int = 1
) -> AbstractContextManager[WorkerPool]:
    """`job_count` renders may share it. A pool that is already open stays open. Raises `BrushcamError`."""
    if isinstance(workers, WorkerPool):
        return nullcontext(workers)
    if cluster is None:
        return closing(ProcessPool(int(workers or 1), stylizer, job_count))
    # Ray reads these as it is imported. Under `uv run`, it would send the working directory to the cluster.
    if "UV" in os.environ and "ray" in sys.modules and os.environ.get("RAY_ENABLE_UV_RUN_RUNTIME_ENV") != "0":
        raise BrushcamError("Ray would upload this directory: set RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 before importing it")
    os.environ.update(RAY_ENABLE_UV_RUN_RUNTIME_ENV="0", RAY_USAGE_STATS_ENABLED="0")
    with require_extra("cluster", "rendering on a cluster"):
        from brushcam.pipeline.distributed.ray_pool import connect_to_cluster
    return connect_to_cluster(cluster, _parse_address(cluster), stylizer.runtime_options)


def _parse_address(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    raise InvalidArgumentError(f"cluster must be the HOST:PORT of a Ray head node, not {address!r:.60}", "cluster")
