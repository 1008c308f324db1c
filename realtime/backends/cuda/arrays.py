"""Arrays in GPU memory, and copies through pinned memory that do not block the host."""

import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from brushcam.backends.cuda.driver import Event, call_driver, get_stream, lock_streams, query_driver

_MAX_IDLE_SECONDS = 2
_MAX_INLINE_BYTES = 1 << 16  # the driver copies this much into its command buffer, without waiting
_MAX_PINNED_BYTES = 1 << 29  # pinned memory cannot be swapped, so results beyond this are copied out of it


@dataclass(eq=False, slots=True)
class _Block:
    pointer: int
    byte_count: int
    events: dict[int, Event] = field(default_factory=dict)  # the last use on each stream
    release_time: float = 0.0

    def is_idle(self) -> bool:
        return all(event.is_done() for event in self.events.values())


class _Pool:
    """Reuses memory, because the driver's allocations synchronize the GPU."""

    def __init__(self, allocate_name: str, free_name: str) -> None:
        self._allocate_name, self._free_name = allocate_name, free_name
        self._spare_blocks: dict[int, deque[_Block]] = defaultdict(deque)
        self.byte_count = 0

    def acquire_block(self, byte_count: int) -> _Block:
        blocks = self._spare_blocks[byte_count]
        if blocks and blocks[0].is_idle():
            blocks[0].events.clear()
            return blocks.popleft()
        deadline = time.monotonic() - _MAX_IDLE_SECONDS
        for blocks in list(self._spare_blocks.values()):
            while blocks and blocks[0].release_time < deadline and blocks[0].is_idle():
                self.byte_count -= blocks[0].byte_count
                call_driver(self._free_name, blocks.popleft().pointer)
        block = _Block(query_driver(self._allocate_name, max(1, byte_count)), byte_count)
        self.byte_count += byte_count
        return block

    def release_block(self, block: _Block, get_time: Any = time.monotonic) -> None:
        """Takes no lock, because a finalizer calls it."""
        block.release_time = get_time()
        self._spare_blocks[block.byte_count].append(block)


class _PooledArray:
    """Creating one needs `lock_streams`."""

    _pool: _Pool

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self._block = self._pool.acquire_block(prod(shape) * self.dtype.itemsize)
        self.pointer, self.byte_count = self._block.pointer, self._block.byte_count

    def __del__(self) -> None:
        if hasattr(self, "_block"):
            self._pool.release_block(self._block)

    def mark_used(self, event: Event) -> None:
        """Keep the memory from being reused before `event`."""
        self._block.events[event.stream] = event

    def _describe_memory(self) -> dict[str, Any]:
        return {"shape": self.shape, "typestr": self.dtype.str, "data": (self.pointer, False), "version": 3}


class _PinnedArray(_PooledArray):
    _pool = _Pool("cuMemAllocHost_v2", "cuMemFreeHost")
    __array_interface__ = property(_PooledArray._describe_memory)


class CudaArray(_PooledArray):
    """A contiguous array that is written once, by work that may still be queued. `np.asarray` waits for a copy."""

    _pool = _Pool("cuMemAlloc_v2", "cuMemFree_v2")
    __cuda_array_interface__ = property(_PooledArray._describe_memory)
    write_event: Event
    _download: tuple[_PinnedArray, Event] | None = None

    def mark_written(self, event: Event) -> None:
        self.write_event = event
        self.mark_used(event)

    def start_download(self) -> tuple[_PinnedArray, Event]:
        """On the writer's stream: on a shared one, a small download would wait behind an unfinished frame's."""
        with lock_streams():
            if self._download is None:
                pinned = _PinnedArray(self.shape, self.dtype)
                copy_memory(pinned.pointer, self.pointer, self.byte_count, self.write_event.stream)
                self._download = pinned, Event(self.write_event.stream)
                for array in (self, pinned):
                    array.mark_used(self._download[1])
            return self._download

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        pinned, event = self._download or self.start_download()
        self._download = None  # so that every result is a separate array
        event.wait_on_host()
        return np.array(pinned, copy=_PinnedArray._pool.byte_count > _MAX_PINNED_BYTES)


type Array = np.ndarray | CudaArray


def copy_memory(target_pointer: int, source_pointer: int, byte_count: int, stream: int) -> None:
    if byte_count:
        call_driver("cuMemcpyAsync", target_pointer, source_pointer, byte_count, stream)


def write_array(target: CudaArray, source: Array, stream: int) -> None:
    """Queue a copy on `stream`. The caller marks both arrays, if they are on the GPU."""
    if isinstance(source, CudaArray):
        source.write_event.wait_on_stream(stream)
        copy_memory(target.pointer, source.pointer, target.byte_count, stream)
    elif target.byte_count <= _MAX_INLINE_BYTES:
        contiguous = np.ascontiguousarray(source)
        copy_memory(target.pointer, contiguous.ctypes.data, target.byte_count, stream)
    else:
        pinned = _PinnedArray(source.shape, source.dtype)
        np.copyto(np.asarray(pinned), source)
        copy_memory(target.pointer, pinned.pointer, target.byte_count, stream)
        pinned.mark_used(Event(stream))


def upload_array(array: np.ndarray) -> CudaArray:
    """`array` may be modified as soon as this returns."""
    with lock_streams():
        uploaded, stream = CudaArray(array.shape, array.dtype), get_stream("upload")
        write_array(uploaded, array, stream)
        uploaded.mark_written(Event(stream))
    return uploaded


def start_download(array: Array) -> None:
    if isinstance(array, CudaArray):
        array.start_download()
