"""The names of backends, devices and precisions. Importing this loads no inference library."""

import shutil
import threading
from dataclasses import dataclass
from typing import Literal, get_args

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.validation import check_number

BackendName = Literal["auto", "onnx", "torch"]
Device = Literal["auto", "cpu", "cuda", "mps", "coreml", "directml"]
Precision = Literal["auto", "fp32", "fp16", "bf16", "int8"]
MAX_THREADS = 1024

# Capturing a CUDA graph and opening a CUDA session each synchronize the GPU, which breaks another thread's capture.
cuda_capture_lock = threading.RLock()

_REQUIRED_BACKENDS = {"mps": "torch", "bf16": "torch", "coreml": "onnx", "directml": "onnx", "int8": "onnx"}


@dataclass(frozen=True)
class RuntimeOptions:
    """How to run a model. Raises `InvalidArgumentError` for an invalid value or combination."""

    device: Device = "auto"
    backend: BackendName = "auto"
    precision: Precision = "auto"
    threads: int | None = None  # None is one for each core

    def __post_init__(self) -> None:
        for name, literal in (("backend", BackendName), ("device", Device), ("precision", Precision)):
            value = getattr(self, name)
            if not isinstance(value, str) or value not in get_args(literal):
                raise InvalidArgumentError(f"{name} must be one of {', '.join(get_args(literal))}, not {value!r}", name)
        if self.threads is not None:
            check_number("threads", self.threads, 1, MAX_THREADS, is_integer=True)
        if self.precision == "int8" and (self.backend == "torch" or self.device not in ("auto", "cpu")):
            raise InvalidArgumentError(
                "precision int8 runs only on device cpu, with backend onnx", "precision", "device", "backend"
            )
        self.resolve_backend()

    def resolve_backend(self) -> str:
        """Return the backend that is named, or that the device or the precision requires, or else "auto"."""
        backend: str = self.backend
        for value in (self.device, self.precision):
            required = _REQUIRED_BACKENDS.get(value, backend)
            if backend not in ("auto", required):
                raise InvalidArgumentError(f"{value} needs backend {required}, not {backend}", "backend")
            backend = required
        return backend


def has_nvidia_gpu() -> bool:
    return shutil.which("nvidia-smi") is not None
