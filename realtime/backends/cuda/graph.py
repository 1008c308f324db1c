"""Replaying a function on CUDA as one graph: launching its small kernels one by one takes longer than they run."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numpy.typing import DTypeLike

from brushcam.backends.cuda.arrays import Array, CudaArray, copy_memory, write_array
from brushcam.backends.cuda.driver import Event, get_stream, lock_streams
from brushcam.backends.devices import cuda_capture_lock
from brushcam.core.errors import format_error

RUNS_BEFORE_CAPTURE = 2  # capturing costs more than it saves on a still image
_MAX_BINDINGS = 8  # the insets of a letterbox alternate with its active area

logger = logging.getLogger(__name__)


class Output(NamedTuple):
    """Contiguous GPU memory that belongs to a backend."""

    pointer: int
    shape: tuple[int, ...]
    dtype: DTypeLike
    owner: object  # keeps the memory alive


@dataclass
class _Binding:
    """The buffers for one set of input shapes."""

    inputs: list[CudaArray]
    sources: Sequence[CudaArray | None]  # of the inputs' contents, so that a style is copied once
    run_count: int = 0
    outputs: Sequence[Output] = ()
    replay: Callable[[], None] | None = None


class CudaGraph(ABC):
    """A call queues the work on the named stream. Once its shapes have repeated, it returns without waiting."""

    def __init__(self, stream_name: str) -> None:
        self.stream = get_stream(stream_name)
        self._bindings: dict[tuple[tuple[int, ...], ...], _Binding] = {}

    @abstractmethod
    def run_once(self, inputs: list[CudaArray]) -> Sequence[Output]:
        """Queue the function on `stream`."""

    @abstractmethod
    def capture_run(
        self, inputs: list[CudaArray], outputs: Sequence[Output]
    ) -> tuple[Callable[[], None], Sequence[Output]]:
        """Return a function that queues a run on the memory of `inputs`, and where that run leaves its results.

        `outputs` come from `run_once`, with the same shapes.
        """

    def __call__(self, *inputs: Array) -> list[CudaArray]:
        with lock_streams():
            binding = self._get_binding(inputs)
            previous_sources, binding.sources = binding.sources, [None] * len(inputs)
            for target, source, previous_source in zip(binding.inputs, inputs, previous_sources, strict=True):
                if source is not previous_source:
                    write_array(target, source, self.stream)
            binding.sources = [source if isinstance(source, CudaArray) else None for source in inputs]
            if binding.replay:
                binding.replay()
            outputs = binding.outputs if binding.replay else self.run_once(binding.inputs)
            results = [CudaArray(output.shape, output.dtype) for output in outputs]
            for result, output in zip(results, outputs, strict=True):  # the next run overwrites `outputs`
                copy_memory(result.pointer, output.pointer, result.byte_count, self.stream)
            event = Event(self.stream)
            for array in (*inputs, *binding.inputs, *(output.owner for output in outputs)):
                if isinstance(array, CudaArray):
                    array.mark_used(event)
            for result in results:
                result.mark_written(event)
            if not binding.replay:
                event.wait_on_host()  # before `outputs` are freed
                binding.run_count += 1
                if binding.run_count == RUNS_BEFORE_CAPTURE:
                    self._capture_binding(binding, outputs)
        return results

    def _get_binding(self, inputs: Sequence[Array]) -> _Binding:
        shapes = tuple(array.shape for array in inputs)
        binding = self._bindings.pop(shapes, None)
        if binding is None:
            if len(self._bindings) == _MAX_BINDINGS:
                Event(self.stream).wait_on_host()  # its graph may still be running
                del self._bindings[next(iter(self._bindings))]
            binding = _Binding([CudaArray(array.shape, array.dtype) for array in inputs], [None] * len(inputs))
        self._bindings[shapes] = binding
        return binding

    def _capture_binding(self, binding: _Binding, outputs: Sequence[Output]) -> None:
        try:
            with cuda_capture_lock:
                binding.replay, binding.outputs = self.capture_run(binding.inputs, outputs)
        except Exception as error:  # such as for an operator that runs on the CPU; the results stay correct
            logger.warning("running slowly, without a CUDA graph: %s", format_error(error))
