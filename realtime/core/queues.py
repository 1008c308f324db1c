"""Queues between the threads of a pipeline."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from queue import Empty, Queue, ShutDown


class LatestValueQueue[Item](Queue[Item]):
    """A queue of one item, for one producer. `put` replaces an unread item by `merge_items(old, new)`."""

    def __init__(self, merge_items: Callable[[Item, Item], Item] = lambda old, new: new) -> None:
        super().__init__()
        self._merge_items = merge_items
        self.dropped_count = 0

    def put(self, item: Item, block: bool = True, timeout: float | None = None) -> None:
        with suppress(Empty):
            item = self._merge_items(self.get_nowait(), item)
            self.dropped_count += 1
        super().put(item)


class Prefetcher[Item]:
    """Runs the generator `items` on a new thread, which puts them in `queue` and closes the generator at the end."""

    def __init__(self, items: Generator[Item], queue: Queue[Item]) -> None:
        self.queue = queue
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._produce_items, args=[items], daemon=True)
        self._thread.start()

    def get_item(self, timeout_seconds: float | None = None) -> Item:
        """Raises `queue.Empty` on timeout. After the last item, raises the generator's error or `queue.ShutDown`."""
        try:
            return self.queue.get(timeout=timeout_seconds)
        except ShutDown:
            if self._error is None:
                raise
        raise self._error

    def __iter__(self) -> Iterator[Item]:
        with suppress(ShutDown):
            while True:
                yield self.get_item()

    def stop(self) -> None:
        """Discard the queued items and unblock the consumer. The thread ends at its next item."""
        self.queue.shutdown(immediate=True)

    def join(self, timeout_seconds: float | None = None) -> None:
        self._thread.join(timeout_seconds)

    def _produce_items(self, items: Generator[Item]) -> None:
        try:
            with suppress(ShutDown), closing(items):
                for item in items:
                    self.queue.put(item)
                    del item  # or else its frames would stay in memory while the next are made
        except BaseException as error:
            self._error = error
        finally:
            self.queue.shutdown()
