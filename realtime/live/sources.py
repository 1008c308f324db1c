"""Live sources. Each delivers frames in real time, as a camera does."""

import re
from collections.abc import Generator
from dataclasses import replace
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Protocol

from brushcam.core.clock import SYSTEM_CLOCK, Clock
from brushcam.core.errors import BrushcamError
from brushcam.core.files import PIPE, get_local_path, is_url
from brushcam.core.frame import Frame, Size
from brushcam.core.validation import check_number
from brushcam.imaging.scene import draw_scene
from brushcam.live.cameras import CameraSource, find_camera
from brushcam.live.source_audio import SourceAudio
from brushcam.live.timing import Pacer
from brushcam.media.encode.alpha import AlphaFlattener
from brushcam.media.protocols import Chunk, MediaSource
from brushcam.media.reader import VideoReader

DEMO_SOURCE = "demo"
MIN_FRAME_RATE = 1
MAX_FRAME_RATE = 240


class LiveSource(MediaSource, Protocol):
    can_reconnect: bool  # whether calling `read_chunks` again after an error may succeed
    has_audio: bool  # whether its chunks carry PCM packets


def open_source(source: str, camera_size: Size, frame_rate: float) -> LiveSource:
    """`source` is a camera's index, device or name, a file, a URL, `-` or `demo`. Raises `BrushcamError`."""
    frame_rate = check_number("frame_rate", frame_rate, MIN_FRAME_RATE, MAX_FRAME_RATE)
    if source == DEMO_SOURCE:
        return DemoSource(camera_size, frame_rate)
    if source.isdecimal():
        index = check_number("a camera's index", int(source), 0, 9999, is_integer=True)
        return CameraSource(index, camera_size, frame_rate)
    if re.fullmatch(r"dshow:\d{1,4}|/dev/(video|v4l).*", source):
        return CameraSource(source, camera_size, frame_rate)
    if source == PIPE or is_url(source) or Path(source).exists():
        return ClipSource(source)
    if (index := find_camera(source)) is None:
        raise BrushcamError(f"no file or camera called {source}: 'brushcam doctor' lists the cameras")
    return CameraSource(index, camera_size, frame_rate)


def generate_demo_frames(size: Size, frame_rate: float) -> Generator[Frame]:
    """Yield the animated scene without end and without delay."""
    duration = 1 / Fraction(frame_rate)
    for index in count():
        timestamp = index * duration
        yield Frame(draw_scene(float(timestamp), size), timestamp, duration)


class DemoSource:
    """The animated scene, which needs no camera or file."""

    name = "the demo"
    can_reconnect = has_audio = False

    def __init__(self, size: Size, frame_rate: float, clock: Clock = SYSTEM_CLOCK) -> None:
        self._size = size
        self._frame_rate = frame_rate
        self._clock = clock

    def read_chunks(self) -> Generator[Chunk]:
        pacer = Pacer(self._clock)
        for frame in generate_demo_frames(self._size, self._frame_rate):
            pacer.wait_until(frame.timestamp)
            yield Chunk(frame)


class ClipSource:
    """A file, which loops; a URL, which is reopened when it ends; or standard input, which ends.

    Its chunks carry its sound as PCM packets. Raises `BrushcamError` if it does not open.
    """

    def __init__(self, source: str, clock: Clock = SYSTEM_CLOCK) -> None:
        self._source = source
        self._clock = clock
        reader = VideoReader(source)
        self._initial_reader: VideoReader | None = reader
        self.name = reader.name
        self.has_audio = reader.audio_stream is not None
        self._flattener = AlphaFlattener(self.name, reader)  # no live sink shows transparency
        self.can_reconnect = source != PIPE and not get_local_path(source)

    def read_chunks(self) -> Generator[Chunk]:
        pacer = Pacer(self._clock)
        end_timestamp = Fraction(0)
        while True:
            reader = self._initial_reader or VideoReader(self._source)
            self._initial_reader = None
            # A network stream paces itself, and a delay would only keep the lag that opening it caused.
            is_live_stream = self.can_reconnect and not reader.expected_seconds
            offset = end_timestamp
            audio = SourceAudio(reader, offset)
            with reader:
                for chunk in reader.read_chunks():
                    audio.add_packets(chunk.packets)
                    if frame := chunk.frame:
                        frame = replace(self._flattener.flatten_frame(frame), timestamp=offset + frame.timestamp)
                        end_timestamp = frame.timestamp + frame.duration
                        if not is_live_stream:
                            pacer.wait_until(frame.timestamp)
                    if (packets := audio.take_packets(end_timestamp)) or frame:
                        yield Chunk(frame, packets)
            if is_live_stream:
                raise BrushcamError(f"{self.name} has disconnected")
            pacer.wait_until(end_timestamp)
            if self._source == PIPE:
                return
