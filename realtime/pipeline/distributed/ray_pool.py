"""The `WorkerPool` on an existing Ray cluster. Every use of Ray is in this file, and none starts a node."""

import logging
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from brushcam.backends.devices import RuntimeOptions
from brushcam.core.cancellation import block_forced_exit
from brushcam.core.errors import BrushcamError, format_error, wrap_errors
from brushcam.media.encode.encoder import SOFTWARE_ENCODER
from brushcam.pipeline.distributed.pool import MAX_RETRIES, WorkerPool
from brushcam.pipeline.distributed.worker_setup import describe_build, resolve_device, run_on_node

_CONNECT_TIMEOUT_SECONDS = 5


class RayPool(WorkerPool):
    """A worker has `options.threads` CPUs, and one GPU if the nodes have any that CUDA runs on."""

    def __init__(self, options: RuntimeOptions) -> None:
        self._remote_task = ray.remote(max_retries=MAX_RETRIES)(run_on_node)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpu_nodes = [node for node in nodes if node.get("GPU") and options.device in ("auto", "cuda")]
        # Ray also counts Apple, AMD and Intel GPUs.
        uses_gpus = bool(gpu_nodes) and self.get_result(self._submit(0, 1, resolve_device, options)) == "cuda"
        cpus_per_gpu = min(node.get("CPU", 0) // node["GPU"] for node in gpu_nodes) if uses_gpus else 1
        thread_count = options.threads or max(1, int(cpus_per_gpu) - 1)
        self._tracking_cpu_count = int(cpus_per_gpu > thread_count)  # the spare one, or none so that it never waits
        if not any(node.get("CPU", 0) >= thread_count for node in (gpu_nodes if uses_gpus else nodes)):
            raise BrushcamError(f"no node of the cluster has {thread_count} CPUs: lower threads", "threads")
        super().__init__(thread_count, uses_gpus, SOFTWARE_ENCODER)  # a node may lack this machine's hardware encoder

    def count_workers(self) -> int:
        resources = ray.cluster_resources()
        return max(1, int(resources.get("GPU", 0) if self.uses_gpus else resources.get("CPU", 0) / self.thread_count))

    def submit_task(self, task: Callable[..., Any], setup: Any, *arguments: Any, is_tracking: bool = False) -> Future:
        cpu_count = self._tracking_cpu_count if is_tracking else self.thread_count
        return self._submit(cpu_count, int(self.uses_gpus and not is_tracking), task, setup, *arguments)

    def store_setup(self, setup: Any) -> Any:
        with wrap_errors("cannot send the styles to the workers", RayError):
            return ray.put(setup)

    def get_result(self, future: Future) -> Any:
        try:
            return future.result()
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, BrushcamError):
                raise BrushcamError(str(cause)) from error
            reason = str(cause).strip().rpartition("\n")[2] or format_error(cause)
            advice = f"every node needs brushcam {describe_build()}"
            raise BrushcamError(f"a worker failed: {type(cause).__name__}: {reason} ({advice})") from error

    def _submit(self, cpu_count: int, gpu_count: int, *arguments: Any) -> Future:
        with wrap_errors("cannot send a segment to the workers", RayError):
            task = self._remote_task.options(num_cpus=cpu_count, num_gpus=gpu_count)
            return task.remote(describe_build(), *arguments).future()


@contextmanager
def connect_to_cluster(address: str, host_and_port: tuple[str, int], options: RuntimeOptions) -> Iterator[WorkerPool]:
    """This machine must be a node of the cluster."""
    with wrap_errors(f"cannot reach the cluster at {address}"):  # Ray itself would retry for minutes
        socket.create_connection(host_and_port, _CONNECT_TIMEOUT_SECONDS).close()
    if ray.is_initialized():
        raise BrushcamError("this process is already connected to Ray: call ray.shutdown() first")
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with wrap_errors(f"cannot join the cluster at {address}", Exception):  # Ray raises that class itself
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
        if threading.current_thread() is threading.main_thread() and handler is not None:
            signal.signal(signal.SIGTERM, handler)  # Ray has replaced it
        yield RayPool(options)
    finally:
        with block_forced_exit():
            ray.shutdown()
