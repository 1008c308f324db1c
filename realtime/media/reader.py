"""Reading a video: its frames with their timestamps, and the packets of its other tracks."""

import io
import re
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.subtitles.stream import SubtitleStream

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.files import PIPE, PathLike, check_input, get_local_path, get_standard_descriptor
from brushcam.core.frame import Frame, Size
from brushcam.core.timecode import Timecode
from brushcam.core.times import DEFAULT_GRID, Time, TimeGrid
from brushcam.media.decode.clock_jumps import ClockJumpRemover
from brushcam.media.decode.decoders import choose_decoder, find_accelerator
from brushcam.media.decode.display import DisplayConverter, read_geometry
from brushcam.media.decode.excerpts import PacketIndex
from brushcam.media.decode.seeking import GopSkipper
from brushcam.media.formats import MAX_FRAME_PIXELS, check_pixel_count
from brushcam.media.images.animation import ANIMATION_DEMUXERS, read_play_count
from brushcam.media.integrity.damage import DamageDetector
from brushcam.media.protocols import Chunk
from brushcam.media.timeline import MIN_GAP, FrameTiming, OutputTimeline, convert_range, to_fraction

MAX_FRAME_RATE = 240
_STANDARD_INPUT = "standard input"
_NETWORK_TIMEOUT_SECONDS = 5
_MAX_PENDING_PACKETS = 256
_INTERLEAVE_SECONDS = 2  # how far a file's other tracks may lag its video
_SEEK_MARGIN_SECONDS = 10  # for formats with no index, where a seek lands between keyframes
_MAX_TIMESTAMP_CORRECTION = Fraction(1, 2)  # seconds; a larger one may also move the frames after a keyframe
# FFmpeg takes such a path for a sequence of still images, whatever the file holds.
_PATTERN_LIKE_PATH = re.compile(r".*[%*?{].*\.(gif|webp|png|avif|jpe?g|bmp|tiff?|exr)", re.IGNORECASE | re.DOTALL)


