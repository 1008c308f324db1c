"""`LiveStream`: one live source running through the frame loop."""

import logging
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack
from queue import Empty, ShutDown
from typing import Self

from brushcam.core.clock import Clock
from brushcam.core.frame import Frame
from brushcam.core.queues import LatestValueQueue, Prefetcher
from brushcam.engine.stylizer import Stylizer
from brushcam.engine.warmup import load_kernels
from brushcam.live.governor import SizeGovernor
from brushcam.live.reconnection import ReconnectingSource
from brushcam.live.settings import LiveSettings
from brushcam.live.sources import LiveSource
from brushcam.live.statistics import DisplayStatistics
from brushcam.live.timing import ArrivalTimer
from brushcam.media.protocols import Chunk, MediaSink
from brushcam.pipeline.runner import FrameLoop, QueuePolicy

_RECENT_FRAME_COUNT = 30
_SUMMARY_FRAME_COUNT = 20_000

logger = logging.getLogger(__name__)

type StreamSummary = dict[str, float]  # the output of `--json`


class LiveStream:
    """Entering the context starts three threads: capture, stylization, and output to the sinks.

    The thread that displays frames only polls, so a blocked window does not delay the sinks.
    """

    def __init__(
        self,
        source: LiveSource,
        stylizer: Stylizer,
        clock: Clock,
        timer: ArrivalTimer,
        transform_frame: Callable[[Frame], Frame],
        settings: LiveSettings,
        can_lower_size: bool,
    ) -> None:
        self.source = ReconnectingSource(source, clock, timer)
        self.frame_count = 0  # that were displayed
        self.statistics = DisplayStatistics(_RECENT_FRAME_COUNT)
        self._summary_statistics = DisplayStatistics(_SUMMARY_FRAME_COUNT)
        self.has_ended = False
        self._can_lower_size = can_lower_size
        self._stylizer = stylizer
        self._clock = clock
        self._settings = settings
        self._governor = SizeGovernor()
        self._loop = FrameLoop(
            self.source,
            stylizer,
            policy=QueuePolicy.DROP_OLDEST,
            clock=clock,
            transform_frame=transform_frame,
            on_stylized=self._govern_size,
        )
        self._display_queue: LatestValueQueue[Chunk] = LatestValueQueue()
        self._is_outage_logged = False

    def __enter__(self) -> Self:
        load_kernels()
        self._stylizer.reset()
        with ExitStack() as stack:
            stack.callback(setattr, self._stylizer, "max_short_edge", None)
            stack.callback(lambda: self._output.join())  # last, because stopping the loop unblocks it
            stack.enter_context(self._loop)
            stack.callback(self.source.close)
            self._output = Prefetcher(self._write_sinks(), self._display_queue)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_stack.close()

    @property
    def lowered_short_edge(self) -> int | None:
        """The inference size's short edge in pixels, while the governor has lowered it."""
        return None if self._stylizer.size else self._governor.short_edge

    def set_sinks(self, sinks: Iterable[MediaSink]) -> None:
        """Any thread may call it. A removed sink may still receive the chunk in progress."""
        self._loop.sinks = list(sinks)

    def poll_chunk(self, timeout_seconds: float) -> Chunk | None:
        """Return the latest stylized frame's chunk, or None on timeout. Raises the errors of the three threads."""
        chunk = None
        try:
            chunk = self._output.get_item(timeout_seconds)
        except Empty:
            pass
        except ShutDown:
            self.has_ended = True
        source_status = self.source.get_status()
        if bool(source_status) != self._is_outage_logged:
            logger.warning("%s", source_status or f"{self.source.name} has recovered")
            self._is_outage_logged = bool(source_status)
        return chunk

    def mark_displayed(self, chunk: Chunk) -> None:
        assert chunk.frame is not None
        if self.frame_count and chunk.frame.size != self._settings.frame_size:
            logger.warning("%s has changed size to %dx%d", self.source.name, *chunk.frame.size)
        self._settings.frame_size = chunk.frame.size
        self.frame_count += 1
        for statistics in (self.statistics, self._summary_statistics):
            statistics.add_frame(chunk.capture_time, self._clock.get_time())

    def create_summary(self) -> StreamSummary:
        return {
            "fps": round(self._summary_statistics.compute_frame_rate(), 1),
            "frames": self.frame_count,
            "dropped": self._loop.dropped_frame_count + self._display_queue.dropped_count,
            "latency_ms_p50": round(self._summary_statistics.compute_latency_ms(50), 1),
            "latency_ms_p95": round(self._summary_statistics.compute_latency_ms(95), 1),
            "width": self._settings.frame_size[0],
            "height": self._settings.frame_size[1],
            "working_size": min(self._stylizer.working_size or [0]),
        }

    def _write_sinks(self) -> Generator[Chunk]:
        while chunk := self._loop.run_step():
            if chunk.frame:
                yield chunk

    def _govern_size(self, chunk: Chunk, processing_seconds: float) -> None:
        frame_interval = self.source.get_frame_interval()
        if self._can_lower_size and chunk.frame and frame_interval is not None and self._stylizer.size is None:
            full_short_edge = min(*chunk.frame.size, self._stylizer.default_short_edge)
            self._governor.add_sample(self._clock.get_time(), processing_seconds, frame_interval, full_short_edge)
            self._stylizer.max_short_edge = self._governor.short_edge
