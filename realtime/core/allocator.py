"""glibc returns large blocks to the system as they are freed, and faulting them in again is slow."""

import ctypes
import platform

_TRIM_THRESHOLD = -1
_MMAP_MAX = -4
_ARENA_MAX = -8
_MAX_ADAPTIVE_BYTES = 31 * 2**20


def raise_trim_threshold() -> None:
    """Keep a frame's temporary arrays in the heap. glibc keeps twice the largest block that was freed, up to 64 MiB."""
    bytes(_MAX_ADAPTIVE_BYTES)


def share_heap() -> None:
    """Let all threads reuse each other's freed frames, which saves 70 MB at 4K. Only for a command's own process."""
    _set_options({_ARENA_MAX: 1})


def keep_freed_memory() -> None:
    """Keep all of it, for commands that run large torch networks on the CPU. This overrides the process's settings."""
    _set_options({_TRIM_THRESHOLD: 2**31 - 1, _MMAP_MAX: 0, _ARENA_MAX: 1})


def _set_options(options: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in options.items():
            ctypes.CDLL(None).mallopt(option, value)
