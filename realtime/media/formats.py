"""The codecs that each container supports, and the encoders of each codec."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from brushcam.core.errors import BrushcamError, InvalidArgumentError
from brushcam.core.frame import Size
from brushcam.core.validation import check_number

Codec = Literal["h264", "hevc", "av1", "vp9", "prores", "prores4444", "ffv1"]
PRORES_CODECS = ("prores", "prores4444")
DEFAULT_QUALITY = 70
MAX_QUALITY = 100
MAX_FRAME_PIXELS = 8192 * 8192
MAX_IMAGE_PIXELS = 260_000_000
_MAX_FRAME_THREADED_PIXELS = 2560 * 1440  # at 4K, each frame that x264 looks ahead or encodes takes 20 to 70 MB


@dataclass(frozen=True)
class Container:
    muxer: str
    codecs: tuple[str, ...]  # the first is the default
    copied_audio: tuple[str, ...] = ()  # the codecs that players accept, a subset of what the muxer accepts
    audio_encoder: str | None = None
    copied_subtitles: tuple[str, ...] = ()
    subtitle_encoder: str | None = None
    alpha_codecs: tuple[str, ...] = ()  # those that keep alpha here; the first is the default for a source with alpha

    @property
    def is_animation(self) -> bool:
        """Its encoder writes the file's structure, so a second encoder cannot continue it. It holds only frames."""
        return self.audio_encoder is None


_LOSSLESS = ("alac", "pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be")
_MKV_AUDIO = ("aac", "mp3", "mp2", "ac3", "eac3", "dts", "truehd", "opus", "vorbis", "flac", *_LOSSLESS)
_MKV_SUBTITLES = ("subrip", "ass", "webvtt", "hdmv_pgs_subtitle", "dvd_subtitle", "dvb_subtitle")
_MOV_CODECS = ("h264", "hevc", *PRORES_CODECS)
_MOV_AUDIO = ("aac", "ac3", *_LOSSLESS)
_ALPHA_CODECS = ("ffv1", "vp9", "prores4444")
_MP4 = Container("mp4", ("h264", "hevc", "av1", "vp9"), ("aac", "mp3"), "aac", ("mov_text",), "mov_text")
CONTAINERS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": Container("mov", _MOV_CODECS, _MOV_AUDIO, "aac", ("mov_text",), "mov_text", ("prores4444",)),
    ".mkv": Container("matroska", get_args(Codec), _MKV_AUDIO, "aac", _MKV_SUBTITLES, "subrip", _ALPHA_CODECS),
    ".webm": Container("webm", ("vp9", "av1"), ("opus", "vorbis"), "libopus", ("webvtt",), "webvtt", ("vp9",)),
    ".gif": Container("gif", ("gif",), alpha_codecs=("gif",)),
    ".webp": Container("webp", ("webp",), alpha_codecs=("webp",)),
}
WRITABLE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp")  # of images
_READ_ONLY_SUFFIXES = ".avi .ts .mts .m2ts .mpg .mpeg .vob .wmv .flv .3gp .3g2 .divx .asf .ogv .mxf .dv".split()
# Without .webp, as most such files are still images.
VIDEO_SUFFIXES = (*(suffix for suffix in CONTAINERS if suffix != ".webp"), *_READ_ONLY_SUFFIXES)


def _create_quality_scale(worst: int, best: int) -> Callable[[int], str]:
    return lambda quality: str(round(worst + (best - worst) * quality / 100))


_crf = _create_quality_scale(44, 10)
_wide_crf = _create_quality_scale(60, 14)

# For each codec, its encoders in order of preference, with their options for a quality from 0 to 100.
OptionsFactory = Callable[[int], dict[str, str]]


def _list_hardware_encoders(codec: str) -> dict[str, OptionsFactory]:
    return {
        f"{codec}_nvenc": lambda quality: {"rc": "vbr", "cq": _crf(quality), "b": "0"},
        f"{codec}_qsv": lambda quality: {"global_quality": _crf(quality)},
        f"{codec}_amf": lambda quality: {"rc": "cqp", "qp_i": _crf(quality), "qp_p": _crf(quality)},
        f"{codec}_videotoolbox": lambda quality: {"flags": "+qscale", "global_quality": str(118 * max(quality, 1))},
    }


