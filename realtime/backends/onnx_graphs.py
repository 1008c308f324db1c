"""ONNX graphs as functions, with one session for each set of input shapes."""

import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession, IOBinding, RunOptions

from brushcam.backends.cuda.arrays import CudaArray
from brushcam.backends.cuda.driver import CapturedWork, Event, lock_streams
from brushcam.backends.cuda.graph import CudaGraph, Output
from brushcam.backends.device_operations import Graph
from brushcam.backends.onnx_sessions import open_session
from brushcam.core.errors import wrap_errors
from brushcam.models.manifest import Part

_MAX_SESSIONS = 8
_DTYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}


def get_frame_graph_path(name: str) -> Path:
    return Path(__file__).parent / "graphs" / f"{name}.onnx"


def open_onnx_graph(graph: Part, device: str, threads: int | None, stream_name: str) -> Graph:
    return OnnxCudaGraph(graph, stream_name) if device == "cuda" else FixedShapeGraph(graph, device, threads)


def probe_frame_graphs() -> None:
    """Raises `BrushcamError` unless CUDA's streams, pools and copies work, which a session's own run does not use."""
    image, size = np.zeros((32, 32, 3), np.uint8), np.empty((16, 16, 0), np.uint8)
    np.asarray(OnnxCudaGraph(get_frame_graph_path("resize_image"), "preprocessing")(image, size)[0])


class FixedShapeGraph:
    """Core ML leaves every `Resize` and `Reshape` of a free size to the CPU."""

    def __init__(self, graph: Part, device: str, threads: int | None) -> None:
        general = open_session(graph)
        self._input_names = [field.name for field in general.get_inputs()]
        self._get_session = lru_cache(_MAX_SESSIONS)(
            lambda *shapes: open_session(graph, threads, device, sides=resolve_dynamic_dimensions(general, shapes))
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
        self._session = self._open_session()

    def run_once(self, inputs: list[CudaArray]) -> list[Output]:
        Event(self.stream).wait_on_host()  # binding reads at once any input of an operator that runs on the CPU
        binding = self._bind_inputs(self._session, inputs)
        for field in self._session.get_outputs():
            binding.bind_output(field.name, self.device)
        with wrap_errors("the GPU cannot process the frame", RuntimeError):
            self._session.run_with_iobinding(binding)
        return [
            Output(value.data_ptr(), tuple(value.shape()), _DTYPES[value.data_type()], (value, binding))
            for value in binding.get_outputs()
        ]

    def capture_run(
        self, inputs: list[CudaArray], outputs: Sequence[Output]
    ) -> tuple[Callable[[], None], list[Output]]:
        # With fixed shapes, the runtime folds all of the shape arithmetic and the pixel grids into constants.
        session = self._open_session(sides=resolve_dynamic_dimensions(self._session, [array.shape for array in inputs]))
        binding, arrays = self._bind_inputs(session, inputs), [CudaArray(item.shape, item.dtype) for item in outputs]
        for field, array in zip(session.get_outputs(), arrays, strict=True):
            binding.bind_output(field.name, self.device, 0, array.dtype, array.shape, array.pointer)
        session.run_with_iobinding(binding)  # chooses the kernels and allocates their memory
        options = RunOptions()
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        release_session = partial(_release_session, session, binding, [*inputs, *arrays])
        try:
            replay = CapturedWork(self.stream, partial(session.run_with_iobinding, binding, options))
        except Exception:
            release_session()
            raise
        weakref.finalize(replay, release_session)
        return replay, [Output(array.pointer, array.shape, array.dtype, array) for array in arrays]

    def _bind_inputs(self, session: InferenceSession, inputs: list[CudaArray]) -> IOBinding:
        binding = session.io_binding()
        for field, array in zip(session.get_inputs(), inputs, strict=True):
            binding.bind_input(field.name, self.device, 0, array.dtype, array.shape, array.pointer)
        return binding


def _release_session(session: InferenceSession, binding: IOBinding, bound_arrays: list[CudaArray]) -> None:
    """An unsynchronized run defers freeing its pinned buffers, and a session that is destroyed with any aborts.

    A synchronized run frees them. It uses the memory of `bound_arrays`.
    """
    with lock_streams():
        session.run_with_iobinding(binding)


def resolve_dynamic_dimensions(session: InferenceSession, shapes: Sequence[tuple[int, ...]]) -> dict[str, int]:
    """Return the value of each free dimension of the inputs."""
    return {
        name: side
        for field, shape in zip(session.get_inputs(), shapes, strict=True)
        for name, side in zip(field.shape, shape, strict=True)
        if isinstance(name, str)
    }
