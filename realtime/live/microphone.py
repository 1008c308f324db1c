"""`Microphone`: an audio input, read through PortAudio and timestamped on the same clock as the frames."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from fractions import Fraction
from typing import Any

import av
import numpy as np

from brushcam.core.clock import SYSTEM_CLOCK, Clock
from brushcam.core.errors import BrushcamError, format_error, require_extra, wrap_errors
from brushcam.media.audio.pcm import PcmConverter

DEFAULT_MICROPHONE = "default"
_BLOCKS_PER_SECOND = 50
_STALL_TIMEOUT_SECONDS = 2.0
_MAX_BUFFER_AGE_SECONDS = 1.0

type PacketListener = Callable[[av.Packet], None]


class Microphone:
    """`name` is `default`, an index or part of a device's name. `delay_seconds` shifts its sound later.

    The device is open only during a `MicrophoneCapture`. Raises `BrushcamError` if it cannot record.
    """

    def __init__(self, name: str = DEFAULT_MICROPHONE, delay_seconds: float = 0, clock: Clock = SYSTEM_CLOCK) -> None:
        self.delay_seconds = delay_seconds
        self.clock = clock
        self._lock = threading.Lock()  # guards the next two
        self._listeners: list[PacketListener] = []
        self._stream: _DeviceStream | None = None
        self._sounddevice = _import_sounddevice()
        with wrap_errors("cannot open the microphone", self._sounddevice.PortAudioError, ValueError):
            device = self._find_device(name)
            self.name: str = device["name"]
            self.sample_rate = round(device["default_samplerate"])  # WASAPI's shared mode accepts no other
            self._settings = {
                "device": device["index"],
                "samplerate": self.sample_rate,
                "channels": 1,
                "dtype": "int16",
            }
            self._sounddevice.check_input_settings(**self._settings)

    def add_listener(self, listener: PacketListener) -> _DeviceStream:
        """Listeners share one stream, since some devices can be opened only once. Raises `BrushcamError`."""
        with self._lock:
            self._stream = self._stream or _DeviceStream(self, self._send_packet)
            self._listeners = [*self._listeners, listener]
            return self._stream

    def remove_listener(self, listener: PacketListener) -> None:
        with self._lock:
            remaining = [other for other in self._listeners if other is not listener]
            if self._stream and not remaining:
                self._stream.close()  # first, so that the listener gets the last blocks
                self._stream = None
            self._listeners = remaining

    def open_stream(self, callback: Callable[..., None]) -> Any:
        """Return a `sounddevice.RawInputStream` that is not started. Raises `BrushcamError`."""
        with self.wrap_errors():
            block_size = self.sample_rate // _BLOCKS_PER_SECOND
            return self._sounddevice.RawInputStream(**self._settings, blocksize=block_size, callback=callback)

    def wrap_errors(self) -> AbstractContextManager[None]:
        return wrap_errors(f"cannot open the microphone {self.name}", self._sounddevice.PortAudioError)

    def _send_packet(self, packet: av.Packet) -> None:
        for listener in self._listeners:
            listener(packet)

    def _find_device(self, name: str) -> dict[str, Any]:
        """sounddevice's own search rejects a name that several host APIs list, as Windows does for every device."""
        devices = [device for device in self._sounddevice.query_devices() if device["max_input_channels"]]
        if not devices:
            raise BrushcamError("no microphone is connected")
        if name == DEFAULT_MICROPHONE:
            return self._sounddevice.query_devices(kind="input")
        matches = [device for device in devices if name.lower() in (str(device["index"]), device["name"].lower())]
        if not name.isdecimal():
            matches += [device for device in devices if name and name.lower() in device["name"].lower()]
        if not matches:
            choices = ", ".join(f"{device['index']} ({device['name']})" for device in devices)
            raise BrushcamError(f"no microphone is called {name!r:.60}; the microphones are {choices}")
        return matches[0]


