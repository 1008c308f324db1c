"""The driver of a render on workers: it reads the source, submits segments, and writes the results in order."""

import heapq
import logging
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, wait
from itertools import chain
from math import ceil, inf, prod
from typing import Any

import numpy as np

from brushcam.masks.providers import ImageMask, VideoMask
from brushcam.media.encode.journaled_writer import JournaledWriter
from brushcam.media.encode.sequence_writer import SequenceWriter
from brushcam.media.images.animation import ANIMATION_DEMUXERS
from brushcam.media.journal import StoredPacket
from brushcam.media.protocols import Chunk
from brushcam.media.reader import VideoReader
from brushcam.media.timeline import FrameTiming, to_fraction
from brushcam.pipeline.distributed.pool import WorkerPool
from brushcam.pipeline.distributed.segment_tasks import RenderedSegment, Track, render_segment, track_segment
from brushcam.pipeline.distributed.segments import SourcePart, SourceSplitter
from brushcam.pipeline.distributed.worker_setup import (
    MaskFrames,
    WorkerSetup,
    compress_mask,
    list_video_masks,
)
from brushcam.pipeline.outputs import Render, Writer
from brushcam.pipeline.progress import ProgressSink

# Each join stylizes its overlap three times, and a killed worker or driver loses whole segments.
MIN_SEGMENT_SECONDS, MAX_SEGMENT_SECONDS = 3.0, 15.0
_MAX_GPU_SEGMENT_SECONDS = 120.0  # each segment captures its graphs again, and Ray starts a new process for it
_INTRA_CODECS = ("prores", "prores4444", "ffv1")
_MAX_INTRA_PIXELS = 400_000_000  # in one segment, whose packets are in memory together
_POLL_SECONDS = 0.1
_EMPTY_IMAGE = np.zeros((1, 1, 3), np.uint8)

logger = logging.getLogger(__name__)


def can_use_workers(render: Render) -> bool:
    """If not, log why, and stop the reader from indexing packets."""
    reader, reason = render.reader, render.request.get_unsupported_reason()
    masks = (fields.get("mask") for fields in render.stylizer.timeline.list_setting_fields())
    if not all(mask is None or isinstance(mask, str | ImageMask | VideoMask) for mask in masks):
        reason = "a custom mask provider"
    if isinstance(reader, VideoReader):
        if reader.container.format.name in ANIMATION_DEMUXERS or reader.stream.cctx.pix_fmt == "pal8":
            reason = "an animated or paletted input"
        if reason:
            reader.packet_index = None
    if reason:
        logger.warning("%s is rendered in this process, as workers do not support %s", render.request.output, reason)
    return not reason


def render_segments(
    render: Render, writer: Writer, cuts: list[float], progress_sink: ProgressSink, pool: WorkerPool
) -> None:
    """Like `render_frames`. A checkpoint is saved after each segment."""
    driver = _Driver(render, writer, progress_sink, pool)
    pool.jobs.append(driver)
    try:
        driver.run_to_end(Track(render.position.state, render.position.state, cuts))
    finally:
        pool.jobs.remove(driver)
    render.save_end(writer, render.position)


