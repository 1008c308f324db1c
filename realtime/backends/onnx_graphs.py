"""ONNX graphs as functions, with one session for each set of input shapes."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession, IOBinding, RunOptions

from brushcam.backends.cuda.arrays import CudaArray
from brushcam.backends.cuda.driver import CapturedWork, Event
from brushcam.backends.cuda.graph import CudaGraph, Output
from brushcam.backends.device_graphs import Graph
from brushcam.backends.onnx_sessions import open_session
from brushcam.core.errors import wrap_errors
from brushcam.models.manifest import Part

_MAX_SESSIONS = 4
_DTYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}


def get_frame_graph_path(name: str) -> Path:
    return Path(__file__).parent / "graphs" / f"{name}.onnx"


def open_onnx_graph(graph: Part, device: str, threads: int | None, stream_name: str) -> Graph:
    return OnnxCudaGraph(graph, stream_name) if device == "cuda" else FixedShapeGraph(graph, device, threads)


class FixedShapeGraph:
    """Core ML leaves every `Resize` and `Reshape` of a free size to the CPU."""

    def __init__(self, graph: Part, device: str, threads: int | None) -> None:
        general = open_session(graph)
        self._input_names = [field.name for field in general.get_inputs()]
        self._get_session = lru_cache(_MAX_SESSIONS)(
            lambda *shapes: open_session(graph, threads, device, sides=_name_sides(general, shapes))
        )

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        session = self._get_session(*(array.shape for array in inputs))
        return session.run(None, dict(zip(self._input_names, inputs, strict=True)))


class OnnxCudaGraph(CudaGraph):
    """Captures the stream itself. ONNX Runtime's own capture is for one thread, and fails the other threads' calls."""

    device = "cuda"

    def __init__(self, graph: Part, stream_name: str) -> None:
        super().__init__(stream_name)
        self._open_session = partial(open_session, graph, 1, self.device, stream=self.stream)
        self._session, self._run_options = self._open_session(), RunOptions()
        self._run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def run_once(self, inputs: list[CudaArray]) -> list[Output]:
        Event(self.stream).wait_on_host()  # binding reads at once any input of an operator that runs on the CPU
        binding = self._bind_inputs(self._session, inputs)
        for field in self._session.get_outputs():
            binding.bind_output(field.name, self.device)
        with wrap_errors("the GPU cannot process the frame", RuntimeError):
            self._session.run_with_iobinding(binding, self._run_options)
        return [
            Output(value.data_ptr(), tuple(value.shape()), _DTYPES[value.data_type()], (value, binding))
            for value in binding.get_outputs()
        ]

    def capture_run(
        self, inputs: list[CudaArray], outputs: Sequence[Output]
    ) -> tuple[Callable[[], None], list[Output]]:
        # With fixed shapes, the runtime folds all of the shape arithmetic and the pixel grids into constants.
        session = self._open_session(sides=_name_sides(self._session, [array.shape for array in inputs]))
        binding, arrays = self._bind_inputs(session, inputs), [CudaArray(item.shape, item.dtype) for item in outputs]
        for field, array in zip(session.get_outputs(), arrays, strict=True):
            binding.bind_output(field.name, self.device, 0, array.dtype, array.shape, array.pointer)
        run_session = partial(session.run_with_iobinding, binding, self._run_options)
        run_session()  # chooses the kernels and allocates their memory
        Event(self.stream).wait_on_host()
        replay = CapturedWork(self.stream, run_session)
        return replay, [Output(array.pointer, array.shape, array.dtype, array) for array in arrays]

    def _bind_inputs(self, session: InferenceSession, inputs: list[CudaArray]) -> IOBinding:
        binding = session.io_binding()
        for field, array in zip(session.get_inputs(), inputs, strict=True):
            binding.bind_input(field.name, self.device, 0, array.dtype, array.shape, array.pointer)
        return binding


def _name_sides(session: InferenceSession, shapes: Sequence[tuple[int, ...]]) -> dict[str, int]:
    """Return the value of each free dimension of the inputs."""
    return {
        name: side
        for field, shape in zip(session.get_inputs(), shapes, strict=True)
        for name, side in zip(field.shape, shape, strict=True)
        if isinstance(name, str)
    }
