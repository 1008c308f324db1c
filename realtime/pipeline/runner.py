"""The one frame loop, for files, live sources and the demo: source, stylizer, sinks."""

from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum, auto
from fractions import Fraction
from operator import call
from queue import Empty, Queue, ShutDown
from typing import Self

from brushcam.core.cancellation import CancellationToken
from brushcam.core.clock import SYSTEM_CLOCK, Clock
from brushcam.core.frame import Frame
from brushcam.core.queues import LatestValueQueue, Prefetcher
from brushcam.engine.stylizer import Stylizer
from brushcam.media.protocols import Chunk, MediaSink, MediaSource

_PREFETCH_COUNT = 1
_MAX_PENDING_BYTES = 60_000_000  # of the source frames between reading and writing: two at 4K
_MIN_PENDING_COUNT, _MAX_PENDING_COUNT = 2, 4
_POLL_SECONDS = 0.05
_JOIN_TIMEOUT_SECONDS = 0.4


class QueuePolicy(Enum):
    """What a stage does when the next one is slower."""

    BLOCK = auto()  # every frame is kept; reading, inference, postprocessing and the sinks overlap
    DROP_OLDEST = auto()  # only the latest frame is kept, for the lowest latency; packets are never dropped


@dataclass(eq=False)
class FrameLoop:
    """Reads `source` and stylizes on background threads, and writes to `sinks` on the thread that calls it.

    Entering the context starts the threads. Leaving it stops them, even if a read has stalled. The caller closes
    the sinks, and may change the list `sinks` between steps.

    The stylizer sees each frame's unclipped timestamp plus `time_offset`, in seconds.
    The hooks run on a background thread: `on_submit` receives each frame just before the stylizer does,
    `transform_frame` maps each stylized frame and its source frame, and `on_stylized` receives the resulting chunk
    and the seconds that stylizing it took.
    """

    source: MediaSource
    stylizer: Stylizer
    sinks: list[MediaSink] = field(default_factory=list)
    _: KW_ONLY
    policy: QueuePolicy = QueuePolicy.BLOCK
    token: CancellationToken | None = None
    clock: Clock = SYSTEM_CLOCK
    time_offset: Fraction = Fraction(0)
    on_submit: Callable[[Frame], None] = lambda frame: None
    transform_frame: Callable[[Frame], Frame] = lambda frame: frame
    on_stylized: Callable[[Chunk, float], None] = lambda chunk, seconds: None

    def __post_init__(self) -> None:
        self.sinks = list(self.sinks)
        self.token = self._token = self.token or CancellationToken()
        self.has_ended = False  # whether the source has ended and its last chunk has been written
        self.dropped_frame_count = 0
        self._exit_stack = ExitStack()
        self._pending_slots: Queue[None] = Queue()  # one item for each frame that is read and not yet written

    def __enter__(self) -> Self:
        captured = self._start_stage(self._read_chunks(), _JOIN_TIMEOUT_SECONDS)
        pending_chunks = _map_items(self._submit_chunk, captured)
        # Otherwise one thread runs both stages: a frame between them could be neither dropped nor replaced.
        submitted = self._start_stage(pending_chunks) if self.policy is QueuePolicy.BLOCK else None
        self._output = self._start_stage(_map_items(call, submitted or pending_chunks))
        # Registered last, so that every queue is shut down before any thread is joined.
        for stage in (captured, submitted or captured, self._output):
            self._exit_stack.callback(stage.stop)
        self._exit_stack.callback(self._pending_slots.shutdown)
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_stack.close()

    def run_step(self, timeout_seconds: float | None = None) -> Chunk | None:
        """Write the next stylized chunk to every sink and return it, or None on timeout or when `has_ended`.

        Raises the errors of the source, the stylizer and the sinks.
        """
        try:
            chunk = self._output.get_item(timeout_seconds)
        except Empty:
            return None
        except ShutDown:
            self.has_ended = True
            return None
        try:
            for sink in list(self.sinks):
                sink.write(chunk)
        finally:
            if chunk.frame and self.policy is QueuePolicy.BLOCK:
                self._pending_slots.get()
        return chunk

    def run_to_end(self) -> None:
        """Run until the source ends. Raises `CancelledError` if `token` is cancelled first."""
        while not self.has_ended:
            self._token.raise_if_cancelled()
            self.run_step(_POLL_SECONDS)

    def _start_stage[Item](self, items: Generator[Item], join_timeout_seconds: float | None = None) -> Prefetcher[Item]:
        queue: Queue = Queue(_PREFETCH_COUNT)
        if self.policy is QueuePolicy.DROP_OLDEST:
            queue = LatestValueQueue(self._merge_chunks)
        stage = Prefetcher(items, queue)
        self._exit_stack.callback(stage.join, join_timeout_seconds)
        return stage

    def _merge_chunks(self, old: Chunk, new: Chunk) -> Chunk:
        if old.frame and new.frame:
            self.dropped_frame_count += 1
        return replace(new if new.frame else old, packets=old.packets + new.packets)

    def _read_chunks(self) -> Generator[Chunk]:
        with closing(self.source.read_chunks()) as chunks:
            for chunk in chunks:
                if chunk.frame and self.policy is QueuePolicy.BLOCK:
                    frame_count = _MAX_PENDING_BYTES // chunk.frame.image.nbytes
                    self._pending_slots.maxsize = min(max(_MIN_PENDING_COUNT, frame_count), _MAX_PENDING_COUNT)
                    self._pending_slots.put(None)
                yield replace(chunk, capture_time=self.clock.get_time())

    def _submit_chunk(self, chunk: Chunk) -> Callable[[], Chunk]:
        """Return the function that finishes the chunk."""
        if (source_frame := chunk.frame) is None:
            return lambda: chunk
        submit_time = self.clock.get_time()
        self.on_submit(submitted_frame := source_frame.to_source_time(self.time_offset))
        get_frame = self.stylizer.submit_frame(submitted_frame)

        def finish_chunk() -> Chunk:
            frame, state = get_frame()
            frame = self.transform_frame(replace(frame, timestamp=source_frame.timestamp))
            result = replace(chunk, frame=frame, source_frame=self.transform_frame(source_frame), state=state)
            self.on_stylized(result, self.clock.get_time() - submit_time)
            return result

        return finish_chunk


def _map_items[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
    """Unlike a generator expression, this keeps no item in memory while it waits for the next."""
    yield from map(function, items)
