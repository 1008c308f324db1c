"""A stand-in for the sounddevice package, following its documented interface."""

import sys
from types import SimpleNamespace

import numpy as np

SAMPLE_RATE = 44_100
# As on Windows, where each host API lists every device.
DEVICE_NAMES = ["Speakers", "Microphone Array", "USB Headset", "USB Headset"]


class PortAudioError(Exception):
    pass


class FakeInputStream:
    latency = 0.03

    def __init__(self, *, device, samplerate, channels, dtype, blocksize, callback):
        assert (samplerate, channels, dtype) == (SAMPLE_RATE, 1, "int16")
        self.device = device
        self.blocksize = blocksize
        self.active = self.closed = False
        self._callback = callback

    def start(self):
        self.active = True

    def close(self):
        self.active, self.closed = False, True

    def deliver_block(self, samples, adc_time=0.0, current_time=0.0, has_overflow=False):
        """`samples` are floats in -1..1. The times are on the stream's own clock, and 0 if the host API has none."""
        assert self.active
        times = SimpleNamespace(inputBufferAdcTime=adc_time, currentTime=current_time)
        data = (32767 * np.asarray(samples)).astype(np.int16).tobytes()
        self._callback(data, len(samples), times, SimpleNamespace(input_overflow=has_overflow))


def install_sounddevice(monkeypatch, device_names=DEVICE_NAMES):
    """Return the module. Its `streams` are those that were opened, and `is_busy` makes opening fail."""
    devices = [
        {"index": index, "name": name, "max_input_channels": 2 * (name != "Speakers"), "default_samplerate": 44100.0}
        for index, name in enumerate(device_names)
    ]

    def open_stream(**settings):
        if module.is_busy:
            raise PortAudioError("Error opening RawInputStream: Device unavailable [PaErrorCode -9985]")
        module.streams.append(FakeInputStream(**settings))
        return module.streams[-1]

    module = SimpleNamespace(
        PortAudioError=PortAudioError,
        RawInputStream=open_stream,
        query_devices=lambda kind=None: devices[1] if kind == "input" else devices,
        check_input_settings=lambda **settings: None,
        streams=[],
        is_busy=False,
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    return module
