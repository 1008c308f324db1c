"""Choosing and creating video decoders."""

from functools import cache
from operator import attrgetter
from typing import Any

import av
from av.codec.hwaccel import HWAccel, HWDevice
from av.video.codeccontext import VideoCodecContext

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders discard the alpha channel
_PARAMETER_NAMES = (
    *("width", "height", "pix_fmt", "extradata", "bits_per_coded_sample", "bits_per_raw_sample", "reorder_depth"),
    *("colorspace", "color_range", "color_primaries", "color_trc", "chroma_sample_location", "field_order"),
    "codec_tag",
)


def choose_decoder(stream: av.VideoStream) -> VideoCodecContext:
    has_alpha_tag = any(key.lower() == "alpha_mode" and value != "0" for key, value in stream.metadata.items())
    if has_alpha_tag and stream.cctx.name in _ALPHA_DECODERS:
        return create_decoder(_ALPHA_DECODERS[stream.cctx.name], get_parameters(stream.cctx))
    return stream.cctx


def get_parameters(decoder: VideoCodecContext) -> dict[str, Any]:
    """Return what the container has set on a `decoder` that is not yet open."""
    values = attrgetter(*_PARAMETER_NAMES)(decoder)
    return {name: value for name, value in zip(_PARAMETER_NAMES, values, strict=True) if value is not None}


def create_decoder(codec_name: str, parameters: dict[str, Any]) -> VideoCodecContext:
    decoder = av.CodecContext.create(codec_name, "r")
    assert isinstance(decoder, VideoCodecContext)
    for name, value in parameters.items():
        setattr(decoder, name, value)
    return decoder


@cache
def find_accelerator(device: str) -> HWAccel | None:
    """Return the `hwaccel` of `av.open` for a model's `device`. What NVDEC rejects is decoded in software."""
    if device != "cuda":
        return None
    try:
        HWDevice("cuda")  # otherwise a failure would look like an error of the input
    except av.FFmpegError:
        return None
    return HWAccel("cuda", allow_software_fallback=True)