ENCODERS: dict[str, dict[str, OptionsFactory]] = {
    "h264": {
        **_list_hardware_encoders("h264"),
        # Between the presets veryfast and superfast: strokes gain little from a finer motion search.
        "libx264": lambda quality: {
            "crf": _crf(quality),
            "preset": "veryfast",
            "x264opts": "me=dia:subme=1:weightp=0",
        },
    },
    "hevc": {
        **_list_hardware_encoders("hevc"),
        "libx265": lambda quality: {
            "crf": _crf(quality),
            "preset": "superfast",
            "x265-params": "log-level=none:bframes=0:info=0",  # info puts the CPU's features in the stream header
        },
    },
    "av1": {"libsvtav1": lambda quality: {"crf": _wide_crf(quality), "preset": "11", "svtav1-params": "pred-struct=1"}},
    "vp9": {
        "libvpx-vp9": lambda quality: {
            "crf": _wide_crf(quality),
            "b": "0",
            "deadline": "realtime",
            "cpu-used": "7",
            "row-mt": "1",
            "lag-in-frames": "0",
        }
    },
    "prores": {"prores_ks": lambda quality: {"profile": str(min(3, quality // 25)), "vendor": "apl0"}},
    "prores4444": {"prores_ks": lambda quality: {"profile": "4", "vendor": "apl0", "alpha_bits": "8"}},
    "ffv1": {"ffv1": lambda quality: {"g": "1"}},
    "gif": {"gif": lambda quality: {}},
    "webp": {"libwebp_anim": lambda quality: {"quality": str(quality)}},
}


def choose_encoder_options(
    codec: str, encoder: str, quality: int, size: Size, is_live: bool, has_alpha: bool
) -> dict[str, str]:
    options = ENCODERS[codec][encoder](quality)
    if encoder == "libx264" and is_live:
        return {"crf": options["crf"], "preset": "ultrafast", "tune": "zerolatency"}
    if encoder == "libx264" and size[0] * size[1] > _MAX_FRAME_THREADED_PIXELS:
        return options | {"rc-lookahead": "3", "x264-params": "sliced-threads=1"}
    if encoder == "gif" and has_alpha:
        return options | {"gifflags": "0"}  # whole frames, as the canvas is cleared after each
    return options


def choose_format(suffix: str, codec: str | None, quality: int, is_live: bool = False) -> Container:
    """Return the container of `suffix`. Raises `InvalidArgumentError` for an unsupported value."""
    container = CONTAINERS.get(suffix.lower())
    if container is None:
        message = f"the name of a video output must end in {', '.join(CONTAINERS)}, not {suffix!r}"
        if suffix.lower() in WRITABLE_SUFFIXES and not is_live:
            message += f": for an image sequence, use a name such as %04d{suffix}"
        raise InvalidArgumentError(message)
    if is_live and container.muxer == "webp":
        raise InvalidArgumentError(f"a recording cannot be {suffix}, whose encoder writes nothing until the end")
    if codec is not None and not (isinstance(codec, str) and codec in container.codecs):
        raise InvalidArgumentError(
            f"{suffix} cannot hold codec {codec!r}: it supports {', '.join(container.codecs)}", "codec"
        )
    check_number("quality", quality, 0, MAX_QUALITY)
    return container


def choose_codec(container: Container, codec: str | None, source_codec: str | None, has_alpha: bool) -> str:
    """Return `codec`, or a default that keeps the source's ProRes or alpha. ProRes with alpha is always 4444."""
    if codec is None and source_codec in PRORES_CODECS and source_codec in container.codecs:
        codec = source_codec
    if codec is None and has_alpha and container.alpha_codecs:
        codec = source_codec if source_codec in container.alpha_codecs else container.alpha_codecs[0]
    return "prores4444" if codec == "prores" and has_alpha else codec or container.codecs[0]


def choose_default_suffix(source: Path, codec: str | None) -> str:
    """The input container where that can be written with this codec, and otherwise the most common one."""
    suffixes = source.suffix.lower(), ".mp4", ".mov", ".mkv"
    return next(
        suffix for suffix in suffixes if suffix in CONTAINERS and (codec is None or codec in CONTAINERS[suffix].codecs)
    )


def check_pixel_count(name: Path | str, width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise BrushcamError(f"{name} is {width}x{height}, over the limit of {max_pixels // 10**6} megapixels")
