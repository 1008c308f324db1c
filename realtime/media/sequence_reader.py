"""Reading a numbered image sequence as a video."""

import logging
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from brushcam.core.errors import BrushcamError, InvalidArgumentError
from brushcam.core.files import PathLike
from brushcam.core.frame import Frame
from brushcam.core.times import DEFAULT_GRID, Time, TimeGrid
from brushcam.core.validation import check_number
from brushcam.media.decode.excerpts import PacketIndex
from brushcam.media.formats import MAX_FRAME_PIXELS
from brushcam.media.images.files import has_alpha_channel, read_image_with_alpha
from brushcam.media.protocols import Chunk
from brushcam.media.reader import MAX_FRAME_RATE, VideoReader
from brushcam.media.sequence_pattern import SequencePattern, parse_pattern
from brushcam.media.timeline import FrameTiming, OutputTimeline, convert_range

DEFAULT_FPS = 24
_MIN_FPS = 0.01
_NTSC_TOLERANCE = 0.005  # frames a second
_MAX_LISTED_GAPS = 8

logger = logging.getLogger(__name__)


class SequenceReader(AbstractContextManager["SequenceReader"]):
    """The `MediaSource` for `pattern`. `grid` supplies the tempo for `start` and `duration`.

    A file's number sets its timestamp, so the frame before a gap lasts until the next file. The constructor decodes
    one frame, so that an invalid input raises `BrushcamError` at once.
    """

    is_regular = True  # as in `VideoReader`

    def __init__(
        self,
        pattern: SequencePattern,
        start: Time = 0,
        duration: Time | None = None,
        fps: float = DEFAULT_FPS,
        grid: TimeGrid = DEFAULT_GRID,
    ) -> None:
        self.name = str(pattern.path)
        self._skip_timestamp: Fraction | float = 0
        self.frame_rate = _convert_to_frame_rate(check_number("fps", fps, _MIN_FPS, MAX_FRAME_RATE))
        self.grid = replace(grid, frame_rate=self.frame_rate, first_frame_seconds=Fraction(0), timecode=None)
        start, duration = convert_range(self.grid, start, duration)
        self._files = pattern.find_input_files()
        numbers = [*self._files, max(self._files) + 1]
        self.source_seconds = float((numbers[-1] - numbers[0]) / self.frame_rate)
        self.timeline = OutputTimeline(numbers[0] / self.frame_rate, self.frame_rate, start, duration)
        self._timings: dict[int, FrameTiming] = {}
        gaps = []
        for number, next_number in pairwise(numbers):
            interval = number / self.frame_rate, (next_number - number) / self.frame_rate
            if not self.timeline.is_before_start(*interval) and (timing := self.timeline.select_frame(*interval)):
                self._timings[number] = timing
                if gap := range(number + 1, next_number):
                    gaps.append(f"{gap[0]}-{gap[-1]}" if gap[1:] else str(gap[0]))
        if not (last_timing := self.timeline.last_timing):
            raise BrushcamError(f"{self.name} has no frames after {start:g} s")
        self.numbers = list(self._timings)  # of the files that are read
        self.expected_seconds = float(last_timing.timestamp + last_timing.duration)
        self._first_frame = read_sequence_frame(*self.describe_frame(self.numbers[0]))
        self.size = self._first_frame.size
        if gaps:
            remainder = f" and {len(gaps) - _MAX_LISTED_GAPS} more gaps" if gaps[_MAX_LISTED_GAPS:] else ""
            logger.warning("%s: missing frame numbers: %s%s", self.name, ", ".join(gaps[:_MAX_LISTED_GAPS]), remainder)

    def __exit__(self, *exception_info: object) -> None:
        """No file stays open between frames."""

    @cached_property
    def has_alpha(self) -> bool:
        """Whether any frame may be transparent."""
        paths = (self._files[number] for number in self.numbers)
        return self._first_frame.alpha is not None or any(map(has_alpha_channel, paths))

    def skip_to(self, timestamp: Fraction | float, is_regular: bool = False) -> None:
        """As in `VideoReader`."""
        self._skip_timestamp = timestamp

    def read_chunks(self) -> Generator[Chunk]:
        yield from map(Chunk, self.read_frames())

    def read_frames(self) -> Iterator[Frame]:
        yield self._first_frame
        for path, timing in map(self.describe_frame, self.numbers[1:]):
            if timing.timestamp >= self._skip_timestamp:
                yield read_sequence_frame(path, timing)

    def describe_frame(self, number: int) -> tuple[Path, FrameTiming]:
        return self._files[number], self._timings[number]


def read_sequence_frame(path: Path, timing: FrameTiming) -> Frame:
    return timing.create_frame(read_image_with_alpha(path, max_pixels=MAX_FRAME_PIXELS))


def open_video(
    source: PathLike,
    start: Time = 0,
    duration: Time | None = None,
    fps: float | None = None,
    can_seek: bool = True,
    packet_index: PacketIndex | None = None,
    device: str = "cpu",
    grid: TimeGrid = DEFAULT_GRID,
) -> VideoReader | SequenceReader:
    """Return the reader for a file, a URL, `-` or a sequence pattern. Only a sequence takes `fps`."""
    if pattern := parse_pattern(source):
        return SequenceReader(pattern, start, duration, DEFAULT_FPS if fps is None else fps, grid)
    if fps is not None:
        raise InvalidArgumentError(
            f"fps is only for an image sequence such as frames/%04d.png, not for {source}", "fps"
        )
    return VideoReader(source, start, duration, can_seek=can_seek, packet_index=packet_index, device=device, grid=grid)


def _convert_to_frame_rate(fps: float) -> Fraction:
    """23.976, 29.97 and 59.94 stand for the exact NTSC rates."""
    ntsc_rate = Fraction(1000 * round(fps), 1001)
    is_ntsc = fps > 10 and abs(fps - ntsc_rate) < _NTSC_TOLERANCE
    return ntsc_rate if is_ntsc else Fraction(fps).limit_denominator(1001)
