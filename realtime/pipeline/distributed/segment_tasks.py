"""What workers do with a segment: one tracks the camera, and later one renders it."""

import io
import logging
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple

import av
import cv2

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.frame import Frame
from brushcam.engine.state import StreamState
from brushcam.engine.stylizer import PendingFrame
from brushcam.engine.tracking import CameraTracker
from brushcam.media.encode.alpha import AlphaFlattener
from brushcam.media.encode.sequence_writer import encode_sequence_frame
from brushcam.media.journal import StoredPacket
from brushcam.media.protocols import Chunk
from brushcam.pipeline.cycle import StyleScheduler
from brushcam.pipeline.distributed.segments import Segment
from brushcam.pipeline.distributed.worker_setup import MaskFrames, WorkerSetup
from brushcam.pipeline.runner import FrameLoop

_MAX_WARNING_COUNT = 10_000


class Track(NamedTuple):
    """The result of tracking up to a segment's `stop`. A state is from `StreamState.to_bytes`, or empty at first."""

    state: bytes
    stream_state: bytes  # before the first frame of the next segment's stream
    cuts: list[float]  # from the beginning of the source


class RenderedSegment(NamedTuple):
    packets: list[StoredPacket]  # one for each frame
    state: bytes  # after the last frame
    runtime: str
    warnings: list[str]


def track_segment(setup: WorkerSetup, segment: Segment, previous_track: Track) -> Track:
    """Continue `previous_track`, without running the network."""
    options, request = setup.options, setup.request
    cv2.setNumThreads(options.threads or 1)
    cpu_options = options if options.device == "cpu" else replace(options, device="cpu", precision="auto")
    timeline = setup.create_timeline(cpu_options)
    scheduler = StyleScheduler(timeline, request.cycle, request.fade, previous_track.cuts)
    tracker, state = CameraTracker(), _load_state(previous_track.state)
    stream_state = b""
    first_index = max(0, segment.start - 1)  # a cut is detected against the frame before
    for index, frame in enumerate(segment.read_frames(first_index), first_index):
        scheduler.add_frame(frame := frame.to_source_time(setup.time_offset))
        if index == segment.next_stream_start:
            stream_state = state.to_bytes()
        if index >= segment.start:
            state = tracker.track_frame(frame, timeline.get_frame_settings(frame), state)
    return Track(state.to_bytes(), stream_state, scheduler.cuts)


def render_segment(
    setup: WorkerSetup, segment: Segment, stream_state: bytes, track: Track, mask_frames: Sequence[MaskFrames]
) -> RenderedSegment:
    """`stream_state` is from the previous segment's track, and `track` is this segment's."""
    timeline = setup.create_timeline(setup.options, mask_frames)
    scheduler = StyleScheduler(timeline, setup.request.cycle, setup.request.fade, track.cuts)
    scheduler.cut_detector = None  # `track` has them all
    stylizer, next_stylizer = setup.create_stylizer(timeline), setup.create_stylizer(timeline)
    stylizer.state, next_stylizer.state = _load_state(stream_state), _load_state(track.stream_state)
    indices = iter(range(segment.stream_start, segment.stop))

    def prepare_frame(frame: Frame) -> None:
        scheduler.add_frame(frame)
        if next(indices) >= segment.next_stream_start:
            sink.next_stream_frames.append(next_stylizer.submit_frame(frame))

    with ExitStack() as stack:
        handler, logger = BufferingHandler(_MAX_WARNING_COUNT), logging.getLogger("brushcam")
        handler.setLevel(logging.WARNING)
        logger.addHandler(handler)
        stack.callback(logger.removeHandler, handler)
        stack.enter_context(wrap_errors("cannot encode a segment", av.FFmpegError))
        sink = _EncodingSink(setup, segment, stack)
        loop = FrameLoop(segment, stylizer, [sink], time_offset=setup.time_offset, on_submit=prepare_frame)
        with closing(sink), loop:
            loop.run_to_end()
    warnings = [record.getMessage() for record in handler.buffer]
    return RenderedSegment(sink.packets, sink.state.to_bytes(), stylizer.running_on, warnings)


class _EncodingSink:
    """The `MediaSink` for a segment's stream. It omits the lead-in, and dissolves the end into the next stream."""

    def __init__(self, setup: WorkerSetup, segment: Segment, stack: ExitStack) -> None:
        self.packets: list[StoredPacket] = []
        self.next_stream_frames: deque[PendingFrame] = deque()
        self.state = StreamState()
        self._request, self._segment, self._index = setup.request, segment, segment.stream_start - 1
        self._flattener = AlphaFlattener(str(setup.request.output))
        self._encoder = None
        if setup.create_encoder:  # the container only tells the encoder where its parameter sets go
            self._encoder = encoder = setup.create_encoder(stack.enter_context(av.open(io.BytesIO(), "w", setup.muxer)))
            if encoder.header_digest != setup.header_digest:
                raise BrushcamError(f"its {encoder.name} encoder differs from the driver's: install the same PyAV")

    def write(self, chunk: Chunk) -> None:
        assert chunk.frame and chunk.source_frame
        frame, segment, self.state = chunk.frame, self._segment, chunk.state
        self._index += 1
        if self._index < segment.start:
            return
        if self._index >= segment.next_stream_start:
            next_frame, self.state = self.next_stream_frames.popleft()()
            weight = (self._index + 1 - segment.next_stream_start) / (segment.stop - segment.next_stream_start)
            frame = replace(frame, image=cv2.addWeighted(frame.image, 1 - weight, next_frame.image, weight, 0))
        frame = self._request.compose_frame(chunk.source_frame, frame)
        if self._encoder:
            frame = frame if self._encoder.has_alpha else self._flattener.flatten_frame(frame)
            self.packets += map(StoredPacket.from_packet, self._encoder.encode_frame(frame))
        else:
            self.packets.append(encode_sequence_frame(Path(self._request.output), frame, self._flattener))

    def close(self) -> None:
        self.packets += map(StoredPacket.from_packet, self._encoder.flush() if self._encoder else ())


def _load_state(data: bytes) -> StreamState:
    return StreamState.from_bytes(data) if data else StreamState()
