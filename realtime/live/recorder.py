"""`Recorder`: a sink that encodes a live stream, with its sound, on its own thread."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path

import av

from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Frame
from brushcam.live.microphone import Microphone, MicrophoneCapture
from brushcam.live.recording_file import RecordingFile
from brushcam.media.audio.pcm import create_silence, shift_packet
from brushcam.media.encode.writer import VideoWriter
from brushcam.media.protocols import Chunk

_NOMINAL_FRAME_RATE = Fraction(30)
_MAX_PENDING_FRAMES = 4
_MAX_PENDING_AUDIO_WRITES = 3000  # a minute of audio; it is dropped only while the output is blocked
_MAX_EARLY_PACKETS = 500
_MAX_AUDIO_LAG = Fraction(5, 2)  # seconds behind the video, after which missing audio becomes silence
_DRAIN_TIMEOUT_SECONDS = 1

logger = logging.getLogger(__name__)


class Recorder:
    """Writes to `path`, or to standard output if that is None. The file plays at every moment, even after a kill.

    The sound is that of `microphone`, which is open until `close`; or else, with `has_source_audio`, the chunks' PCM
    packets. Frames are dropped while the encoder is behind, and the others keep their times, so the sound stays in
    sync. Raises `BrushcamError` if the microphone does not open.
    """

    def __init__(
        self,
        path: Path | None,
        overwrite: bool = False,
        *,
        has_source_audio: bool = False,
        microphone: Microphone | None = None,
    ) -> None:
        self.path = path
        self.error: Exception | None = None  # of the first write that failed
        self._overwrite = overwrite
        self._has_audio = has_source_audio or microphone is not None
        self._executor = ThreadPoolExecutor(1)
        self._lock = threading.Lock()  # `write`, `close` and the microphone run on different threads
        self._is_closed = False
        self._audio_slots = threading.Semaphore(_MAX_PENDING_AUDIO_WRITES)
        self._frame_slots = threading.Semaphore(_MAX_PENDING_FRAMES)
        self._early_packets: deque[av.Packet] = deque(maxlen=_MAX_EARLY_PACKETS)  # from before the first frame
        self._writer: VideoWriter | None = None
        self._file: RecordingFile | None = None
        self._first_timestamp = Fraction(0)
        self._last_pts_ms = -1
        self._logged_status: str | None = None
        self._capture = (
            MicrophoneCapture(microphone, lambda packet: self._submit_audio([packet])) if microphone else None
        )

    def get_status(self) -> str | None:
        """Return why the microphone's sound is missing, or None."""
        return self._capture.get_status() if self._capture else None

    def write(self, chunk: Chunk) -> None:
        """Never blocks. Raises `BrushcamError` if an earlier frame failed, and does nothing after `close`."""
        if self._is_closed:
            return
        if self.error:
            raise self.error
        if (status := self.get_status()) and status != self._logged_status:
            logger.warning("%s", status)
        self._logged_status = status
        if self._has_audio and chunk.packets and not self._capture:
            self._submit_audio(chunk.packets)
        if chunk.frame:
            # A microphone shares only the clock with the frames. A source's audio shares their timestamps.
            timestamp = Fraction(chunk.capture_time) if self._capture else chunk.frame.timestamp
            self._submit_write(partial(self._encode_frame, chunk.frame, timestamp), self._frame_slots)

    def close_inputs(self) -> None:
        """Close the microphone and accept no more chunks, without waiting for the encoder."""
        if self._capture and not self._is_closed:
            self._capture.close()
        with self._lock:
            self._is_closed = True

    def close(self) -> bool:
        """Return whether anything was recorded. Raises `BrushcamError` if the recording is incomplete."""
        self.close_inputs()
        self._executor.shutdown()
        try:
            self._close_writer()
        except BaseException:
            with suppress(BrushcamError):  # the first error is the cause
                self._close_file()
            raise
        self._close_file()
        return self._writer is not None

    def _submit_audio(self, packets: Sequence[av.Packet]) -> None:
        self._submit_write(partial(self._encode_audio, packets), self._audio_slots)

    def _submit_write(self, write: Callable[[], None], slots: threading.Semaphore) -> None:
        """The write is dropped if none of `slots` is free."""

        def run_write() -> None:
            try:
                write()
            except Exception as error:
                self.error = self.error or error
            slots.release()

        with self._lock:
            if not self._is_closed and slots.acquire(blocking=False):
                self._executor.submit(run_write)

    def _close_file(self) -> None:
        if file := self._file:
            self._file = None
            file.close()

    def _close_writer(self) -> None:
        try:
            if error := self.error:
                self.error = None
                raise error
            self._pad_audio(Fraction(self._last_pts_ms, 1000) + 1 / _NOMINAL_FRAME_RATE)
        finally:
            self._has_audio = False  # so that a second call writes nothing
            if self._writer:
                self._writer.close(_DRAIN_TIMEOUT_SECONDS)

    def _encode_frame(self, frame: Frame, timestamp: Fraction) -> None:
        if self.path and not self._file:
            self._file = RecordingFile(self.path, self._overwrite)
        if self._writer is None:
            path, name = self._file.path if self._file else None, str(self.path or "standard output")
            self._writer = VideoWriter(
                path, name, frame.size, _NOMINAL_FRAME_RATE, live=True, has_pcm_audio=self._has_audio
            )
            self._first_timestamp = timestamp
            self._encode_audio(self._early_packets)
        self._last_pts_ms = max(self._last_pts_ms + 1, round(1000 * (timestamp - self._first_timestamp)))
        time = Fraction(self._last_pts_ms, 1000)
        self._pad_audio(time - _MAX_AUDIO_LAG)  # or the muxer would hold the video while it waits for audio
        self._writer.write(Chunk(Frame(frame.image, time, 1 / _NOMINAL_FRAME_RATE)))
        if self._file:
            self._file.commit_if_decodable()

    def _encode_audio(self, packets: Sequence[av.Packet]) -> None:
        if self._writer:
            self._writer.write(Chunk(None, [shift_packet(packet, -self._first_timestamp) for packet in packets]))
        else:
            self._early_packets.extend(packets)

    def _pad_audio(self, time: Fraction) -> None:
        """Extend the audio with silence if it ends before `time`."""
        if self._writer and self._has_audio:
            self._writer.write(Chunk(None, [create_silence(time)]))
