"""`Workers`: background threads for the frame path."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class Workers:
    """With one thread, tasks run in order."""

    def __init__(self, name: str, thread_count: int = 1) -> None:
        self._executor = ThreadPoolExecutor(thread_count, name)

    def submit[Result](self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        try:
            return self._executor.submit(function, *arguments)
        except RuntimeError as error:
            if "shutdown" not in str(error):
                raise
            # The main thread has returned, which ends every executor, but not the caller's thread.
            return wrap_result(function(*arguments))


def wrap_result[Result](result: Result) -> Future[Result]:
    future: Future[Result] = Future()
    future.set_result(result)
    return future
