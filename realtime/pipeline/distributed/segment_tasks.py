"""What a worker does with a segment: first track the camera, and later render."""

import io
import logging
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import av
import cv2

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.frame import Frame
from brushcam.engine.state import StreamState
from brushcam.engine.stylizer import Stylizer
from brushcam.engine.tracking import CameraTracker
from brushcam.imaging.cuts import CutDetector
from brushcam.media.encode.alpha import AlphaFlattener
from brushcam.media.encode.encoder import VideoEncoder
from brushcam.media.encode.sequence_writer import encode_sequence_frame
from brushcam.media.journal import StoredPacket
from brushcam.pipeline.comparison import join_frames
from brushcam.pipeline.cycle import CUTS, run_cycle
from brushcam.pipeline.distributed.segments import Segment
from brushcam.pipeline.distributed.worker_setup import MaskFrames, WorkerSetup, create_stylizer, describe_build

type Offset = tuple[float, float]  # as in `Frame.noise_offset`


@dataclass(frozen=True)
class CameraTrack:
    offsets: list[Offset]  # from `Segment.start` on; relative to the frame before, unless the segment has a state
    cuts: list[float]  # only for the cycle "cuts"


@dataclass(frozen=True)
class RenderedSegment:
    packets: list[StoredPacket]  # one for each frame
    state: bytes  # after the last frame
    runtime: str
    warnings: list[str]


def run_task(driver_build: str, task: Callable[..., Any], *arguments: Any) -> Any:
    """The entry point on a worker. Raises `BrushcamError`."""
    with wrap_errors(f"a worker on {socket.gethostname()} failed", BrushcamError):
        if (build := describe_build()) != driver_build:
            raise BrushcamError(f"it has brushcam {build}, and the driver has {driver_build}: install the same one")
        return task(*arguments)


def track_camera(setup: WorkerSetup, segment: Segment) -> CameraTrack:
    """Follow the camera as the stylizer does, without running the network."""
    options = setup.stylizer.options
    cpu_options = options if options.device == "cpu" else replace(options, device="cpu", precision="auto")
    stylizer = create_stylizer(replace(setup.stylizer, options=cpu_options), ())
    state = StreamState.from_bytes(segment.state) if segment.state else StreamState()
    detector = CutDetector() if setup.cycle == CUTS else None
    track, tracker = CameraTrack([], []), CameraTracker()
    offset: Offset = (0.0, 0.0)
    for index, frame in _read_frames(setup, segment, max(0, segment.start - 1)):
        frame = frame.to_source_time(setup.time_offset)
        if detector and detector.detect_cut(frame.image, float(frame.timestamp)):
            track.cuts.append(float(frame.timestamp))
        if index >= segment.start or not segment.state:
            settings = stylizer.timeline.get_frame_settings(frame)
            settings = replace(settings, strength=1, mask=None, person_strength=None)
            state = tracker.track_frame(frame, settings, state)
            offset = area_track.noise.offset if (area_track := state.areas[None].track) else offset
        if index >= segment.start:
            track.offsets.append(offset)
    return track


def render_segment(
    setup: WorkerSetup, segment: Segment, offsets: Sequence[Offset], cuts: list[float], masks: Sequence[MaskFrames]
) -> RenderedSegment:
    """`offsets` are from `segment.stream_start` on, and `cuts` from the beginning of the source."""
    stylizer, next_stylizer = (create_stylizer(setup.stylizer, masks) for _ in range(2))
    if segment.state:
        stylizer.state = StreamState.from_bytes(segment.state)

    def stylize_frames() -> Iterator[Frame]:
        with _open_stream(setup, stylizer, cuts) as stylize, _open_stream(setup, next_stylizer, cuts) as stylize_next:
            frames = _read_frames(setup, segment, segment.stream_start)
            for (index, source_frame), offset in zip(frames, offsets, strict=True):
                source_frame = replace(source_frame, noise_offset=offset)
                frame = stylize(source_frame)
                if index >= segment.next_stream_start:
                    weight = (index + 1 - segment.next_stream_start) / (segment.stop - segment.next_stream_start)
                    image = cv2.addWeighted(frame.image, 1 - weight, stylize_next(source_frame).image, weight, 0)
                    frame = replace(frame, image=image)
                if index >= segment.start:
                    if setup.mirror:
                        source_frame, frame = source_frame.mirror(), frame.mirror()
                    yield join_frames(source_frame, frame) if setup.compare else frame

    with _collect_warnings() as warnings:
        packets = _encode_frames(setup, stylize_frames())
    state = (next_stylizer if segment.next_stream_start < segment.stop else stylizer).state
    return RenderedSegment(packets, state.to_bytes(), stylizer.running_on, warnings)


def _read_frames(setup: WorkerSetup, segment: Segment, first_index: int) -> Iterator[tuple[int, Frame]]:
    frames = segment.excerpt.read_frames(setup.stylizer.options.threads or 0)
    return islice(enumerate(frames), first_index, segment.stop)


@contextmanager
def _open_stream(setup: WorkerSetup, stylizer: Stylizer, cuts: list[float]) -> Iterator[Callable[[Frame], Frame]]:
    with run_cycle(stylizer.timeline, setup.cycle, setup.fade, cuts, detects_cuts=False) as advance_cycle:

        def stylize_frame(frame: Frame) -> Frame:
            advance_cycle(source_frame := frame.to_source_time(setup.time_offset))
            return replace(stylizer.submit_frame(source_frame)().frame, timestamp=frame.timestamp)

        yield stylize_frame


def _encode_frames(setup: WorkerSetup, frames: Iterable[Frame]) -> list[StoredPacket]:
    flattener = AlphaFlattener(setup.output_name)
    if (expected := setup.encoder) is None:
        return [encode_sequence_frame(Path(setup.output_name), frame, flattener) for frame in frames]
    # The container only tells the encoder where its parameter sets go.
    with wrap_errors("cannot encode a segment", av.FFmpegError), av.open(io.BytesIO(), "w", expected.muxer) as output:
        encoder = VideoEncoder(
            output,
            expected.codec,
            expected.quality,
            expected.size,
            expected.frame_rate,
            has_alpha=expected.has_alpha,
            name=expected.name,
            thread_count=setup.stylizer.options.threads,
        )
        if encoder.header_digest != expected.header_digest:
            raise BrushcamError(f"its {encoder.name} encoder differs from the driver's: install the same PyAV")
        packets = []
        for frame in frames:
            frame = frame if encoder.has_alpha else flattener.flatten_frame(frame)
            packets += [StoredPacket.from_packet(packet) for packet in encoder.encode_frame(frame)]
        return packets + [StoredPacket.from_packet(packet) for packet in encoder.flush()]


@contextmanager
def _collect_warnings() -> Iterator[list[str]]:
    """Yield a list that has the messages once the block ends."""
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logger, handler = logging.getLogger("brushcam"), QueueHandler(records)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    messages: list[str] = []
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
    messages += [records.get().getMessage() for _ in range(records.qsize())]
