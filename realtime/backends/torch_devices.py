"""Choosing a torch device."""

import logging

import torch

from brushcam.backends.devices import has_nvidia_gpu
from brushcam.core.errors import BrushcamError

_REQUIREMENTS = {"cuda": "a current NVIDIA driver and a CUDA build of torch, from pytorch.org", "mps": "Apple silicon"}

logger = logging.getLogger(__name__)


def probe_devices() -> dict[str, bool]:
    """Return whether each device works, fastest first."""
    return {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}


def choose_device(name: str) -> torch.device:
    """`name` is "auto" or a device. Raises `BrushcamError` if a named device does not work."""
    availability = probe_devices()
    if name == "auto":
        if has_nvidia_gpu() and not availability["cuda"]:
            logger.warning("using the CPU, although there is an NVIDIA GPU: it needs %s", _REQUIREMENTS["cuda"])
        return torch.device(next(device for device, is_available in availability.items() if is_available))
    if not availability[name]:
        raise BrushcamError(f"{name.upper()} is not working here: it needs {_REQUIREMENTS[name]}")
    return torch.device(name)


def has_fast_bf16(device: torch.device) -> bool:
    """Emulated bf16 is far slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
