"""`FilePlayer`: a live source that plays, pauses and seeks in a `MediaFile`."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from math import inf

from brushcam.core.clock import SYSTEM_CLOCK, Clock
from brushcam.core.errors import BrushcamError
from brushcam.core.validation import check_number
from brushcam.live.source_audio import SourceAudio
from brushcam.media.protocols import Chunk
from brushcam.media.reader import VideoReader
from brushcam.studio.media_file import MediaFile, create_preview_frame

_POLL_SECONDS = 1 / 30
_REFRESH_SECONDS = 1.0  # long enough for a fade and for temporal smoothing to converge
_IDLE_INTERVAL_SECONDS = 1.0  # below the timeout after which a source counts as stalled


@dataclass
class Playback:
    """Each command replaces it, so a reader that has not yet seen a seek cannot overwrite the new position."""

    position_seconds: float = 0.0
    is_playing: bool = False


class FilePlayer:
    """Starts paused, and loops while it plays. Any thread may call the commands.

    A paused frame is repeated at the full rate just after a change, and otherwise once a second.
    Timestamps are times of `clock`, so that they increase across seeks.
    """

    can_reconnect = False

    def __init__(self, file: MediaFile, clock: Clock = SYSTEM_CLOCK) -> None:
        self.file = file
        self.name = file.name
        self.has_audio = file.has_audio
        self._clock = clock
        self.playback = Playback()
        self._refresh_deadline = -inf

    def seek_to(self, seconds: float) -> None:
        """Pause at `seconds`. Raises `InvalidArgumentError` if that is outside the file."""
        self.playback = Playback(check_number("seconds", seconds, 0, self.file.duration_seconds or 0))

    def set_playing(self, is_playing: bool) -> None:
        if is_playing != self.playback.is_playing and not self.file.is_image:
            self.playback = Playback(self.playback.position_seconds, is_playing)

    def refresh_frame(self) -> None:
        """Have a paused frame stylized again, after a change of settings."""
        self._refresh_deadline = self._clock.get_time() + _REFRESH_SECONDS

    def read_chunks(self) -> Generator[Chunk]:
        while True:
            playback = self.playback
            if playback.is_playing:
                yield from self._play_to_end(playback)
            else:
                frame = self.file.read_preview_frame(playback.position_seconds)
                self.refresh_frame()
                chunk = Chunk(replace(frame, timestamp=Fraction(self._clock.get_time()), duration=Fraction(0)))
                yield from self._repeat_frame(chunk, playback, inf)

    def _play_to_end(self, playback: Playback) -> Generator[Chunk]:
        start_seconds = playback.position_seconds
        has_frame = False
        # A damaged file plays up to the damage, which a render reports.
        with suppress(BrushcamError), VideoReader(self.file.path, start_seconds, is_preview=True) as reader:
            offset = Fraction(self._clock.get_time())
            audio = SourceAudio(reader, offset)
            for chunk in reader.read_chunks():
                audio.add_packets(chunk.packets)
                if chunk.frame:
                    has_frame = True
                    playback.position_seconds = start_seconds + float(chunk.frame.timestamp)
                    frame = replace(create_preview_frame(chunk.frame), timestamp=offset + chunk.frame.timestamp)
                    self._clock.sleep(frame.timestamp - self._clock.get_time())  # the video may start after the audio
                    end_time = frame.timestamp + frame.duration
                    yield from self._repeat_frame(Chunk(frame, audio.take_packets(end_time)), playback, float(end_time))
                if playback is not self.playback:
                    return
        if not (has_frame or start_seconds):
            playback.is_playing = False
            raise BrushcamError(f"{self.name} can no longer be read")
        playback.position_seconds = 0.0

    def _repeat_frame(self, chunk: Chunk, playback: Playback, end_time: float) -> Generator[Chunk]:
        """Yield `chunk`, and repeat its frame until `end_time`.

        The empty chunks between repeats let the consumer close this generator promptly.
        """
        assert chunk.frame is not None
        yield chunk
        repeat_time = self._clock.get_time()
        while end_time - self._clock.get_time() > 2 * _POLL_SECONDS:
            self._clock.sleep(_POLL_SECONDS)
            now = self._clock.get_time()
            if playback is not self.playback or now >= end_time:
                return
            if now < self._refresh_deadline or now >= repeat_time + _IDLE_INTERVAL_SECONDS:
                repeat_time = now
                yield Chunk(replace(chunk.frame, timestamp=Fraction(now), duration=Fraction(0)))
            else:
                yield Chunk()
        self._clock.sleep(end_time - self._clock.get_time())
