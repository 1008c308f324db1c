"""glibc returns large blocks to the system as they are freed, and faulting them in again is slow."""

import ctypes
import platform

import numpy as np

_TRIM_THRESHOLD = -1
_MMAP_MAX = -4
_ARENA_MAX = -8
_MAX_ADAPTIVE_BYTES = 31 * 2**20


def raise_trim_threshold() -> None:
    """Keep a frame's temporary arrays in the heap. glibc keeps twice the largest block that was freed, up to 64 MiB."""
    np.empty(_MAX_ADAPTIVE_BYTES, np.uint8)


def keep_freed_memory() -> None:
    """Keep all of it, for commands that run large torch networks on the CPU. This overrides the process's settings."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in ((_TRIM_THRESHOLD, 2**31 - 1), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(setting, value)
