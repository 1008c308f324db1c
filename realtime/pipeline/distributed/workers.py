"""`WorkerPool`: the workers of a render, whatever runs them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any


class WorkerPool(ABC):
    """Any thread may use it."""

    def __init__(self, thread_count: int, is_cluster: bool = False, uses_gpus: bool = False) -> None:
        self.thread_count = thread_count  # of each worker
        self.is_cluster = is_cluster
        self.uses_gpus = uses_gpus
        self._jobs: set[object] = set()

    @abstractmethod
    def count_workers(self) -> int:
        """Return how many renders can run at once, which is at least 1."""

    @abstractmethod
    def store_value(self, value: Any) -> Any:
        """Return what stands for `value` among the arguments of any number of tasks."""

    @abstractmethod
    def submit_task(self, task: Callable[..., Any], *arguments: Any, may_use_gpu: bool = False) -> Future:
        """Call `task` on a worker, through `run_task`."""

    @abstractmethod
    def get_result(self, future: Future) -> Any:
        """Raises `BrushcamError` if the task failed."""

    @contextmanager
    def share_workers(self) -> Iterator[None]:
        """Around each job, so that concurrent ones together hold no more segments than a single one."""
        self._jobs.add(job := object())
        try:
            yield
        finally:
            self._jobs.remove(job)

    def count_workers_for_job(self) -> int:
        return max(1, self.count_workers() // max(1, len(self._jobs)))
