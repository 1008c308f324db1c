import threading
from itertools import count
from queue import Empty, Queue

import pytest

from brushcam.core.queues import LatestValueQueue, Prefetcher


def test_latest_value_queue_keeps_the_last_item_and_counts_drops():
    queue = LatestValueQueue()
    for item in range(5):
        queue.put(item)
    assert (queue.get_nowait(), queue.dropped_count) == (4, 4)
    with pytest.raises(Empty):
        queue.get_nowait()


def test_prefetcher_raises_after_the_items_that_precede_the_error():
    def generate_items():
        yield from range(5)
        raise KeyError("source")

    items = []
    with pytest.raises(KeyError, match="source"):
        items.extend(Prefetcher(generate_items(), Queue(2)))
    assert items == list(range(5))


def test_stop_unblocks_the_producer_and_closes_its_generator():
    closed = threading.Event()

    def generate_items():
        try:
            yield from count()
        finally:
            closed.set()

    prefetcher = Prefetcher(generate_items(), Queue(1))
    assert prefetcher.get_item(10) == 0
    prefetcher.stop()
    assert closed.wait(10)
    assert list(prefetcher) == []
