"""Why ONNX Runtime cannot use an NVIDIA GPU."""

from brushcam.backends.cuda.driver import CudaError, call_driver, query_driver

_MIN_DRIVER_VERSION = 13000  # 1000 times the major version of CUDA
_MIN_CAPABILITY = (7, 5)  # the oldest that CUDA 13 compiles for
_CAPABILITY_ATTRIBUTES = (75, 76)  # major and minor


def find_driver_problem() -> str | None:
    """Return the cause and the advice, or None if the driver and the first GPU are suitable."""
    try:
        call_driver("cuInit", 0)
        major, minor = (query_driver("cuDeviceGetAttribute", attribute, 0) for attribute in _CAPABILITY_ATTRIBUTES)
        version = query_driver("cuDriverGetVersion")
    except OSError:
        return "there is no NVIDIA driver: install one for CUDA 13"
    except CudaError as error:
        return f"{error}: check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if (major, minor) < _MIN_CAPABILITY:
        return f"the GPU has compute capability {major}.{minor}, and 7.5 is needed (GTX 16xx, RTX 20xx or later)"
    if version < _MIN_DRIVER_VERSION:
        return f"the NVIDIA driver is for CUDA {version // 1000}.{version % 1000 // 10}: install one for CUDA 13"
    return None
