"""Reading a video: its frames with their timestamps, and the packets of its other tracks."""

import gc
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
from av.stream import Disposition
from av.subtitles.stream import SubtitleStream
from av.video.codeccontext import VideoCodecContext

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.files import PIPE, PathLike, check_input, get_local_path, get_standard_descriptor, is_url
from brushcam.core.frame import Frame, FramePosition, Size
from brushcam.media.decode.clock_jumps import ClockJumpRemover
from brushcam.media.decode.display import DisplayConverter, read_geometry
from brushcam.media.decode.excerpts import PacketIndex
from brushcam.media.decode.gop_skipping import GopSkipper
from brushcam.media.decode.hardware import find_accelerator
from brushcam.media.decode.seeking import demux_from_keyframe
from brushcam.media.images.animation import ANIMATION_DEMUXERS, read_play_count
from brushcam.media.integrity.damage import DamageDetector
from brushcam.media.protocols import Chunk
from brushcam.media.timeline import MAX_SNAP, MIN_GAP, FrameTiming, Timeline, can_snap, to_fraction

MAX_VIDEO_SIDE = 8192  # of a square; any shape up to that area is accepted
MAX_FRAME_RATE = 240
_STANDARD_INPUT = "standard input"
_NETWORK_TIMEOUT_SECONDS = 5
_MAX_PENDING_PACKETS = 256
_INTERLEAVE_SECONDS = 2  # how far a file's other tracks may lag its video
_SEEK_MARGIN_SECONDS = 10  # for formats with no index, where a seek lands between keyframes
_MAX_TIMESTAMP_CORRECTION = Fraction(1, 2)  # seconds; a larger one may also move the frames after a keyframe
_REMUXED_STREAM_TYPES = (av.AudioStream, SubtitleStream)
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders discard the alpha channel