class VideoReader(AbstractContextManager["VideoReader"]):
    """The `MediaSource` for a file, a URL or `-`. `grid` supplies the tempo for `start` and `duration`.

    With `is_preview` it decodes as little as it can before `start`, and may miss that frame and earlier packets.
    Without `can_seek` it decodes everything before `start`, so that `skipped_frame_count` is exact.
    `packet_index` is given the video's packets and frames, until that attribute is set to None.
    With the `device` "cuda" it decodes on the GPU what that can decode.
    The constructor decodes one frame, so that an invalid input raises `BrushcamError` at once.
    """

    def __init__(
        self,
        source: PathLike,
        start: Time = 0,
        duration: Time | None = None,
        *,
        is_preview: bool = False,
        can_seek: bool = True,
        packet_index: PacketIndex | None = None,
        device: str = "cpu",
        grid: TimeGrid = DEFAULT_GRID,
    ) -> None:
        self.name = _STANDARD_INPUT if source == PIPE else str(source)
        self.path = get_local_path(source)
        self.packet_index = packet_index
        self.skipped_frame_count = 0  # decoded before the first frame of the range
        self.previous_frame_seconds: Fraction | None = None  # the source time of the last of those
        self.has_alpha_channel = False  # whether the pixel format has one; every frame may still be opaque
        self._skip_timestamp: Fraction | float = 0
        self._gop_skipper: GopSkipper | None = None
        self._has_irregular_timestamps = self._has_decoded_frame = False
        self._track_ends: dict[int, Fraction] = {}
        self._chunk_timestamps: deque[int] = deque()  # of AVI packets whose frames the decoder has not returned
        with ExitStack() as stack:
            self.container = stack.enter_context(self._open_container(source, device))
            self._open_stream(grid)
            start, duration = convert_range(self.grid, start, duration)
            self._select_range(start, duration)
            if can_seek and self.path and self.path.is_file():
                self._seek_keyframe(0 if is_preview else _SEEK_MARGIN_SECONDS)
            self._decoder_generator: Any = self._decode_chunks()
            leading_chunks: list[Chunk] = []
            for chunk in self._decoder_generator:
                leading_chunks.append(chunk)
                if chunk.frame:
                    break
            else:
                raise BrushcamError(f"{self.name} has no frames" + (f" after {float(start):g} s" if start else ""))
            stack.pop_all()
        self.size: Size = chunk.frame.size
        self._chunks = chain(leading_chunks, self._decoder_generator)

    def __exit__(self, *exception_info: object) -> None:
        # Closing under a thread that is blocked in a read would crash; the collector closes it in that case.
        if not self._decoder_generator.gi_running:
            self._decoder_generator.close()
            self.container.close()

    @cached_property
    def has_alpha(self) -> bool:
        """Whether any frame may be transparent. An animation always decodes with an alpha channel, so it is scanned."""
        if not (self.has_alpha_channel and self._animation_path):
            return self.has_alpha_channel
        with suppress(BrushcamError), VideoReader(self._animation_path) as reader:  # `self` reports any damage
            return any(frame.alpha is not None for frame in reader.read_frames())
        return False

    @property
    def is_regular(self) -> bool:
        """Whether the frames so far would be the same, with the same times, if decoding began at any keyframe."""
        has_stored_timestamps = not (self._may_jump or self._is_avi)
        return has_stored_timestamps and not (self._has_irregular_timestamps or self._damage.undecodable_count)

    @property
    def audio_stream(self) -> av.AudioStream | None:
        """The one that a player would choose. A broadcast may declare one that has no packets, and so no rate."""
        streams = self.container.streams
        candidates = [stream for stream in streams.audio if stream.cctx and stream.cctx.rate]
        best = streams.best("audio")
        return next((stream for stream in candidates if stream is best), candidates[0] if candidates else None)

    def demux_packets(self, container: InputContainer) -> Iterator[av.Packet]:
        """`container` is this reader's, or the same source opened again. Its clock's jumps are removed."""
        stream: Any = container.streams[self.stream.index]
        packets = container.demux()
        return ClockJumpRemover(stream, self.frame_rate).shift_packets(packets) if self._may_jump else packets

    def skip_to(self, timestamp: Fraction | float, is_regular: bool = False) -> None:
        """Let `read_chunks` omit the frames before the one at `timestamp`, but no packets. Discard any that it yields.

        `is_regular` is that property of an earlier reader that has reached `timestamp`. It saves most of the decoding.
        """
        self._skip_timestamp = timestamp
        if is_regular and not self._animation_path:
            self._gop_skipper = GopSkipper(self.stream, self.timeline.origin + timestamp - _SEEK_MARGIN_SECONDS)

    def read_chunks(self) -> Generator[Chunk]:
        """Raises at the end, after all that could be read, if the file was damaged or truncated."""
        yield from self._chunks

    def read_frames(self) -> Iterator[Frame]:
        return (chunk.frame for chunk in self.read_chunks() if chunk.frame)

    def _open_container(self, source: PathLike, device: str) -> InputContainer:
        file: str | io.BytesIO = f"pipe:{get_standard_descriptor('input')}" if source == PIPE else str(source)
        timeout = None if self.path or source == PIPE else _NETWORK_TIMEOUT_SECONDS
        try:
            if self.path:
                check_input(self.path)
                # The prefix stops FFmpeg from parsing the text before a colon in a file name as a protocol.
                file = f"file:{self.path}"
                file = io.BytesIO(self.path.read_bytes()) if _PATTERN_LIKE_PATH.fullmatch(file) else file
            return av.open(file, "r", timeout=timeout, hwaccel=find_accelerator(device))
        except av.InvalidDataError as error:
            raise BrushcamError(f"{self.name} is not a video, or is damaged or truncated") from error
        except (av.FFmpegError, OSError) as error:
            raise BrushcamError(f"cannot open {self.name}: {error.strerror}") from error

    def _open_stream(self, grid: TimeGrid) -> None:
        container = self.container
        self.stream = stream = self._choose_stream()
        check_pixel_count(self.name, stream.cctx.width, stream.cctx.height, MAX_FRAME_PIXELS)
        self.codec = stream.cctx.codec.canonical_name  # as in `formats.Codec`, if it is one of those
        if self.codec == "prores" and "444" in (stream.cctx.pix_fmt or ""):
            self.codec = "prores4444"
        self._decoder = choose_decoder(stream)
        self._decoder.thread_type = "AUTO"
        self.display = DisplayConverter(read_geometry(stream))
        if self.packet_index:
            self.packet_index.attach_decoder(self._decoder, self.display)
        rates = map(to_fraction, (stream.guessed_rate, stream.average_rate))
        self.frame_rate = next((rate for rate in rates if 0 < rate <= MAX_FRAME_RATE), Fraction(30))
        self.first_timestamp = Fraction(container.start_time or 0, av.time_base)
        delay = max(Fraction(0), (stream.start_time or 0) * to_fraction(stream.time_base) - self.first_timestamp)
        self.grid = replace(grid, frame_rate=self.frame_rate, first_frame_seconds=delay, timecode=self._find_timecode())

    def _find_timecode(self) -> Timecode | None:
        owners: list[Any] = [self.stream, self.container, *self.container.streams.data]
        tags = (value for owner in owners for key, value in owner.metadata.items() if key.lower() == "timecode")
        return Timecode.parse_text(next(tags, ""))

    def _select_range(self, start: float, duration: float | None) -> None:
        container = self.container
        self.timeline = OutputTimeline(self.first_timestamp, self.frame_rate, start, duration)
        self.timeline.video_start += self.grid.first_frame_seconds
        self._may_jump = bool(container.format.flags & av.format.Flags.ts_discont.value)
        self._is_avi = container.format.name == "avi"
        declared_seconds = (container.duration or 0) / av.time_base
        # Of the whole source. A clock that may jump makes the declared duration unreliable.
        self.source_seconds = None if self._may_jump else declared_seconds or None
        limits = declared_seconds - start, duration or 0
        self.expected_seconds = min((limit for limit in limits if limit > 0), default=None)
        path = self.path or (Path("/dev/stdin") if self.name == _STANDARD_INPUT else None)  # it may be redirected
        regular_path = path if path and path.is_file() else None
        self._animation_path = self.path if regular_path and container.format.name in ANIMATION_DEMUXERS else None
        self.play_count = read_play_count(self._animation_path) if self._animation_path else 0  # 0 is infinite
        self._damage = DamageDetector(self.name, regular_path, self.stream, self.timeline, self._may_jump)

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

    def _seek_keyframe(self, margin_seconds: int) -> None:
        """Begin decoding at least `margin_seconds` before the start."""
        time = self.timeline.origin - margin_seconds
        if self.timeline.start > margin_seconds and self._may_jump:  # a time depends on every jump before it
            self._gop_skipper = GopSkipper(self.stream, time)
        elif self.timeline.start > margin_seconds:
            with wrap_errors(f"cannot seek in {self.name}", av.FFmpegError):
                self.container.seek(int(time * av.time_base))

    def _decode_chunks(self) -> Iterator[Chunk]:
        timeline, display = self.timeline, self.display
        timings: deque[FrameTiming] = deque()
        # With their times. They wait while the first or the last frame may still move a boundary of the range.
        deferred_packets: deque[tuple[av.Packet, Fraction]] = deque()
        skipped: tuple[av.VideoFrame, FrameTiming] | None = None

        def create_chunk(image: np.ndarray | None = None, is_last: bool = False) -> Chunk:
            packets = []
            limit = timeline.requested_end - timeline.max_snap
            while deferred_packets and timeline.last_timing and (is_last or deferred_packets[0][1] < limit):
                packet, time = deferred_packets.popleft()
                if timeline.retime_packet(packet, time):
                    packets.append(packet)
            self.has_alpha_channel |= image is not None and image.shape[2] == 4
            return Chunk(None if image is None else timings.popleft().create_frame(image), packets)

        is_trimmed = False
        is_piped_mp4 = self.name == _STANDARD_INPUT and "mp4" in self.container.format.name
        with wrap_errors(f"cannot read {self.name}" + " (most MP4s cannot be piped)" * is_piped_mp4, av.FFmpegError):
            for item in self._decode_packets():
                time, duration = self._read_interval(item)
                if isinstance(item, av.Packet):
                    if timeline.origin - duration - _INTERLEAVE_SECONDS < time < timeline.end + timeline.max_snap:
                        deferred_packets.append((item, time))
                    if len(deferred_packets) >= _MAX_PENDING_PACKETS:
                        yield create_chunk()
                    continue
                if self.packet_index:
                    self.packet_index.add_frame(item)
                if timeline.is_before_start(time, duration):
                    self.skipped_frame_count += not timeline.last_timing
                    self.previous_frame_seconds = time - self.first_timestamp
                    continue
                if not (timing := timeline.select_frame(time, duration)):
                    is_trimmed = True
                    if time >= timeline.requested_end + _INTERLEAVE_SECONDS:
                        break
                    continue
                correction = timing.timestamp - max(time, timeline.origin) + timeline.origin
                self._has_irregular_timestamps |= item.pts is None or correction > _MAX_TIMESTAMP_CORRECTION
                if self.packet_index:
                    self.packet_index.select_frame(timing)
                self._damage.add_frame(timing.timestamp, timing.duration, item.is_corrupt)
                check_pixel_count(self.name, item.width, item.height, MAX_FRAME_PIXELS)
                if timing.timestamp < self._skip_timestamp:
                    skipped = item, timing
                    display.skip_frame(item)
                    yield create_chunk()
                    continue
                # Deinterlacing needs the previous frame.
                for decoded, decoded_timing in filter(None, (skipped, (item, timing))):
                    timings.append(decoded_timing)
                    yield from map(create_chunk, display.convert_frame(decoded))
                skipped = None
            yield from map(create_chunk, display.flush())
            yield create_chunk(is_last=True)
            self._damage.report_damage(is_trimmed)

    def _decode_packets(self) -> Iterator[av.VideoFrame | av.Packet]:
        """Yield the video's frames, and the packets of the audio and the subtitles."""
        try:
            for packet in self.demux_packets(self.container):
                self._damage.add_packet(packet)
                if packet.stream is self.stream:
                    selected = self._gop_skipper.select_packets(packet) if self._gop_skipper else [packet]
                    if len(selected) > 1:  # decoding restarts at a keyframe
                        self._decoder.flush_buffers()
                        self._damage.skip_frames()
                        self._has_decoded_frame = False
                    yield from chain.from_iterable(map(self._decode_packet, selected))
                elif packet.size and isinstance(packet.stream, av.AudioStream | SubtitleStream):
                    yield packet
        except av.InvalidDataError, av.BlockingIOError:  # MPEG-TS raises the latter when it cannot resynchronize
            if not self._damage.end_seconds:
                raise
            raise BrushcamError(f"{self.name} is damaged: it stops at {self._damage.end_seconds:.1f} s") from None

    def _decode_packet(self, packet: av.Packet) -> list[av.VideoFrame]:
        if self.packet_index:
            self.packet_index.add_packet(packet)
        if self._is_avi and packet.dts is not None:
            self._chunk_timestamps.append(packet.dts)
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError:
            self._damage.undecodable_count += self._has_decoded_frame  # a recording may begin between keyframes
            return []
        while not packet.size and len(self._chunk_timestamps) > len(frames):  # the last frames have no dts
            self._chunk_timestamps.popleft()
        self._has_decoded_frame |= bool(frames)
        return frames

    def _read_interval(self, item: av.VideoFrame | av.Packet) -> tuple[Fraction, Fraction]:
        """Return the source time and the duration of the next `item`. With no timestamp it follows the previous one."""
        if isinstance(item, av.Packet):
            index, time_base, pts = item.stream_index, to_fraction(item.time_base), item.pts
            duration = (item.duration or 0) * time_base
        else:
            index, time_base = self.stream.index, to_fraction(self.stream.time_base) or 1 / self.frame_rate
            pts = self._pop_chunk_timestamp(item) if self._is_avi else item.pts
            duration = (item.duration or 0) * time_base
            duration = duration if duration > MIN_GAP else 1 / self.frame_rate
        time = self._track_ends.get(index, self.first_timestamp) if pts is None else pts * time_base
        self._track_ends[index] = time + duration
        return time, duration

    def _pop_chunk_timestamp(self, frame: av.VideoFrame) -> int | None:
        """AVI stores no pts: the Nth frame is shown at the Nth chunk's time. `frame.dts` is `reorder_depth` later."""
        timestamps, next_index = self._chunk_timestamps, self._decoder.reorder_depth + 1
        while frame.dts is not None and len(timestamps) > next_index and timestamps[next_index] <= frame.dts:
            timestamps.popleft()  # a chunk that gave no frame
        return timestamps.popleft() if timestamps else None


def is_decodable(path: Path) -> bool:
    """Whether at least one frame decodes."""
    with suppress(BrushcamError), VideoReader(path):
        return True
    return False
