"""Opening ONNX Runtime sessions on each device."""

import contextlib
import io
import re
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import InferenceSession, OrtValue

from brushcam.backends.cuda.diagnosis import find_driver_problem
from brushcam.backends.devices import cuda_capture_lock
from brushcam.core.errors import BrushcamError, format_error, format_extra_advice, wrap_errors
from brushcam.models.manifest import Part, read_part

PROVIDERS = {
    "cpu": ("CPUExecutionProvider", {}),
    "cuda": ("CUDAExecutionProvider", {"cudnn_conv_algo_search": "HEURISTIC"}),
    "coreml": ("CoreMLExecutionProvider", {"ModelFormat": "MLProgram"}),
    "directml": ("DmlExecutionProvider", {}),
}
# device: (display name, advice if this build of ONNX Runtime lacks its provider)
DEVICE_REQUIREMENTS = {
    "cuda": ("CUDA", "it needs onnxruntime-gpu, on x86-64 Linux or Windows"),
    "coreml": ("Core ML", "it needs macOS"),
    "directml": ("DirectML", "it needs Windows, with onnxruntime-directml installed in place of onnxruntime-gpu"),
}

onnxruntime.set_default_logger_severity(4)  # its failures are also raised as exceptions
# Each style can have a session of its own, and separate arenas would each keep a frame's activations.
onnxruntime.create_and_register_allocator(
    onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    ),
    None,
)


def open_session(
    graph: Part,
    threads: int | None = None,
    device: str = "cpu",
    initializers: dict[str, np.ndarray] | None = None,
    sides: dict[str, int] | None = None,
    stream: int | None = None,
) -> InferenceSession:
    """Raises `BrushcamError` if `graph` cannot be loaded.

    `initializers` are the values of its external tensors, `sides` fix its free dimensions, and `stream` is CUDA's.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    # A thread that spins while it waits takes its core from decoding and encoding.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.use_env_allocators", "1")
    # One block planned for each frame size would stay allocated as sizes change.
    options.enable_mem_pattern = False
    values = [OrtValue.ortvalue_from_numpy(array) for array in (initializers or {}).values()]
    options.add_external_initializers(list(initializers or {}), values)
    for name, side in (sides or {}).items():
        options.add_free_dimension_override_by_name(name, side)
    providers = [PROVIDERS[name] for name in dict.fromkeys([device, "cpu"])]
    if stream is not None:
        providers[0] = providers[0][0], providers[0][1] | {"user_compute_stream": str(stream)}
    # TransposeOptimizer moves transposes from bytes to floats, where each one takes CUDA dozens of kernels.
    disabled = ["TransposeOptimizer"] if device == "cuda" else []
    with wrap_errors(f"cannot load {graph if isinstance(graph, Path) else 'the graph'}", Exception):
        serialized = read_part(graph)
        with cuda_capture_lock if device == "cuda" else contextlib.nullcontext():
            return InferenceSession(serialized, options, providers, enable_fallback=False, disabled_optimizers=disabled)


def open_accelerated_session(graph: Part, device: str, threads: int | None = None) -> InferenceSession:
    """Raises `BrushcamError` with the cause and the advice, unless `device` runs the graph."""
    provider, _ = PROVIDERS[device]
    if provider not in onnxruntime.get_available_providers():
        raise BrushcamError(DEVICE_REQUIREMENTS[device][1])
    if device == "cuda":
        _load_cuda_libraries()
    try:
        session = open_session(graph, threads, device)
        if provider not in session.get_providers():  # the library lists every built-in provider, then uses the CPU
            raise BrushcamError(f"ONNX Runtime cannot start its {provider}")
        with cuda_capture_lock:  # cuDNN is loaded, and fails, only at the first convolution
            session.run(None, _create_probe_inputs(session))
    except Exception as error:
        advice = f"; if a library is missing, {format_extra_advice('cuda')}" if device == "cuda" else ""
        raise BrushcamError(format_error(error) + advice) from error
    return session


def _load_cuda_libraries() -> None:
    if problem := find_driver_problem():
        raise BrushcamError(problem)
    with contextlib.redirect_stdout(io.StringIO()) as report:  # it prints its failures, and raises none
        onnxruntime.preload_dlls()
    if missing_names := re.findall(r"^Failed to load ([\w.]+): ", report.getvalue(), re.MULTILINE):
        raise BrushcamError(f"cannot load {', '.join(missing_names)}: {format_extra_advice('cuda')}")


def _create_probe_inputs(session: InferenceSession) -> dict[str, np.ndarray]:
    sides = {"height": 32, "width": 32, "height/8": 4, "width/8": 4, "regions": 1}
    return {
        field.name: np.ones(
            [sides.get(side, side) for side in field.shape], "uint8" if "uint8" in field.type else "float32"
        )
        for field in session.get_inputs()
    }