class _Driver:
    def __init__(self, render: Render, writer: Writer, progress_sink: ProgressSink, pool: WorkerPool) -> None:
        assert isinstance(writer, JournaledWriter | SequenceWriter)
        self._render, self._writer, self._progress_sink, self._pool = render, writer, progress_sink, pool
        self._setup = pool.store_setup(WorkerSetup(render, writer, pool.thread_count))
        self._pending: deque[tuple[SourcePart, Track, Future[RenderedSegment]]] = deque()
        self._mask_frames: dict[VideoMask, MaskFrames] = {mask: {} for mask in list_video_masks(render.stylizer)}
        self._warnings: set[str] = set()

    def run_to_end(self, track: Track) -> None:
        """While one segment is tracked, the next is read, and the earlier ones are rendered."""
        splitter, pool = self._create_splitter(), self._pool
        tracked_part, tracking = None, Future[Track]()
        tracking.set_result(track)
        for part in chain(splitter.read_parts(), [None]):
            self._render.token.raise_if_cancelled()
            if part and not part.segment:  # the other tracks' packets, of frames that are already done
                self._writer.write(Chunk(None, part.packets))
                continue
            stream_state, track = track.stream_state, self._wait_for_result(tracking)
            if part:
                tracking = pool.submit_task(track_segment, self._setup, part.segment, track, is_tracking=True)
            if tracked_part:
                arguments = tracked_part.segment, stream_state, track, self._read_masks(tracked_part.timings)
                future = pool.submit_task(render_segment, self._setup, *arguments)
                self._pending.append((tracked_part._replace(segment=None), track, future))
            tracked_part = part
            # Enough that no worker idles while the oldest segment is unfinished. This bounds the memory.
            while len(self._pending) > (2 * self._count_workers() if part else 0):
                self._write_oldest_segment()
        if splitter.error:
            self._render.has_source_failed = True
            raise splitter.error

    def _count_workers(self) -> int:
        """Concurrent jobs together hold no more segments than a single one."""
        return max(1, self._pool.count_workers() // len(self._pool.jobs))

    def _create_splitter(self) -> SourceSplitter:
        """Segments are of one length, and their number is a multiple of the workers', so that those finish together."""
        reader, position, writer = self._render.reader, self._render.position, self._writer
        seconds = _MAX_GPU_SEGMENT_SECONDS if self._pool.uses_gpus else MAX_SEGMENT_SECONDS
        if (remaining_seconds := (reader.expected_seconds or 0) - float(position.timestamp)) > 0:
            segment_count = self._count_workers() * ceil(remaining_seconds / (self._count_workers() * seconds))
            seconds = max(MIN_SEGMENT_SECONDS, remaining_seconds / segment_count)
        is_intra = not isinstance(writer, JournaledWriter) or writer.encoder.codec in _INTRA_CODECS
        max_frame_count = _MAX_INTRA_PIXELS / prod(self._render.frame_size) if is_intra else inf
        output_size = self._render.request.output_size
        return SourceSplitter(reader, position, seconds, max_frame_count, self._pool.thread_count, output_size)

    def _wait_for_result(self, future: Future) -> Any:
        """Meanwhile, write the segments that are finished."""
        while True:
            self._render.token.raise_if_cancelled()
            if self._pending and self._pending[0][2].done() and self._pending[0][2] is not future:
                self._write_oldest_segment()
            elif wait([future], _POLL_SECONDS).done:
                return self._pool.get_result(future)

    def _read_masks(self, timings: Sequence[FrameTiming]) -> list[MaskFrames]:
        """The overlap is kept from the previous segment, as a `VideoMask` can go back only by starting again."""
        for mask, previous_frames in self._mask_frames.items():
            self._mask_frames[mask] = frames = {}
            for timing in timings:
                frame = timing.create_frame(_EMPTY_IMAGE).to_source_time(self._render.reader.timeline.start)
                timestamp = float(frame.timestamp)
                terms = self._render.stylizer.timeline.get_frame_settings(frame).list_terms()
                if any(settings.mask is mask for settings, _ in terms):
                    frames[timestamp] = previous_frames.get(timestamp) or compress_mask(mask.get_mask(frame))
        return list(self._mask_frames.values())

    def _write_oldest_segment(self) -> None:
        result: RenderedSegment = self._wait_for_result(self._pending[0][2])
        (part, track, _), render = self._pending.popleft(), self._render
        packets: Any = heapq.merge(result.packets, part.packets, key=_get_time)
        for packet in packets:
            if isinstance(packet, StoredPacket):
                self._writer.write_encoded_frame(packet)
            else:
                self._writer.write(Chunk(None, [packet]))
        for message in result.warnings:
            if message not in self._warnings:
                self._warnings.add(message)
                logger.warning("%s", message)
        frame_count, last = render.position.frame_count + part.frame_count, part.timings[-1]
        position = render.create_position(frame_count, last.timestamp, result.state, track.cuts)
        is_saved = render.save_position(self._writer, position)
        assert is_saved, "an encoder must return one packet for each frame"
        self._progress_sink.worker_runtimes.add(result.runtime)
        self._progress_sink.add_frames(part.frame_count, float(last.timestamp + last.duration))


def _get_time(packet: Any) -> float:
    return float((packet.pts or 0) * to_fraction(packet.time_base))
