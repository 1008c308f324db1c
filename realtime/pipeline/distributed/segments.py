"""Dividing a source into segments that workers render independently.

A segment's stream starts a little early, in the previous segment. That one renders the same frames of the same stream
beside its own, and dissolves into them. So the frames on the two sides of a join belong to one stream.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import av

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.frame import Frame
from brushcam.media.decode.excerpts import VideoExcerpt
from brushcam.media.protocols import Chunk
from brushcam.media.reader import VideoReader
from brushcam.media.sequence_reader import read_sequence_frame
from brushcam.media.timeline import FrameTiming
from brushcam.pipeline.checkpoint.directory import Position
from brushcam.pipeline.output_size import OutputSize, resize_frame
from brushcam.pipeline.outputs import Reader

OVERLAP_SECONDS = Fraction(1, 2)
_MAX_SEGMENT_BYTES = 1 << 28


class _SequenceFile(NamedTuple):
    timing: FrameTiming
    name: str
    data: bytes
    byte_count: int


class SequenceExcerpt(list[_SequenceFile]):
    def read_frames(self, thread_count: int) -> Iterator[Frame]:
        for file in self:
            with TemporaryDirectory() as directory:
                (path := Path(directory, file.name)).write_bytes(file.data)
                frame = read_sequence_frame(path, file.timing)
            yield frame


@dataclass(frozen=True)
class Segment:
    """The `MediaSource` of a segment's stream. The indexes are those of the excerpt's frames."""

    excerpt: VideoExcerpt | SequenceExcerpt
    stream_start: int  # the first frame to stylize
    start: int  # the first frame to encode
    next_stream_start: int  # `stop` if no segment follows
    stop: int
    thread_count: int  # of the decoder
    output_size: OutputSize | None
    name = "a segment"

    def read_frames(self, first_index: int) -> Iterator[Frame]:
        frames = islice(self.excerpt.read_frames(self.thread_count), first_index, self.stop)
        return (resize_frame(frame, self.output_size) for frame in frames)

    def read_chunks(self) -> Generator[Chunk]:
        yield from map(Chunk, self.read_frames(self.stream_start))


class SourcePart(NamedTuple):
    packets: list[av.Packet]  # of the other tracks
    segment: Segment | None = None
    timings: Sequence[FrameTiming] = ()  # of the segment's stream
    frame_count: int = 0  # to encode


@dataclass(eq=False)
class SourceSplitter:
    """Divides what follows `position`. A `VideoReader` needs a `packet_index`, and then decodes without converting."""

    reader: Reader
    position: Position
    segment_seconds: float
    max_frame_count: float
    thread_count: int
    output_size: OutputSize | None = None

    def __post_init__(self) -> None:
        self._index = self.reader.packet_index if isinstance(self.reader, VideoReader) else None
        self._frames: list[Any] = []  # `IndexedFrame` or `_SequenceFile`
        self._stream_start = self._start = 0
        self.error: BrushcamError | None = None  # that ended the source, after the frames that could be read

    def read_parts(self) -> Iterator[SourcePart]:
        packets: list[av.Packet] = []
        byte_count = 0
        try:
            for frame in self._read_frames():
                if isinstance(frame, list):
                    packets += frame
                    if packets and self.position.frame_count and len(self._frames) == self._start:
                        yield SourcePart(packets)  # they belong to frames that are already done
                        packets = []
                elif self.position.frame_count and frame.timing.timestamp <= self.position.timestamp:
                    self._frames.append(frame)
                    self._keep_frames(len(self._frames) - 1, len(self._frames))
                    self._stream_start = self._start
                else:
                    self._frames.append(frame)
                    byte_count += frame.byte_count
                    if self._is_full(byte_count):
                        yield self._cut_segment(packets, has_successor=True)
                        packets, byte_count = [], 0
        except BrushcamError as error:
            self.error = error
        has_frames = len(self._frames) > self._start
        yield self._cut_segment(packets, has_successor=False) if has_frames else SourcePart(packets)

    def _read_frames(self) -> Iterator[Any]:
        """Yield frames, and lists of the other tracks' packets."""
        reader = self.reader
        if not isinstance(reader, VideoReader):
            for path, timing in map(reader.describe_frame, reader.numbers):
                if timing.timestamp >= self.position.timestamp:
                    with wrap_errors(f"cannot read {path}"):
                        data = path.read_bytes()
                    yield _SequenceFile(timing, path.name, data, len(data))
            return
        assert self._index
        reader.skip_to(self.position.timestamp, self.position.is_source_regular)
        reader.skip_to(inf)
        for chunk in reader.read_chunks():
            yield chunk.packets
            while self._index.new_frames:
                yield self._index.new_frames.popleft()

    def _is_full(self, byte_count: int) -> bool:
        """Whether the latest frame starts another segment."""
        frame_count = len(self._frames) - 1 - self._start
        seconds = self._frames[-1].timing.timestamp - self._frames[self._start].timing.timestamp
        is_large = frame_count >= self.max_frame_count or byte_count >= _MAX_SEGMENT_BYTES
        return frame_count >= 2 and (seconds >= self.segment_seconds or is_large)

    def _cut_segment(self, packets: list[av.Packet], has_successor: bool) -> SourcePart:
        timings = [frame.timing for frame in self._frames]
        stop = next_stream_start = len(timings) - has_successor
        if has_successor:
            overlap_count = sum(timings[stop].timestamp - timing.timestamp <= OVERLAP_SECONDS for timing in timings) - 1
            next_stream_start -= min(max(overlap_count, 1), (stop - self._start) // 2)
        excerpt = self._index.create_excerpt(self._frames) if self._index else SequenceExcerpt(self._frames)
        segment = Segment(
            excerpt, self._stream_start, self._start, next_stream_start, stop, self.thread_count, self.output_size
        )
        if has_successor:
            self._keep_frames(next_stream_start, stop)
        return SourcePart(packets, segment, timings[segment.stream_start : stop], stop - segment.start)

    def _keep_frames(self, stream_start: int, start: int) -> None:
        """Drop the frames before `stream_start`, except one for deinterlacing."""
        dropped_count = max(0, stream_start - 1)
        del self._frames[:dropped_count]
        self._stream_start, self._start = stream_start - dropped_count, start - dropped_count
        if self._index:
            self._index.release_before(self._frames[0])
