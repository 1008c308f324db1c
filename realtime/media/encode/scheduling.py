"""Undoing an encoder's change of the scheduling policy."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def preserve_scheduling_policy() -> Iterator[None]:
    """Give this thread, and the threads that the block starts, the policy that this thread had before.

    Opened by root on Linux, as in a container, SVT-AV1 makes them real-time. They and every later child process
    would then starve the rest of the machine.
    """
    if sys.platform != "linux":
        yield
        return
    policy, parameters = os.sched_getscheduler(0), os.sched_getparam(0)
    earlier_ids = {thread.id for thread in psutil.Process().threads()}
    try:
        yield
    finally:
        new_ids = {thread.id for thread in psutil.Process().threads()} - earlier_ids
        for thread_id in (*new_ids, 0):
            with suppress(ProcessLookupError):
                if os.sched_getscheduler(thread_id) != policy:
                    os.sched_setscheduler(thread_id, policy, parameters)
