"""The driver of a render on workers: it reads the source, submits segments, and writes the results in order."""

import heapq
import logging
from collections import deque
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from math import ceil, inf
from pathlib import Path
from typing import Any

import av
import numpy as np

from brushcam.engine.stylizer import Stylizer
from brushcam.imaging.cuts import MIN_SHOT_SECONDS
from brushcam.masks.providers import ImageMask, VideoMask
from brushcam.media.encode.journaled_writer import JournaledWriter
from brushcam.media.encode.sequence_writer import SequenceWriter
from brushcam.media.images.animation import ANIMATION_DEMUXERS
from brushcam.media.journal import StoredPacket
from brushcam.media.protocols import Chunk
from brushcam.media.reader import VideoReader
from brushcam.media.timeline import FrameTiming, to_fraction
from brushcam.pipeline.checkpoint.directory import Position
from brushcam.pipeline.distributed.segment_tasks import (
    CameraTrack,
    Offset,
    RenderedSegment,
    render_segment,
    track_camera,
)
from brushcam.pipeline.distributed.segments import Segment, SourcePart, SourceSplitter
from brushcam.pipeline.distributed.worker_setup import (
    EncoderSetup,
    MaskFrames,
    WorkerSetup,
    compress_mask,
    describe_stylizer,
    list_setting_fields,
    list_video_masks,
)
from brushcam.pipeline.distributed.workers import WorkerPool
from brushcam.pipeline.outputs import Reader, RenderOutput
from brushcam.pipeline.render_context import RenderContext
from brushcam.pipeline.video_request import VideoRequest

# Each join stylizes its overlap three times, and a killed worker or driver loses whole segments.
MIN_SEGMENT_SECONDS, MAX_SEGMENT_SECONDS = 3.0, 15.0
_MAX_GPU_SEGMENT_SECONDS = 120.0  # Ray starts a new process for each task on a GPU
_INTRA_CODECS = ("prores", "prores4444", "ffv1")
_MAX_INTRA_PIXELS = 400_000_000  # in one segment, whose packets are in memory together
_POLL_SECONDS = 0.1
_EMPTY_IMAGE = np.zeros((1, 1, 3), np.uint8)

logger = logging.getLogger(__name__)


def can_use_workers(request: VideoRequest, stylizer: Stylizer, reader: Reader) -> bool:
    """If not, log why, and stop `reader` from indexing packets."""
    obstacle = request.find_checkpoint_obstacle()
    masks = (fields.get("mask") for fields in list_setting_fields(stylizer))
    if not all(mask is None or isinstance(mask, str | ImageMask | VideoMask) for mask in masks):
        obstacle = "a custom mask provider"
    if isinstance(reader, VideoReader):
        if reader.container.format.name in ANIMATION_DEMUXERS or reader.stream.cctx.pix_fmt == "pal8":
            obstacle = "an animated or paletted input"
        if obstacle:
            reader.packet_index = None
    if obstacle:
        logger.warning("%s is rendered in this process, as workers do not support %s", request.output, obstacle)
    return not obstacle


def render_segments(pool: WorkerPool, context: RenderContext) -> None:
    """Like `render_frames`. A checkpoint is saved after each segment."""
    output = context.output
    with pool.share_workers():
        driver = _Driver(pool, context)
        splitter = _create_splitter(pool, context.reader, output)
        parts = splitter.read_parts()
        part = next(parts, None)
        while part or driver.count_pending():
            context.token.raise_if_cancelled()
            if driver.advance_segments():
                continue
            # Enough that no worker idles while the oldest segment is unfinished. This bounds the memory.
            if part and driver.count_pending() <= 2 * pool.count_workers_for_job():
                driver.add_part(part)
                part = next(parts, None)
            else:
                driver.wait_for_segments()
    if splitter.error:
        output.has_source_failed = True
        raise splitter.error
    output.save_end(output.position)


def _create_splitter(pool: WorkerPool, reader: Reader, output: RenderOutput) -> SourceSplitter:
    """Segments are of one length, and their number is a multiple of the workers', so that those finish together."""
    seconds = _MAX_GPU_SEGMENT_SECONDS if pool.uses_gpus else MAX_SEGMENT_SECONDS
    remaining_seconds = (reader.expected_seconds or 0) - float(output.position.timestamp)
    if remaining_seconds > 0:
        worker_count = pool.count_workers_for_job()
        segment_count = worker_count * ceil(remaining_seconds / (worker_count * seconds))
        seconds = max(MIN_SEGMENT_SECONDS, remaining_seconds / segment_count)
    is_intra = not isinstance(output.writer, JournaledWriter) or output.writer.encoder.codec in _INTRA_CODECS
    max_frame_count = _MAX_INTRA_PIXELS / (reader.size[0] * reader.size[1]) if is_intra else inf
    return SourceSplitter(reader, output.position, seconds, max_frame_count)


@dataclass(frozen=True)
class _PendingSegment:
    segment: Segment  # without its excerpt, which `stored_segment` holds
    stored_segment: Any
    timings: list[FrameTiming]
    packets: list[av.Packet]
    future: Future


