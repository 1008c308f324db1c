"""The calls of the CUDA driver that ONNX Runtime's Python interface lacks: streams, events and graph capture."""

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_char_p, c_void_p
from functools import cache
from typing import Any

from brushcam.core.errors import BrushcamError

_NOT_READY = 600
_STREAM_NON_BLOCKING = 1
_EVENT_DISABLE_TIMING = 2
_CAPTURE_MODE_RELAXED = 2  # in the default mode, another thread's allocation fails, such as a hardware encoder's

_stream_lock = threading.RLock()
_spare_events: list[int] = []


class CudaError(BrushcamError):
    """A call of the driver failed."""


@cache
def load_driver() -> Any:
    """Raises `OSError` if there is no NVIDIA driver."""
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def call_driver(name: str, *arguments: Any) -> bool:
    """Return False if the work asked about is not done. Integers are passed with the width of a pointer."""
    function = getattr(load_driver(), name)
    status = function(*[c_void_p(value) if isinstance(value, int) else value for value in arguments])
    if status not in (0, _NOT_READY):
        description = c_char_p()
        load_driver().cuGetErrorString(status, byref(description))
        raise CudaError(f"{name} failed: {(description.value or b'unknown error').decode()}")
    return not status


def query_driver(name: str, *arguments: Any) -> int:
    """For a function that returns a handle or a number in its first argument."""
    result = c_void_p()
    call_driver(name, byref(result), *arguments)
    return result.value or 0


@cache
def _retain_context() -> int:
    call_driver("cuInit", 0)
    return query_driver("cuDevicePrimaryCtxRetain", 0)


@contextmanager
def use_context() -> Iterator[None]:
    """Make the first GPU's primary context current, which ONNX Runtime and torch share."""
    call_driver("cuCtxPushCurrent_v2", _retain_context())
    try:
        yield
    finally:
        query_driver("cuCtxPopCurrent_v2")


@contextmanager
def lock_streams() -> Iterator[None]:
    """Hold this to queue work. A stream that is being captured would record another thread's work too."""
    with _stream_lock, use_context():
        yield


@cache
def get_stream(name: str) -> int:
    """Work on one stream runs in order, and work on different streams overlaps."""
    with use_context():
        return query_driver("cuStreamCreate", _STREAM_NON_BLOCKING)


class Event:
    """The work that has been queued on `stream` so far."""

    def __init__(self, stream: int) -> None:
        self.stream = stream
        self._handle = _spare_events.pop() if _spare_events else query_driver("cuEventCreate", _EVENT_DISABLE_TIMING)
        call_driver("cuEventRecord", self._handle, stream)

    def __del__(self, recycle_handle: Callable[[int], None] = _spare_events.append) -> None:
        if hasattr(self, "_handle"):
            recycle_handle(self._handle)

    def is_done(self) -> bool:
        return call_driver("cuEventQuery", self._handle)

    def wait_on_host(self) -> None:
        with use_context():
            call_driver("cuEventSynchronize", self._handle)

    def wait_on_stream(self, stream: int) -> None:
        if stream != self.stream:
            call_driver("cuStreamWaitEvent", stream, self._handle, 0)


class CapturedWork:
    """What `queue_work` queues on `stream`, recorded as a CUDA graph. Raises if that work waits for the host."""

    def __init__(self, stream: int, queue_work: Callable[[], object]) -> None:
        self._stream, graph = stream, c_void_p()
        self._queue_work = queue_work  # keeps the memory that the graph uses
        call_driver("cuStreamBeginCapture_v2", stream, _CAPTURE_MODE_RELAXED)
        try:
            queue_work()
        finally:
            call_driver("cuStreamEndCapture", stream, byref(graph))
        self._handle = query_driver("cuGraphInstantiateWithFlags", graph, 0)
        call_driver("cuGraphDestroy", graph)
        weakref.finalize(self, _destroy_graph, self._handle).atexit = False

    def __call__(self) -> None:
        call_driver("cuGraphLaunch", self._handle, self._stream)


def _destroy_graph(handle: int) -> None:
    with suppress(CudaError), use_context():
        call_driver("cuGraphExecDestroy", handle)
