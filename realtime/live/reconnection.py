"""`ReconnectingSource`: a live source that survives a disconnection."""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace

import av

from brushcam.core.clock import Clock
from brushcam.core.errors import BrushcamError
from brushcam.live.sources import LiveSource
from brushcam.live.timing import ArrivalTimer
from brushcam.media.audio.pcm import shift_packet
from brushcam.media.protocols import Chunk

_BACKOFF_SECONDS = 0.5
_STALL_TIMEOUT_SECONDS = 2.0
_ARRIVAL_WINDOW_COUNT = 30
_MAX_LEAD_SECONDS = 10  # a frame further ahead of the last one and of the clock is a jump in the source's timestamps


class ReconnectingSource:
    """Reopens `source` after an error, unless it never delivered a frame.

    Timestamps are replaced by arrival times, so that they follow the clock through stalls and reconnections. A
    source with audio keeps its own within each connection, because only those relate its frames to its sound.
    """

    def __init__(self, source: LiveSource, clock: Clock, timer: ArrivalTimer | None = None) -> None:
        self.name = source.name
        self.has_audio = source.has_audio
        self._source = source
        self._clock = clock
        self._timer = timer or ArrivalTimer(clock)
        self._arrival_times: deque[float] = deque(maxlen=_ARRIVAL_WINDOW_COUNT)
        self._error_message: str | None = None
        self._is_closed = False
        self.on_packets: Callable[[list[av.Packet]], None] = lambda packets: None  # before any frame is dropped

    def read_chunks(self) -> Generator[Chunk]:
        while not self._is_closed:
            try:
                yield from self._read_connection()
                return
            except BrushcamError as error:
                if not (self._source.can_reconnect and self._arrival_times):
                    raise
                self._error_message = f"{error}; retrying"
            self._clock.sleep(_BACKOFF_SECONDS)

    def close(self) -> None:
        """Stop reconnecting. Any thread may call it."""
        self._is_closed = True

    def get_status(self) -> str | None:
        """Return why no frames arrive, or None while they do."""
        if self._error_message:
            return self._error_message
        if self._arrival_times and self._clock.get_time() - self._arrival_times[-1] > _STALL_TIMEOUT_SECONDS:
            return f"{self.name} has stalled; waiting for it"
        return None

    def get_frame_interval(self) -> float | None:
        """Return the mean seconds between recent frames, or None before the second frame."""
        times = list(self._arrival_times)
        return (times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else None

    def _read_connection(self) -> Generator[Chunk]:
        offset = None  # from the source's timestamps to the timer's
        with closing(self._source.read_chunks()) as chunks:
            for chunk in chunks:
                self.on_packets(chunk.packets)
                if frame := chunk.frame:
                    self._arrival_times.append(self._clock.get_time())
                    self._error_message = None
                    now = self._timer.get_timestamp()
                    if offset is None or not self.has_audio or frame.timestamp + offset > now + _MAX_LEAD_SECONDS:
                        offset = now - frame.timestamp
                    frame = replace(frame, timestamp=frame.timestamp + offset)
                    if self.has_audio:
                        self._timer.advance_to(frame.timestamp + frame.duration)
                if offset is not None:
                    yield replace(chunk, frame=frame, packets=[shift_packet(pcm, offset) for pcm in chunk.packets])
