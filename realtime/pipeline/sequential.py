"""Rendering a video in this process, from a checkpoint's position on, and taking further checkpoints."""

import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from brushcam.core.errors import BrushcamError, UnresumableError
from brushcam.core.files import RESTART_ADVICE
from brushcam.engine.state import StreamState
from brushcam.media.protocols import Chunk, MediaSink
from brushcam.pipeline.checkpoint.directory import Position
from brushcam.pipeline.cycle import StyleScheduler
from brushcam.pipeline.output_size import resize_frame
from brushcam.pipeline.outputs import Render, Writer
from brushcam.pipeline.progress import ProgressSink
from brushcam.pipeline.runner import FrameLoop

# An interruption loses this much work at most, and the frames that the encoder holds.
CHECKPOINT_INTERVAL_SECONDS = 4.0


def render_frames(render: Render, writer: Writer, cuts: list[float], progress_sink: ProgressSink) -> None:
    request, stylizer = render.request, render.stylizer
    if render.position.state:
        stylizer.state = StreamState.from_bytes(render.position.state)
    with closing(StyleScheduler(stylizer.timeline, request.cycle, request.fade, cuts)) as scheduler:
        stream = _ResumableStream(render, writer, scheduler)
        sinks: list[MediaSink] = [stream, progress_sink]
        start = render.reader.timeline.start
        loop = FrameLoop(stream, stylizer, sinks, token=render.token, time_offset=start, on_submit=scheduler.add_frame)
        with loop:
            loop.run_to_end()
    stream.close()


class _ResumableStream:
    """The `MediaSource` of every packet and of the frames after the render's position, and their `MediaSink`."""

    def __init__(self, render: Render, writer: Writer, scheduler: StyleScheduler) -> None:
        self.name = render.reader.name
        self._render, self._writer, self._scheduler = render, writer, scheduler
        self._frame_count, self._timestamp = render.position.frame_count, render.position.timestamp
        self._pending_positions: deque[Position] = deque()  # whose frames the encoder still holds
        self._checkpoint_time = time.monotonic()

    def read_chunks(self) -> Generator[Chunk]:
        reader, position = self._render.reader, self._render.position
        if is_skipping := position.frame_count > 0:
            reader.skip_to(position.timestamp, position.is_source_regular)
        try:
            with closing(reader.read_chunks()) as chunks:
                for chunk in map(self._resize_chunk, chunks):
                    if not (is_skipping and chunk.frame):
                        yield chunk
                        continue
                    if chunk.frame.timestamp > position.timestamp:
                        break
                    if chunk.frame.timestamp == position.timestamp:
                        is_skipping = False
                        self._scheduler.add_frame(chunk.frame.to_source_time(reader.timeline.start))
                    yield replace(chunk, frame=None)
        except BrushcamError:
            self._render.has_source_failed = True
            raise
        if is_skipping:
            raise UnresumableError(f"{self.name} has no frame at {float(position.timestamp):g} s: {RESTART_ADVICE}")

    def write(self, chunk: Chunk) -> None:
        if chunk.frame and chunk.source_frame:
            chunk = replace(chunk, frame=self._render.request.compose_frame(chunk.source_frame, frame := chunk.frame))
            self._frame_count, self._timestamp = self._frame_count + 1, frame.timestamp
            if self._render.checkpoint and time.monotonic() - self._checkpoint_time >= CHECKPOINT_INTERVAL_SECONDS:
                self._checkpoint_time = time.monotonic()
                self._pending_positions.append(self._create_position(chunk.state.to_bytes()))
        self._writer.write(chunk)
        while self._pending_positions and self._render.save_position(self._writer, self._pending_positions[0]):
            self._pending_positions.popleft()

    def close(self) -> None:
        self._render.save_end(self._writer, self._create_position(b""))

    def _resize_chunk(self, chunk: Chunk) -> Chunk:
        return replace(chunk, frame=chunk.frame and resize_frame(chunk.frame, self._render.request.output_size))

    def _create_position(self, state: bytes) -> Position:
        return self._render.create_position(self._frame_count, self._timestamp, state, self._scheduler.cuts)
