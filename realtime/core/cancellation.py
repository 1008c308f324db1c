"""Asking work to stop, and marking work that must finish before the process exits."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from brushcam.core.errors import CancelledError

_exit_blockers: set[object] = set()


class CancellationToken:
    """A flag that any thread or signal handler may set once, and that any thread may poll or wait for."""

    def __init__(self) -> None:
        self.is_cancelled = False
        # `threading.Event.set` takes a lock, so it can deadlock in a signal handler. `SimpleQueue.put` is reentrant.
        self._wakeups: SimpleQueue[None] = SimpleQueue()

    def cancel(self) -> None:
        self.is_cancelled = True
        self._wakeups.put(None)

    def wait(self, timeout_seconds: float | None = None) -> bool:
        """Block until the token is cancelled or the timeout expires, and return `is_cancelled`."""
        if not self.is_cancelled:
            with suppress(Empty):
                self._wakeups.get(timeout=timeout_seconds)
                self._wakeups.put(None)  # for the next waiting thread
        return self.is_cancelled

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise CancelledError("cancelled")


@contextmanager
def block_forced_exit() -> Iterator[None]:
    """Around work whose output would be lost if an interrupt's timeout terminated the process."""
    blocker = object()
    _exit_blockers.add(blocker)
    try:
        yield
    finally:
        _exit_blockers.discard(blocker)


def is_forced_exit_blocked() -> bool:
    return bool(_exit_blockers)
