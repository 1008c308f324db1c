"""`LiveSound`: the present loudness of the microphone or of the source."""

import logging
from collections import deque
from collections.abc import Iterable
from math import inf

import av

from brushcam.core.clock import Clock
from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Frame
from brushcam.live.microphone import Microphone, MicrophoneCapture
from brushcam.media.audio.loudness import LoudnessMeter, convert_to_mono

_MAX_PENDING_PACKETS = 200
_STALL_TIMEOUT_SECONDS = 1.0

logger = logging.getLogger(__name__)


class LiveSound:
    """The `Loudness` of a live stream. While no sound arrives, as from a paused file, the level is 1."""

    def __init__(self, microphone: Microphone | None, clock: Clock) -> None:
        self._microphone = microphone
        self._clock = clock
        self._is_active = False
        self._capture: MicrophoneCapture | None = None
        self._error_message: str | None = None
        self._meter = LoudnessMeter(starts_loud=True)
        self._pending_packets: deque[av.Packet] = deque(maxlen=_MAX_PENDING_PACKETS)
        self._last_packet_time = -inf

    def set_active(self, is_active: bool) -> None:
        """The microphone is open only while this is active. `get_status` reports a failure to open it."""
        if is_active == self._is_active:
            return
        self._is_active, self._error_message = is_active, None
        if capture := self._capture:
            self._capture = None
            capture.close()
        elif is_active and self._microphone:
            try:
                self._capture = MicrophoneCapture(self._microphone, self._add_packet)
            except BrushcamError as error:
                self._error_message = str(error)
                logger.warning("%s", error)

    def get_status(self) -> str | None:
        """Return why the microphone's sound is missing, or None."""
        return capture.get_status() if (capture := self._capture) else self._error_message

    def add_source_packets(self, packets: Iterable[av.Packet]) -> None:
        """`packets` are PCM. A microphone replaces them."""
        if self._is_active and not self._microphone:
            for packet in packets:
                self._add_packet(packet)

    def get_level(self, band: str, frame: Frame) -> float:
        """Call it from one thread."""
        if packets := [self._pending_packets.popleft() for _ in range(len(self._pending_packets))]:
            self._meter.add_samples(convert_to_mono(packets))
        elif self._clock.get_time() - self._last_packet_time > _STALL_TIMEOUT_SECONDS:
            self._meter = LoudnessMeter(starts_loud=True)
        return self._meter.get_level(band)

    def _add_packet(self, packet: av.Packet) -> None:
        self._last_packet_time = self._clock.get_time()
        self._pending_packets.append(packet)
