"""Cutting a video's packets into excerpts that another machine can decode without the file."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import av
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.frame import Frame
from brushcam.media.decode.decoders import create_decoder, get_parameters
from brushcam.media.decode.display import DisplayConverter, DisplayGeometry
from brushcam.media.journal import StoredPacket
from brushcam.media.timeline import FrameTiming

_MAX_GOP_BYTES = 1 << 30
_REFRESH_KEYFRAME_COUNT = 4  # that a decoder may need before its image is complete, if they are not intra frames


class IndexedFrame(NamedTuple):
    """Packets are numbered in decoding order."""

    timing: FrameTiming
    packet_number: int | None
    # Of the last keyframes that are shown no later than it. With open GOPs, one that is decoded earlier may not be.
    keyframe_numbers: tuple[int, ...]
    byte_count: int


@dataclass(frozen=True)
class VideoExcerpt:
    decoder_name: str
    decoder_attributes: dict[str, Any]
    geometry: DisplayGeometry
    first_number: int
    packets: list[StoredPacket]
    frames: list[IndexedFrame]

    def read_frames(self, thread_count: int) -> Iterator[Frame]:
        """Yield what `VideoReader` yields, except that the first and the last lack a neighbor for deinterlacing."""
        display = DisplayConverter(self.geometry)
        timings = iter(frame.timing for frame in self.frames)
        with wrap_errors("cannot decode a segment", av.FFmpegError):
            for decoded in self._select_frames(thread_count):
                yield from (next(timings).create_frame(image) for image in display.convert_frame(decoded))
            yield from (next(timings).create_frame(image) for image in display.flush())

    def _select_frames(self, thread_count: int) -> Iterator[av.VideoFrame]:
        remaining = deque(self.frames)
        # With gradual refresh, a decoder shows nothing for a while after a keyframe, so earlier ones are needed.
        for first_number in reversed(self.frames[0].keyframe_numbers):
            for decoded in self._decode_packets(first_number, thread_count):
                if _get_packet_number(decoded) == remaining[0].packet_number:
                    remaining.popleft()
                    yield decoded
                    if not remaining:
                        return
        seconds = float(remaining[0].timing.timestamp)
        raise _create_error(f"the frame at {seconds:g} s cannot be decoded from a keyframe")

    def _decode_packets(self, first_number: int, thread_count: int) -> Iterator[av.VideoFrame]:
        options = {"copy_opaque": True, "thread_type": "AUTO", "thread_count": thread_count}
        decoder = create_decoder(self.decoder_name, self.decoder_attributes | options)
        for number, stored in enumerate(self.packets[first_number - self.first_number :], first_number):
            packet = stored.to_packet()
            packet.opaque = [number]
            with suppress(av.FFmpegError):  # the reader has counted it as damage
                yield from decoder.decode(packet)
        with suppress(av.FFmpegError):
            yield from decoder.decode(None)


class PacketIndex:
    """Keeps the packets that a `VideoReader` decodes, and appends each frame of its range to `new_frames`.

    Frames are matched to packets by the decoder itself, since timestamps may be missing or repeated.
    """

    def __init__(self) -> None:
        self.new_frames: deque[IndexedFrame] = deque()
        self._packets: deque[StoredPacket] = deque()
        self._first_number = 0
        self._keyframe_numbers: tuple[int, ...] = (0,)
        self._packet_number: int | None = None  # of the last decoded frame
        self._gop_byte_count = self._new_byte_count = 0
        self._has_selected_frame = False

    def attach_decoder(self, decoder: VideoCodecContext, display: DisplayConverter) -> None:
        """Call before `decoder` is opened, while it has only the container's parameters."""
        decoder.copy_opaque = True
        self._display = display
        self._decoder_name = decoder.name
        self._decoder_attributes = get_parameters(decoder)

    def add_packet(self, packet: av.Packet) -> None:
        if not packet.size:
            return
        packet.opaque = [self._first_number + len(self._packets)]  # a list, as PyAV tracks the object by identity
        self._packets.append(StoredPacket.from_packet(packet))
        self._new_byte_count += packet.size
        self._gop_byte_count = packet.size + (0 if packet.is_keyframe else self._gop_byte_count)
        if self._gop_byte_count > _MAX_GOP_BYTES:
            raise _create_error(f"the input has over {_MAX_GOP_BYTES >> 20} MiB between keyframes")

    def add_frame(self, frame: av.VideoFrame) -> None:
        """Call for every decoded frame."""
        self._packet_number = number = _get_packet_number(frame)
        if number and number > self._keyframe_numbers[-1] and self._packets[number - self._first_number].is_keyframe:
            kept_count = 1 if frame.pict_type == PictureType.I else _REFRESH_KEYFRAME_COUNT
            self._keyframe_numbers = *self._keyframe_numbers[-kept_count:], number
            if not self._has_selected_frame:
                self._release_packets(self._keyframe_numbers[0])

    def select_frame(self, timing: FrameTiming) -> None:
        """Call if the last decoded frame is in the range."""
        self.new_frames.append(IndexedFrame(timing, self._packet_number, self._keyframe_numbers, self._new_byte_count))
        self._new_byte_count = 0
        self._has_selected_frame = True

    def create_excerpt(self, frames: Sequence[IndexedFrame]) -> VideoExcerpt:
        """`frames` are consecutive, and end at about the last decoded one."""
        first_number = frames[0].keyframe_numbers[0]
        packets = list(islice(self._packets, first_number - self._first_number, None))
        return VideoExcerpt(
            self._decoder_name, self._decoder_attributes, self._display.geometry, first_number, packets, list(frames)
        )

    def release_before(self, frame: IndexedFrame) -> None:
        """Free the packets that only earlier frames need."""
        self._release_packets(frame.keyframe_numbers[0])

    def _release_packets(self, first_kept_number: int) -> None:
        while self._first_number < first_kept_number:
            self._packets.popleft()
            self._first_number += 1


def _create_error(cause: str) -> BrushcamError:
    return BrushcamError(f"{cause}: omit workers and cluster", "workers", "cluster")


def _get_packet_number(frame: av.VideoFrame) -> int | None:
    return frame.opaque[0] if isinstance(frame.opaque, list) else None
