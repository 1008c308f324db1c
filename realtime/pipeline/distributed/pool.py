"""`WorkerPool`: the workers of a render, in local processes or on a Ray cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

MAX_RETRIES = 5  # of a task whose worker dies


@dataclass(eq=False)
class WorkerPool(ABC):
    """Any thread may use it."""

    thread_count: int  # of each worker
    uses_gpus: bool
    encoder_name: str | None  # as `VideoEncoder` takes it
    jobs: list[object] = field(default_factory=list)  # the renders that share the workers

    @abstractmethod
    def count_workers(self) -> int:
        """Return how many segments can be rendered at once, which is at least 1."""

    @abstractmethod
    def submit_task(self, task: Callable[..., Any], setup: Any, *arguments: Any, is_tracking: bool = False) -> Future:
        """Call `task` with `setup`, which is from `store_setup`, and `arguments`. Tracking waits for no render."""

    def store_setup(self, setup: Any) -> Any:
        """Return what stands for `setup` in any number of tasks, so that each worker receives it once."""
        return setup

    def get_result(self, future: Future) -> Any:
        """Raises `BrushcamError` if the task failed."""
        return future.result()
