"""Rendering a video in this process, from a checkpoint's position on, and taking further checkpoints."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace

from brushcam.core.errors import BrushcamError
from brushcam.core.files import RESTART_ADVICE
from brushcam.core.frame import Frame
from brushcam.engine.state import StreamState
from brushcam.engine.stylizer import Stylizer
from brushcam.media.protocols import Chunk, MediaSink
from brushcam.pipeline.checkpoint.directory import Position
from brushcam.pipeline.comparison import ComparisonSink
from brushcam.pipeline.cycle import run_cycle
from brushcam.pipeline.outputs import Reader, RenderOutput
from brushcam.pipeline.render_context import RenderContext
from brushcam.pipeline.runner import FrameLoop

# An interruption loses this much work at most, and the frames that the encoder holds.
CHECKPOINT_INTERVAL_SECONDS = 4.0


def render_frames(context: RenderContext) -> None:
    request, stylizer, reader, output, cuts, progress_sink, token = context
    if output.position.state:
        stylizer.state = StreamState.from_bytes(output.position.state)
    checkpointer = _Checkpointer(stylizer, reader, output, cuts)
    sink: MediaSink = ComparisonSink(output.writer) if request.compare else output.writer
    with run_cycle(stylizer.timeline, request.cycle, request.fade, cuts) as advance_cycle:

        def prepare_frame(frame: Frame) -> None:
            checkpointer.prepare_frame()
            advance_cycle(frame)

        loop = FrameLoop(
            _RemainingFrames(reader, output, advance_cycle),
            stylizer,
            [sink, checkpointer, progress_sink],
            token=token,
            time_offset=reader.timeline.start,
            on_submit=prepare_frame,
            transform_frame=Frame.mirror if request.mirror else lambda frame: frame,
            on_stylized=checkpointer.count_frame,
        )
        with loop, closing(checkpointer):
            loop.run_to_end()
    output.save_end(checkpointer.create_position(b""))


class _RemainingFrames:
    """The `MediaSource` of every packet, and of the frames after the output's position.

    `on_last_frame` gets the frame before those.
    """

    def __init__(self, reader: Reader, output: RenderOutput, on_last_frame: Callable[[Frame], None]) -> None:
        self.name = reader.name
        self._reader = reader
        self._output = output
        self._position = output.position
        self._on_last_frame = on_last_frame

    def read_chunks(self) -> Generator[Chunk]:
        position = self._position
        if is_skipping := position.frame_count > 0:
            self._reader.skip_to(position.timestamp, position.is_source_regular)
        try:
            with closing(self._reader.read_chunks()) as chunks:
                for chunk in chunks:
                    if not (is_skipping and chunk.frame):
                        yield chunk
                        continue
                    if chunk.frame.timestamp > position.timestamp:
                        break
                    if chunk.frame.timestamp == position.timestamp:
                        is_skipping = False
                        self._on_last_frame(chunk.frame.to_source_time(self._reader.timeline.start))
                    yield replace(chunk, frame=None)
        except BrushcamError:
            self._output.has_source_failed = True
            raise
        if is_skipping:
            raise BrushcamError(f"{self.name} has no frame at {float(position.timestamp):g} s: {RESTART_ADVICE}")


class _Checkpointer:
    """Copies the stylizer's state at intervals. As a `MediaSink`, it saves each copy once its frames are encoded."""

    def __init__(self, stylizer: Stylizer, reader: Reader, output: RenderOutput, cuts: list[float]) -> None:
        self._stylizer = stylizer
        self._reader = reader
        self._output = output
        self._cuts = cuts
        self._submitted_count = self._finished_count = output.position.frame_count
        self._timestamp = output.position.timestamp
        self._last_time: float | None = None
        self._pending_positions: deque[Position] = deque()
        self._condition = threading.Condition()
        self._is_closed = False

    def prepare_frame(self) -> None:
        """Call before each frame is submitted, on that thread."""
        if self._last_time is None:
            self._last_time = time.monotonic()
        elif self._output.checkpoint and time.monotonic() - self._last_time >= CHECKPOINT_INTERVAL_SECONDS:
            self._last_time = time.monotonic()
            with self._condition:  # the state is complete only while no frame is pending
                self._condition.wait_for(lambda: self._is_closed or self._finished_count == self._submitted_count)
            if not self._is_closed:
                self._pending_positions.append(self.create_position(self._stylizer.state.to_bytes()))
        self._submitted_count += 1

    def count_frame(self, chunk: Chunk, seconds: float) -> None:
        """Call after each frame is stylized."""
        assert chunk.frame
        with self._condition:
            self._finished_count += 1
            self._timestamp = chunk.frame.timestamp
            self._condition.notify()

    def create_position(self, state: bytes) -> Position:
        return Position(self._finished_count, self._timestamp, state, tuple(self._cuts), self._reader.is_regular)

    def write(self, chunk: Chunk) -> None:
        while self._pending_positions and self._output.save_position(self._pending_positions[0]):
            self._pending_positions.popleft()

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._condition.notify()