class SampleTimer:
    """Maps a device's sample count to the clock, from which it drifts.

    A callback can only be late, so the earliest estimate of the last second is the one without scheduling jitter.
    """

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._sample_count = 0
        self._origins: deque[float] = deque(maxlen=_BLOCKS_PER_SECOND)  # estimates of the time of sample 0

    def add_block(self, sample_count: int, estimated_time: float, follows_gap: bool) -> float:
        """Return the time of the block's first sample, in seconds."""
        if follows_gap:
            self._origins.clear()
        elapsed_seconds = self._sample_count / self._sample_rate
        self._origins.append(estimated_time - elapsed_seconds)
        self._sample_count += sample_count
        return min(self._origins) + elapsed_seconds


class MicrophoneCapture:
    """Calls `on_packet` on a background thread with PCM packets, whose timestamps are times on the microphone's clock.

    Raises `BrushcamError` if the device does not open.
    """

    def __init__(self, microphone: Microphone, on_packet: PacketListener) -> None:
        self._microphone, self._on_packet = microphone, on_packet
        self._stream = microphone.add_listener(on_packet)

    def get_status(self) -> str | None:
        """Return why no sound arrives, or None while it does."""
        return self._stream.get_status()

    def close(self) -> None:
        self._microphone.remove_listener(self._on_packet)


class _DeviceStream:
    def __init__(self, microphone: Microphone, on_packet: PacketListener) -> None:
        self._microphone = microphone
        self._on_packet = on_packet
        self._timer = SampleTimer(microphone.sample_rate)
        self._converter = PcmConverter()
        self._executor = ThreadPoolExecutor(1)  # PortAudio loses samples while its callback runs too long
        self._start_time = self._last_block_time = microphone.clock.get_time()
        self._has_signal = False
        self._stream = microphone.open_stream(self._receive_block)
        try:
            with microphone.wrap_errors():
                self._stream.start()
        except BaseException:
            self._stream.close()
            raise

    def get_status(self) -> str | None:
        now = self._microphone.clock.get_time()
        if now - self._last_block_time > _STALL_TIMEOUT_SECONDS:
            return f"the microphone {self._microphone.name} has stopped, so there is no sound"
        if not self._has_signal and now - self._start_time > _STALL_TIMEOUT_SECONDS:
            return f"the microphone {self._microphone.name} is silent: unmute it, or allow it in the privacy settings"
        return None

    def close(self) -> None:
        self._stream.close()
        self._executor.shutdown()

    def _receive_block(self, data: Any, sample_count: int, times: Any, status: Any) -> None:
        self._last_block_time = now = self._microphone.clock.get_time()
        age_seconds = times.currentTime - times.inputBufferAdcTime
        if not (times.inputBufferAdcTime and 0 < age_seconds < _MAX_BUFFER_AGE_SECONDS):  # some host APIs report zeros
            age_seconds = max(self._stream.latency, sample_count / self._microphone.sample_rate)
        self._executor.submit(self._convert_block, bytes(data), now - age_seconds, status.input_overflow)

    def _convert_block(self, data: bytes, estimated_time: float, follows_gap: bool) -> None:
        samples = np.frombuffer(data, np.int16)
        self._has_signal = self._has_signal or bool(samples.any())
        start_time = self._timer.add_block(len(samples), estimated_time, follows_gap) + self._microphone.delay_seconds
        # Both channels get the full level, which the resampler's own upmix would lower by 3 dB.
        frame = av.AudioFrame.from_ndarray(samples.repeat(2)[None], "s16", "stereo")
        frame.rate = self._microphone.sample_rate
        frame.time_base, frame.pts = Fraction(1, frame.rate), round(start_time * frame.rate)
        for packet in self._converter.convert_frame(frame):
            self._on_packet(packet)


def _import_sounddevice() -> Any:
    try:
        with require_extra("mic", "--mic"):
            import sounddevice
    except OSError as error:
        raise BrushcamError(
            f"--mic needs PortAudio ({format_error(error)}): on Linux, install libportaudio2"
        ) from error
    return sounddevice
