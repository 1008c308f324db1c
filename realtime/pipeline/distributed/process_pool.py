"""The `WorkerPool` of processes on this machine."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from itertools import cycle
from types import ModuleType
from typing import Any

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.engine.stylizer import Stylizer
from brushcam.media.encode.encoder import SOFTWARE_ENCODER
from brushcam.pipeline.distributed.pool import MAX_RETRIES, WorkerPool

_MAX_HARDWARE_ENCODERS = 6  # GeForce drivers allow 8 to 12 sessions, and other programs may hold some
_GPU_VARIABLE = "CUDA_VISIBLE_DEVICES"

_setup: Any = None  # in a worker, the last one that it received


class ProcessPool(WorkerPool):
    """Each thread owns an executor of one process, because the death of a process breaks its whole executor."""

    def __init__(self, worker_count: int, stylizer: Stylizer, job_count: int) -> None:
        thread_count = stylizer.runtime_options.threads or max(1, (os.process_cpu_count() or 1) // worker_count)
        encoder_count = worker_count + min(job_count, worker_count + 1)  # the driver opens one for each running job
        encoder_name = SOFTWARE_ENCODER if encoder_count > _MAX_HARDWARE_ENCODERS else None
        super().__init__(thread_count, stylizer.model.runtime.device == "cuda", encoder_name)
        self._worker_count = worker_count
        self._local, self._lock, self._is_closed = threading.local(), threading.Lock(), False
        self._processes: list[ProcessPoolExecutor] = []
        gpu_ids = cycle(_list_gpu_ids() if self.uses_gpus else [None])
        self._rendering = ThreadPoolExecutor(worker_count, initializer=lambda: self._reset_thread(next(gpu_ids)))
        self._tracking = ThreadPoolExecutor(min(job_count, worker_count), initializer=lambda: self._reset_thread(None))

    def count_workers(self) -> int:
        return self._worker_count

    def submit_task(self, task: Callable[..., Any], setup: Any, *arguments: Any, is_tracking: bool = False) -> Future:
        return (self._tracking if is_tracking else self._rendering).submit(self._retry_task, task, setup, arguments)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for process in self._processes:
            process.kill_workers()
        for executor in (self._rendering, self._tracking):
            executor.shutdown(cancel_futures=True)

    def _reset_thread(self, gpu_id: str | None) -> None:
        self._local.gpu_id, self._local.process, self._local.setup = gpu_id, None, None

    def _retry_task(self, task: Callable[..., Any], setup: Any, arguments: tuple[Any, ...]) -> Any:
        local = self._local
        for _ in range(1 + MAX_RETRIES):
            with suppress(BrokenProcessPool):
                local.process = local.process or self._start_process(local.gpu_id)
                new_setup, local.setup = None if setup is local.setup else setup, setup
                return local.process.submit(_run_task, task, new_setup, *arguments).result()
            self._reset_thread(local.gpu_id)
        raise BrushcamError(f"a worker died {1 + MAX_RETRIES} times, perhaps out of memory: lower workers", "workers")

    def _start_process(self, gpu_id: str | None) -> ProcessPoolExecutor:
        with self._lock, wrap_errors("cannot start a worker"):
            if self._is_closed:
                raise BrokenProcessPool
            self._processes.append(process := ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            # The new process would import the caller's script, and so run it again. No task needs it.
            main_module, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
            try:
                process.submit(_initialize_worker, gpu_id)
            finally:
                sys.modules["__main__"] = main_module
        return process


def _list_gpu_ids() -> list[str | None]:
    if visible_ids := os.environ.get(_GPU_VARIABLE):
        return [*visible_ids.split(",")]
    with suppress(OSError):
        query = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True)
        return [gpu_id for gpu_id in query.stdout.decode().split() if gpu_id.startswith("GPU-")] or [None]
    return [None]


def _initialize_worker(gpu_id: str | None) -> None:
    """Leave Ctrl-C to the driver, and exit if that is killed."""

    def exit_with_driver() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_driver, daemon=True).start()
    if gpu_id:
        os.environ[_GPU_VARIABLE] = gpu_id


def _run_task(task: Callable[..., Any], new_setup: Any, *arguments: Any) -> Any:
    global _setup
    _setup = new_setup or _setup
    return task(_setup, *arguments)