class VideoReader:
    """The `MediaSource` for a file, a URL or `-`. `start` and `duration` are in seconds.

    With `is_preview` it decodes as little as it can before `start`, and may miss that frame and earlier packets.
    Without `can_seek` it decodes everything before `start`, so that `skipped_frame_count` is exact.
    `packet_index` is given the video's packets and frames, until that attribute is set to None.
    With the `device` "cuda" it decodes on the GPU what that can decode.
    The constructor decodes one frame, so that an invalid input raises `BrushcamError` at once.
    """

    def __init__(
        self,
        source: PathLike,
        start: float = 0,
        duration: float | None = None,
        *,
        is_preview: bool = False,
        can_seek: bool = True,
        packet_index: PacketIndex | None = None,
        device: str = "cpu",
    ) -> None:
        # PyAV's closed decoders and filters are in reference cycles, and their native memory does not trigger the
        # garbage collector. Those of a looping file or a batch would accumulate.
        gc.collect()
        self._is_preview = is_preview
        self._can_seek = can_seek
        self.packet_index = packet_index
        self._skip_timestamp: Fraction | float = 0
        self._gop_skipper: GopSkipper | None = None
        self._has_irregular_timestamps = False
        self.skipped_frame_count = 0  # decoded before the first frame of the range
        self.name = _STANDARD_INPUT if source == PIPE else str(source)
        self.path = get_local_path(source)
        if self.path:
            check_input(self.path)
        # The prefix stops FFmpeg from parsing the text before a colon in a file name as a protocol.
        address = f"file:{self.path}" if self.path else source
        if source == PIPE:
            address = f"pipe:{get_standard_descriptor('input')}"
        try:
            timeout = _NETWORK_TIMEOUT_SECONDS if is_url(source) and not self.path else None
            self.container = av.open(str(address), timeout=timeout, hwaccel=find_accelerator(device))
        except av.InvalidDataError as error:
            raise BrushcamError(f"{self.name} is not a video, or is damaged or truncated") from error
        except (av.FFmpegError, OSError) as error:
            raise BrushcamError(f"cannot open {self.name}: {error.strerror}") from error
        try:
            self._read_first_frame(Fraction(start).limit_denominator(), duration)
        except BaseException:
            self.container.close()
            raise

    def _read_first_frame(self, start: Fraction, duration: float | None) -> None:
        self.stream = self._choose_stream()
        check_frame_size(self.name, self.stream.cctx.width, self.stream.cctx.height)
        self.codec = self.stream.cctx.codec.canonical_name  # as in `formats.Codec`, if it is one of those
        if self.codec == "prores" and "444" in (self.stream.cctx.pix_fmt or ""):
            self.codec = "prores4444"
        self._decoder = self._choose_decoder()
        self._decoder.thread_type = "AUTO"
        self.display = DisplayConverter(read_geometry(self.stream))
        if self.packet_index:
            self.packet_index.attach_decoder(self._decoder, self.display)
        self.has_alpha_channel = False  # whether the pixel format has one; every frame may still be opaque
        rates = self.stream.guessed_rate, self.stream.average_rate
        self.frame_rate = next(
            (to_fraction(frame_rate) for frame_rate in rates if frame_rate and frame_rate <= MAX_FRAME_RATE),
            Fraction(30),
        )
        first_timestamp = Fraction(self.container.start_time or 0, av.time_base)
        self._video_start = max(first_timestamp, (self.stream.start_time or 0) * to_fraction(self.stream.time_base))
        max_duration = None if duration is None else Fraction(duration).limit_denominator()
        may_jump = bool(self.container.format.flags & av.format.Flags.ts_discont.value)
        self.timeline = Timeline(first_timestamp, start, max_duration, may_jump)
        declared_seconds = self.container.duration / av.time_base - start if self.container.duration else None
        # Of the whole source. A clock that may jump makes the declared duration unreliable.
        self.source_seconds = (
            self.container.duration / av.time_base if self.container.duration and not may_jump else None
        )
        self.expected_seconds = min(
            (limit for limit in (declared_seconds, duration) if limit and limit > 0), default=None
        )
        # Standard input may be redirected from a regular file.
        path = Path("/dev/stdin") if self.name == _STANDARD_INPUT and not self.path else self.path
        regular_path = path if path and path.is_file() else None
        is_animation = self.container.format.name in ANIMATION_DEMUXERS
        self._animation_path = self.path if is_animation and regular_path else None
        self.play_count = read_play_count(self._animation_path) if self._animation_path else 0  # 0 is infinite
        self._damage = DamageDetector(self.name, regular_path, self.container, self.stream, self.timeline)
        self.previous_frame_seconds: Fraction | None = None  # the source time of the last frame before the range
        self._decoder_generator: Any = self._decode_chunks()
        leading_chunks = []
        for chunk in self._decoder_generator:
            leading_chunks.append(chunk)
            if chunk.frame:
                self.size: Size = chunk.frame.size
                self._chunks = chain(leading_chunks, self._decoder_generator)
                return
        raise BrushcamError(f"{self.name} has no frames" + (f" after {float(start):g} s" if start else ""))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        # Closing under a thread that is blocked in a read would crash; the collector closes it in that case.
        if not self._decoder_generator.gi_running:
            self._decoder_generator.close()
            self.container.close()

    @cached_property
    def has_alpha(self) -> bool:
        """Whether any frame may be transparent. An animation always decodes with an alpha channel, so it is scanned."""
        return self.has_alpha_channel and (not self._animation_path or has_transparent_frame(self._animation_path))

    @property
    def is_regular(self) -> bool:
        """Whether the frames so far would be the same, with the same times, if decoding began at any keyframe."""
        has_stored_timestamps = not (self.timeline.may_jump or self.container.format.name == "avi")
        return has_stored_timestamps and not (self._has_irregular_timestamps or self._damage.undecodable_count)

    def skip_to(self, timestamp: Fraction | float, is_regular: bool = False) -> None:
        """Let `read_chunks` omit the frames before the one at `timestamp`, but no packets. Discard any that it yields.

        `is_regular` is that property of an earlier reader that has reached `timestamp`. It saves most of the decoding.
        """
        self._skip_timestamp = timestamp
        if is_regular and not self._animation_path:
            self._gop_skipper = GopSkipper(self.timeline.origin + timestamp - _SEEK_MARGIN_SECONDS)

    def read_chunks(self) -> Generator[Chunk]:
        """Raises at the end, after all that could be read, if the file was damaged or truncated."""
        yield from self._chunks

    def read_frames(self) -> Iterator[Frame]:
        return (chunk.frame for chunk in self.read_chunks() if chunk.frame)

    def _choose_stream(self) -> av.VideoStream:
        streams = self.container.streams
        video_streams = [stream for stream in streams.video if not stream.disposition & Disposition.attached_pic]
        if not video_streams or self.container.format.name == "tty":  # FFmpeg would render a text file as video
            raise BrushcamError(f"{self.name} has no video in it")
        if any(brand in self.container.metadata.get("compatible_brands", "") for brand in ("heic", "heix")):
            raise BrushcamError(f"{self.name} is a still image: use 'brushcam image'")
        best = streams.best("video")
        chosen = next((stream for stream in video_streams if stream is best), video_streams[0])
        if chosen.cctx is None:
            raise BrushcamError(f"{self.name} uses a video codec that cannot be decoded")
        return chosen

    def _choose_decoder(self) -> VideoCodecContext:
        context = self.stream.cctx
        has_alpha_tag = any(key.lower() == "alpha_mode" and value != "0" for key, value in self.stream.metadata.items())
        if not (has_alpha_tag and context.name in _ALPHA_DECODERS):
            return context
        decoder = av.CodecContext.create(_ALPHA_DECODERS[context.name], "r")
        assert isinstance(decoder, VideoCodecContext)
        for name in ("colorspace", "color_range", "color_primaries", "color_trc"):
            setattr(decoder, name, getattr(context, name))
        return decoder

    def _decode_chunks(self) -> Iterator[Chunk]:
        display = self.display
        timings: deque[FrameTiming] = deque()
        pending_packets: list[av.Packet] = []
        # With their times and durations. Snapping to the first or the last frame decides whether these are kept.
        deferred_packets: list[tuple[av.Packet, Fraction, Fraction]] = []
        last_time = None
        skipped: tuple[av.VideoFrame, FrameTiming] | None = None
        max_duration = self.timeline.max_duration  # selects the frames, so it excludes the last frame's extension

        def add_packet(packet: av.Packet, time: Fraction, duration: Fraction) -> None:
            if last_time is None or self.timeline.is_past_end(time):
                if time + duration > -MAX_SNAP and not self.timeline.is_past_end(time - MAX_SNAP):
                    deferred_packets.append((packet, time, duration))
            elif self.timeline.retime_packet(packet, time, duration):
                pending_packets.append(packet)

        def release_packets(shift: Fraction) -> None:
            entries = deferred_packets[:]
            deferred_packets.clear()
            for packet, time, duration in entries:
                add_packet(packet, time + shift, duration)

        def create_chunks(images: Iterator[np.ndarray]) -> Iterator[Chunk]:
            for image in images:
                packets = pending_packets[:]
                pending_packets[:] = []
                self.has_alpha_channel |= image.shape[2] == 4
                yield Chunk(timings.popleft().create_frame(image), packets)

        is_trimmed = False
        is_piped_mp4 = self.name == _STANDARD_INPUT and "mp4" in self.container.format.name
        with wrap_errors(f"cannot read {self.name}" + " (most MP4s cannot be piped)" * is_piped_mp4, av.FFmpegError):
            for item in self._decode_packets():
                if isinstance(item, av.Packet):
                    add_packet(item, *self.timeline.map_packet(item))
                    if len(pending_packets) >= _MAX_PENDING_PACKETS:
                        yield Chunk(None, pending_packets[:])
                        pending_packets.clear()
                    continue
                if self.packet_index:
                    self.packet_index.add_frame(item)
                time, duration = self._get_timing(item)
                if max_duration is not None and time >= max_duration:
                    is_trimmed = True
                    if time >= max_duration + _INTERLEAVE_SECONDS:
                        break
                    continue
                if self.timeline.start and time + duration <= MIN_GAP:
                    self.skipped_frame_count += last_time is None
                    self.previous_frame_seconds = self.timeline.start + time
                    continue
                shift = Fraction(0)
                if can_snap(duration, self.frame_rate):
                    if last_time is None:
                        shift = self.timeline.snap_start(time)
                        time += shift
                        max_duration = self.timeline.max_duration
                    self.timeline.snap_end(time + duration)
                clipped_seconds = self.timeline.get_clipped_seconds(time)
                time, end = self.timeline.clip_interval(time, duration)
                last_time = time if last_time is None else max(time, last_time + MIN_GAP)
                self._has_irregular_timestamps |= item.pts is None or last_time - time > _MAX_TIMESTAMP_CORRECTION
                release_packets(shift)
                duration = max(end - last_time, MIN_GAP)
                seconds = self.timeline.origin + last_time - clipped_seconds - self._video_start
                timing = FrameTiming(last_time, duration, clipped_seconds, FramePosition(seconds, self.frame_rate))
                if self.packet_index:
                    self.packet_index.select_frame(timing)
                self._damage.add_frame(last_time, duration, item.is_corrupt)
                check_frame_size(self.name, item.width, item.height)
                if last_time < self._skip_timestamp:
                    skipped = item, timing
                    display.skip_frame(item)
                    yield Chunk(None, pending_packets[:])
                    pending_packets.clear()
                    continue
                # Deinterlacing needs the previous frame.
                for decoded, decoded_timing in filter(None, (skipped, (item, timing))):
                    timings.append(decoded_timing)
                    yield from create_chunks(display.convert_frame(decoded))
                skipped = None
            yield from create_chunks(display.flush())
            yield Chunk(None, pending_packets)
            self._damage.report_damage(is_trimmed)

    def _decode_packets(self) -> Iterator[av.VideoFrame | av.Packet]:
        has_decoded_frame = False
        for packet in self._demux_packets():
            self._damage.add_packet(packet)
            if packet.stream is self.stream:
                packets = self._gop_skipper.select_packets(packet) if self._gop_skipper else [packet]
                if len(packets) > 1:  # decoding restarts at a keyframe
                    self._decoder.flush_buffers()
                    self._damage.skip_frames()
                    has_decoded_frame = False
                for selected in packets:
                    if self.packet_index:
                        self.packet_index.add_packet(selected)
                    try:
                        frames = self._decoder.decode(selected)
                    except av.FFmpegError:
                        self._damage.undecodable_count += has_decoded_frame  # a recording may begin between keyframes
                        continue
                    has_decoded_frame |= bool(frames)
                    yield from frames
            elif packet.size and isinstance(packet.stream, _REMUXED_STREAM_TYPES):
                yield packet

    def _seek_packets(self) -> Iterator[av.Packet]:
        """Return the packets from a keyframe before the start, or all of them, on a clock with no jumps."""
        margin = 0 if self._is_preview else _SEEK_MARGIN_SECONDS
        if self._can_seek and self.timeline.start > margin and self.path and self.path.is_file():
            seconds = self.timeline.origin - margin
            with wrap_errors(f"cannot seek in {self.name}", av.FFmpegError):
                if self.timeline.may_jump:
                    return demux_from_keyframe(self.container, self.stream, self.frame_rate, self.path, float(seconds))
                self.container.seek(int(seconds * av.time_base))
        packets = self.container.demux()
        if self.timeline.may_jump:
            return ClockJumpRemover(self.stream, self.frame_rate).shift_packets(packets)
        return packets

    def _demux_packets(self) -> Iterator[av.Packet]:
        try:
            yield from self._seek_packets()
        except av.InvalidDataError, av.BlockingIOError:  # MPEG-TS raises the latter when it cannot resynchronize
            if not self._damage.end_seconds:
                raise
            raise BrushcamError(f"{self.name} is damaged: it stops at {self._damage.end_seconds:.1f} s") from None

    def _get_timing(self, frame: av.VideoFrame) -> tuple[Fraction, Fraction]:
        time_base = to_fraction(self.stream.time_base) or 1 / self.frame_rate
        # AVI stores no presentation times, and those that FFmpeg generates are out of order with B-frames.
        timestamp = frame.dts if self.container.format.name == "avi" else frame.pts
        duration = (
            frame.duration * time_base
            if frame.duration and frame.duration * time_base > MIN_GAP
            else 1 / self.frame_rate
        )
        return self.timeline.map_timestamp(
            self.stream.index, None if timestamp is None else timestamp * time_base, duration
        ), duration


def check_frame_size(name: str, width: int, height: int) -> None:
    if width * height > MAX_VIDEO_SIDE**2:
        raise BrushcamError(f"{name} is {width}x{height}, over the limit of {MAX_VIDEO_SIDE}x{MAX_VIDEO_SIDE}")


def has_transparent_frame(path: Path) -> bool:
    """Decodes up to the first transparent frame. Damage is left for the caller's own reader to report."""
    with suppress(BrushcamError), VideoReader(path) as reader:
        return reader.has_alpha_channel and any(frame.alpha is not None for frame in reader.read_frames())
    return False


def is_decodable(path: Path) -> bool:
    """Whether at least one frame decodes."""
    try:
        with VideoReader(path):
            return True
    except BrushcamError:
        return False