class _Driver:
    """Each segment is tracked and then rendered. Ray decides where and when, and retries after a worker dies."""

    def __init__(self, pool: WorkerPool, context: RenderContext) -> None:
        request, stylizer, reader, output = context.request, context.stylizer, context.reader, context.output
        self._pool = pool
        self._stylizer = stylizer
        self._reader = reader
        self._output = output
        self._cuts = context.cuts
        self._progress_sink = context.progress_sink
        self._tracking: deque[_PendingSegment] = deque()
        self._rendering: deque[_PendingSegment] = deque()
        self._offsets: list[Offset] = []  # of the last tracked segment
        self._mask_frames: dict[VideoMask, MaskFrames] = {mask: {} for mask in list_video_masks(stylizer)}
        self._warnings: set[str] = set()
        setup = WorkerSetup(
            describe_stylizer(stylizer, pool.thread_count),
            _describe_encoder(request, reader, output.writer) if isinstance(output.writer, JournaledWriter) else None,
            Path(request.output).name,
            reader.timeline.start,
            request.cycle,
            request.fade,
            request.compare,
            request.mirror,
        )
        self._setup = pool.store_value(setup)

    def count_pending(self) -> int:
        return len(self._tracking) + len(self._rendering)

    def add_part(self, part: SourcePart) -> None:
        if part.segment is None:
            self._output.writer.write(Chunk(None, part.packets))
            return
        stored_segment = self._pool.store_value(part.segment)
        future = self._pool.submit_task(track_camera, self._setup, stored_segment)
        segment = replace(part.segment, excerpt=None)  # type: ignore[arg-type]
        self._tracking.append(_PendingSegment(segment, stored_segment, part.timings, part.packets, future))

    def advance_segments(self) -> bool:
        """Take the next step with a segment whose task has ended, and return whether there was one."""
        for queue, take_result in ((self._tracking, self._submit_render), (self._rendering, self._write_segment)):
            if queue and queue[0].future.done():
                pending = queue.popleft()
                take_result(pending, self._pool.get_result(pending.future))
                return True
        return False

    def wait_for_segments(self) -> None:
        wait([queue[0].future for queue in (self._tracking, self._rendering) if queue], _POLL_SECONDS, FIRST_COMPLETED)

    def _submit_render(self, pending: _PendingSegment, track: CameraTrack) -> None:
        segment = pending.segment
        base_x, base_y = self._offsets[-1] if self._offsets else (0, 0)
        overlap = self._offsets[len(self._offsets) - (segment.start - segment.stream_start) :]
        self._offsets = overlap + [(base_x + x, base_y + y) for x, y in track.offsets]
        self._cuts += [cut for cut in track.cuts if cut - max(self._cuts[-1:], default=0) >= MIN_SHOT_SECONDS]
        masks = self._read_masks(pending.timings[segment.stream_start : segment.stop])
        arguments = self._setup, pending.stored_segment, self._offsets, list(self._cuts), masks
        future = self._pool.submit_task(render_segment, *arguments, may_use_gpu=True)
        self._rendering.append(replace(pending, future=future))

    def _read_masks(self, timings: list[FrameTiming]) -> list[MaskFrames]:
        """The overlap is kept from the previous segment, as a `VideoMask` can go back only by starting again."""
        for mask, previous_frames in self._mask_frames.items():
            self._mask_frames[mask] = frames = {}
            for timing in timings:
                frame = timing.create_frame(_EMPTY_IMAGE).to_source_time(self._reader.timeline.start)
                timestamp = float(frame.timestamp)
                if any(term.mask is mask for term, _ in self._stylizer.timeline.get_frame_settings(frame).list_terms()):
                    frames[timestamp] = previous_frames.get(timestamp) or compress_mask(mask.get_mask(frame))
        return [self._mask_frames[mask] for mask in list_video_masks(self._stylizer)]

    def _write_segment(self, pending: _PendingSegment, result: RenderedSegment) -> None:
        writer = self._output.writer
        assert isinstance(writer, JournaledWriter | SequenceWriter)
        packets: Iterable[StoredPacket | av.Packet] = heapq.merge(result.packets, pending.packets, key=_get_time)
        for packet in packets:
            if isinstance(packet, StoredPacket):
                writer.write_encoded_frame(packet)
            else:
                writer.write(Chunk(None, [packet]))
        for message in result.warnings:
            if message not in self._warnings:
                self._warnings.add(message)
                logger.warning("%s", message)
        frame_count = pending.segment.stop - pending.segment.start
        last = pending.timings[pending.segment.stop - 1]
        source_time = float(last.create_frame(_EMPTY_IMAGE).to_source_time(self._reader.timeline.start).timestamp)
        cuts = tuple(cut for cut in self._cuts if cut <= source_time)
        total_count = self._output.position.frame_count + frame_count
        is_saved = self._output.save_position(
            Position(total_count, last.timestamp, result.state, cuts, self._reader.is_regular)
        )
        assert is_saved, "an encoder must return one packet for each frame"
        self._progress_sink.worker_runtimes.add(result.runtime)
        self._progress_sink.add_frames(frame_count, float(last.timestamp + last.duration))


def _describe_encoder(request: VideoRequest, reader: Reader, writer: JournaledWriter) -> EncoderSetup:
    encoder = writer.encoder
    return EncoderSetup(
        writer.muxer,
        encoder.codec,
        request.quality,
        encoder.size,
        reader.frame_rate,
        encoder.has_alpha,
        encoder.name,
        encoder.header_digest,
    )


def _get_time(packet: StoredPacket | av.Packet) -> float:
    return float((packet.pts or 0) * to_fraction(packet.time_base))
