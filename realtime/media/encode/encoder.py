"""Encoding images as video packets."""

import hashlib
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.reformatter import Interpolation, VideoReformatter

from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Frame, Size
from brushcam.imaging.resize import get_size, letterbox_image, resize_image
from brushcam.media.encode.scheduling import preserve_scheduling_policy
from brushcam.media.encode.yuv import convert_to_yuv420
from brushcam.media.filters import FilterChain, format_video_source, wrap_image
from brushcam.media.formats import ENCODERS, choose_encoder_options
from brushcam.media.images.animation import set_gif_disposal, set_webp_duration
from brushcam.media.timeline import to_fraction

# Divides the frame intervals of 24, 25, 29.97, 30, 50, 59.94 and 60 fps, and milliseconds.
_TIME_BASE = Fraction(1, 360_000)
_MIN_GIF_DELAY = Fraction(2, 100)  # browsers slow anything shorter to a tenth of a second
_MAX_STRETCH = 1.4
SOFTWARE_ENCODER = "software"
# Without and with alpha. Every other codec is 8-bit 4:2:0.
_PIXEL_FORMATS = {
    "vp9": ("yuv420p", "yuva420p"),
    "prores": ("yuv422p10le",),
    "prores4444": ("yuv444p10le", "yuva444p10le"),
    "ffv1": ("bgr0", "bgra"),
    "gif": ("pal8", "pal8"),
    "webp": ("bgra", "bgra"),
}
_ANIMATION_TIME_BASES = {"gif": Fraction(1, 100), "webp": Fraction(1, 1000)}
_YUV_OPTIONS: dict[str, Any] = {
    "dst_colorspace": "ITU709",
    "dst_color_range": "MPEG",
    "interpolation": Interpolation.AREA | Interpolation.ACCURATE_RND,
}


def _configure_context(
    context: VideoCodecContext, codec: str, size: Size, frame_rate: Fraction, has_alpha: bool = False
) -> None:
    context.width, context.height = size
    context.framerate = frame_rate
    context.pix_fmt = _PIXEL_FORMATS.get(codec, ("nv12" if context.name.endswith("qsv") else "yuv420p",))[has_alpha]
    context.time_base = _ANIMATION_TIME_BASES.get(codec, _TIME_BASE)
    if codec in _ANIMATION_TIME_BASES:
        return
    context.thread_type = "AUTO"
    context.max_b_frames = 0  # with B-frames, MP4 gets the length of a variable-rate clip wrong
    context.colorspace = context.color_range = context.color_primaries = context.color_trc = 1  # BT.709, limited
    if codec == "ffv1":
        context.colorspace, context.color_range = 0, 2  # RGB, full
    if codec == "hevc":
        context.codec_tag = "hvc1"  # the only tag that Apple's players accept


def get_coded_size(codec: str, size: Size) -> Size:
    """Players and most encoders need even dimensions for 4:2:0."""
    allows_odd_size = codec in ("gif", "webp", "vp9", "prores4444", "ffv1")
    return size if allows_odd_size else (size[0] + size[0] % 2, size[1] + size[1] % 2)


@lru_cache(64)
def can_open_encoder(codec: str, encoder: str, size: Size) -> bool:
    """Hardware encoders are listed even if the hardware is absent, so the only test is to open one."""
    try:
        context = av.CodecContext.create(encoder, "w")
        assert isinstance(context, VideoCodecContext)
        _configure_context(context, codec, size, Fraction(30))
        context.options = {**ENCODERS[codec][encoder](50)}
        with preserve_scheduling_policy():
            context.open()
    except av.FFmpegError, ValueError:
        return False
    return True


