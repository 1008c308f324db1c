"""Video decoding on the GPU that runs the model: NVDEC."""

from functools import cache

import av
from av.codec.hwaccel import HWAccel, HWDevice


@cache
def find_accelerator(device: str) -> HWAccel | None:
    """Return the `hwaccel` of `av.open` for a model's `device`. What the GPU rejects is decoded in software."""
    if device != "cuda":
        return None
    try:
        HWDevice("cuda")  # otherwise a failure would look like an error of the input
    except av.FFmpegError:
        return None
    return HWAccel("cuda", allow_software_fallback=True)
