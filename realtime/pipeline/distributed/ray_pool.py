"""The `WorkerPool` on Ray. Every use of Ray is in this file."""

import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from math import ceil, floor
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import ray
from ray._common.network_utils import build_address
from ray._private import ray_constants, services
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.exceptions import RayError, RayTaskError

from brushcam.backends.devices import RuntimeOptions
from brushcam.core.cancellation import block_forced_exit
from brushcam.core.errors import BrushcamError, format_error, wrap_errors
from brushcam.pipeline.distributed.segment_tasks import run_task
from brushcam.pipeline.distributed.worker_setup import describe_build
from brushcam.pipeline.distributed.workers import WorkerPool

_MAX_RETRIES = 5
_CONNECT_TIMEOUT_SECONDS = 5
_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0"}
_LOCAL_ENVIRONMENT = {
    ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # despite its name, it means loopback only on every system
    "RAY_AUTH_MODE": "token",
    "RAY_enable_metrics_collection": "0",
}


class RayPool(WorkerPool):
    """`worker_count` is None on a cluster, whose size may change."""

    def __init__(self, worker_count: int | None, thread_count: int, cpu_share: float, gpu_share: float) -> None:
        super().__init__(thread_count, is_cluster=worker_count is None, uses_gpus=gpu_share > 0)
        self._worker_count = worker_count
        self._cpu_share = cpu_share
        self._gpu_share = gpu_share
        self._build = describe_build()
        self._cpu_task = ray.remote(num_cpus=cpu_share, max_retries=_MAX_RETRIES)(run_task)
        self._gpu_task = ray.remote(num_cpus=cpu_share, num_gpus=gpu_share, max_retries=_MAX_RETRIES)(run_task)

    def count_workers(self) -> int:
        if self._worker_count:
            return self._worker_count
        resources = ray.cluster_resources()
        return max(1, int(resources.get("GPU", 0) if self.uses_gpus else resources.get("CPU", 0) / self._cpu_share))

    def store_value(self, value: Any) -> Any:
        with wrap_errors("cannot send a segment to the workers", RayError):
            return ray.put(value)

    def submit_task(self, task: Callable[..., Any], *arguments: Any, may_use_gpu: bool = False) -> Future:
        remote_task = self._gpu_task if may_use_gpu and self.uses_gpus else self._cpu_task
        return remote_task.remote(self._build, task, *arguments).future()

    def get_result(self, future: Future) -> Any:
        try:
            return future.result()
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, BrushcamError):
                raise BrushcamError(str(cause)) from error
            reason = str(cause).strip().rpartition("\n")[2] or format_error(cause)
            advice = f" (every node needs brushcam {self._build})" if self.is_cluster else ""
            raise BrushcamError(f"a worker failed: {type(cause).__name__}: {reason}{advice}") from error


@contextmanager
def start_local_instance(worker_count: int, options: RuntimeOptions) -> Iterator[WorkerPool]:
    """Start Ray on the loopback interface, and afterward stop it and delete its files."""
    core_count = os.process_cpu_count() or 1
    with ExitStack() as stack:
        # Ray puts sockets there, whose paths are limited to about 100 bytes.
        parent = os.environ.get("RAY_TMPDIR", "/tmp" if os.name == "posix" else None)
        with wrap_errors("cannot create Ray's temporary directory"):
            directory = stack.enter_context(TemporaryDirectory(None, "brushcam-", parent, ignore_cleanup_errors=True))
        # A token of its own keeps other users out, and keeps Ray from storing one in the home directory.
        stack.enter_context(patch.dict(os.environ, _LOCAL_ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex()))
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # That process queries cloud metadata addresses even with usage reports off, and tasks do not need it.
        stack.enter_context(patch.object(Node, "start_api_server"))
        arguments = {"num_cpus": worker_count, "include_dashboard": False, "_temp_dir": directory}
        stack.enter_context(_initialize_ray("local", resources={"TPU": 0}, **arguments))  # finding TPUs does so too
        gpu_count = _count_gpus(options)
        gpu_share = floor(1000 / ceil(worker_count / gpu_count)) / 1000 if gpu_count else 0
        yield RayPool(worker_count, options.threads or max(1, core_count // worker_count), 1, gpu_share)


@contextmanager
def connect_to_cluster(host: str, port: int, options: RuntimeOptions) -> Iterator[WorkerPool]:
    """This machine must be a node of the cluster. A worker has one GPU if there are any, and `options.threads` CPUs."""
    address = build_address(host, port)
    # Ray itself would retry for minutes.
    with (
        wrap_errors(f"cannot reach the cluster at {address}"),
        socket.create_connection((host, port), _CONNECT_TIMEOUT_SECONDS) as connection,
    ):
        own_address = connection.getsockname()[0]
    # Ray would find that address by routing to a public DNS server.
    with (
        patch.object(services, "node_ip_address_from_perspective", return_value=own_address),
        _initialize_ray(address),
    ):
        uses_gpus = _count_gpus(options) > 0
        resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        resources = [node for node in resources if node.get("GPU") or not uses_gpus]
        cpus_per_gpu = min(node.get("CPU", 0) // node["GPU"] for node in resources) if uses_gpus else 1
        thread_count = options.threads or max(1, int(cpus_per_gpu) - 1)  # one CPU is left for tracking the camera
        if not any(node.get("CPU", 0) >= thread_count for node in resources):
            raise BrushcamError(
                f"no node of the cluster at {address} has {thread_count} CPUs: lower threads", "threads"
            )
        yield RayPool(None, thread_count, thread_count, int(uses_gpus))


@contextmanager
def _initialize_ray(address: str, **options: Any) -> Iterator[None]:
    if ray.is_initialized():
        raise BrushcamError("this process is already connected to Ray: call ray.shutdown() first")
    handler = signal.getsignal(signal.SIGTERM)
    with patch.dict(os.environ, _ENVIRONMENT):
        try:
            context = "cannot start Ray" if address == "local" else f"cannot join the cluster at {address}"
            with wrap_errors(context, Exception):  # Ray raises that class itself
                ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, **options)
            if threading.current_thread() is threading.main_thread() and handler is not None:
                signal.signal(signal.SIGTERM, handler)  # Ray has replaced it
            yield
        finally:
            with block_forced_exit():
                ray.shutdown()


def _count_gpus(options: RuntimeOptions) -> int:
    may_use_gpu = options.device in ("auto", "cuda") and options.precision != "int8"
    return int(ray.cluster_resources().get("GPU", 0)) if may_use_gpu else 0