class VideoEncoder:
    """Adds a video stream to `output`, and encodes to it. `has_alpha` needs a codec that supports alpha.

    `name` is one of the codec's `ENCODERS`, or `SOFTWARE_ENCODER`. By default it is the first that opens.
    """

    def __init__(
        self,
        output: OutputContainer,
        codec: str,
        quality: int,
        size: Size,
        frame_rate: Fraction,
        live: bool = False,
        has_alpha: bool = False,
        name: str | None = None,
        thread_count: int | None = None,
    ) -> None:
        self.codec = codec
        self.has_alpha = has_alpha
        self.size = size
        self._coded_size = get_coded_size(codec, size)
        *hardware, software = ENCODERS[codec]
        name = software if name == SOFTWARE_ENCODER else name
        if name not in (None, software) and not (name in hardware and can_open_encoder(codec, name, self._coded_size)):
            raise BrushcamError(f"this render uses the {name} encoder, which does not work on this machine")
        working_names = (other for other in hardware if can_open_encoder(codec, other, self._coded_size))
        self.name = name or next(working_names, software)
        options = choose_encoder_options(codec, self.name, quality, size, live, has_alpha)
        stream = output.add_stream(self.name, frame_rate, options)
        assert isinstance(stream, av.VideoStream)
        self.stream = stream
        self._context = stream.cctx
        _configure_context(self._context, codec, self._coded_size, frame_rate, has_alpha)
        if thread_count:
            self._context.thread_count = thread_count
        if output.format.name not in ("mp4", "mov"):
            self._context.codec_tag = "\0\0\0\0"
        try:
            with preserve_scheduling_policy():
                self._context.open()
        except av.FFmpegError as error:
            message = f"the {codec} encoder does not support {size[0]}x{size[1]} frames: try another codec"
            raise BrushcamError(message, "codec") from error
        # Packets of two encoders can share a stream only if their parameter sets are equal.
        self.header_digest = hashlib.sha256(self._context.extradata or b"").hexdigest()
        self._needs_flush = False
        self._durations: deque[int] = deque()
        self._reformatter = VideoReformatter()
        self._palette: FilterChain | None = None
        self._last_time = self._end_time = Fraction(-1)
        self.dropped_count = 0

    def encode_frame(self, source: Frame) -> Iterator[av.Packet]:
        time, duration = source.timestamp, source.duration
        self._end_time = time + duration
        self._needs_flush = True
        time_base = to_fraction(self._context.time_base)
        image = self._fit_image(source.to_array())
        is_yuv420 = (
            self._context.pix_fmt == "yuv420p" and image.shape[2] == 3 and not any(side % 2 for side in image.shape[:2])
        )
        frame = convert_to_yuv420(image) if is_yuv420 else wrap_image(image)
        frame.time_base = time_base
        frame.pts = round(time / time_base)
        if self.name == "gif":
            if frame.pts * time_base - self._last_time < _MIN_GIF_DELAY:
                self.dropped_count += 1
                return
            self._last_time = frame.pts * time_base
            duration = max(duration, _MIN_GIF_DELAY)
            frame = self._reformatter.reformat(frame, format="bgra")  # the chain takes one format
            frames = list(self._get_palette_chain(frame)(frame))
        elif is_yuv420:
            frames = [frame]
        else:
            options = {} if self._context.format and self._context.format.is_rgb else _YUV_OPTIONS
            frames = [self._reformatter.reformat(frame, format=self._context.pix_fmt, **options)]
        self._durations.append(max(1, round(duration / time_base)))
        for converted_frame in frames:
            yield from self._encode_packets(converted_frame)

    def flush(self) -> Iterator[av.Packet]:
        if not self._needs_flush:
            return
        self._needs_flush = False
        for frame in self._palette(None) if self._palette else ():
            yield from self._encode_packets(frame)
        yield from self._encode_packets(None)

    def _encode_packets(self, frame: av.VideoFrame | None) -> Iterator[av.Packet]:
        for packet in self._context.encode_lazy(frame):
            packet.stream = self.stream
            if self._durations:  # encoders omit the duration, and the last frame would then never be shown
                packet.duration = self._durations.popleft()
            if self.name == "libwebp_anim":  # its only packet is the whole file
                set_webp_duration(data := bytearray(packet), round(self._end_time * 1000))
                packet.update(bytes(data))
            elif self.name == "gif" and self.has_alpha:
                set_gif_disposal(data := bytearray(packet))
                packet.update(bytes(data))
            yield packet

    def _fit_image(self, image: np.ndarray) -> np.ndarray:
        """A stream that changes size keeps its first size. 4:3 and 16:9 stretch to each other, as in FFmpeg."""
        width, height = self.size
        image_width, image_height = get_size(image)
        has_similar_aspect = 1 / _MAX_STRETCH < image_width * height / (image_height * width) < _MAX_STRETCH
        image = resize_image(image, self.size) if has_similar_aspect else letterbox_image(image, self.size)
        if self._coded_size != self.size:
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        return image

    def _get_palette_chain(self, frame: av.VideoFrame) -> FilterChain:
        """A palette for each frame, as one for the whole clip would mean holding all of it in memory."""
        if self._palette is None:
            self._palette = FilterChain()
            graph = self._palette.graph
            source = graph.add(*format_video_source(frame, to_fraction(frame.time_base)).split("=", 1))
            split = graph.add("split")
            palette_generator = graph.add("palettegen", "stats_mode=single")
            palette_mapper = graph.add("paletteuse", "new=1:dither=bayer")
            graph.link_nodes(source, split, palette_mapper, graph.add("buffersink"))
            split.link_to(palette_generator, 1)
            palette_generator.link_to(palette_mapper, 0, 1)
        return self._palette
