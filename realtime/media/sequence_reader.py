"""Reading a numbered image sequence as a video."""

import logging
import struct
from collections.abc import Generator, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

from PIL import Image

from brushcam.core.errors import BrushcamError, InvalidArgumentError
from brushcam.core.files import PathLike
from brushcam.core.frame import Frame, FramePosition
from brushcam.core.validation import check_number
from brushcam.media.decode.excerpts import PacketIndex
from brushcam.media.images.files import read_image_with_alpha
from brushcam.media.images.float_images import has_tiff_alpha
from brushcam.media.protocols import Chunk
from brushcam.media.reader import MAX_FRAME_RATE, VideoReader, check_frame_size
from brushcam.media.sequence_pattern import SequencePattern, parse_pattern
from brushcam.media.timeline import MIN_GAP, FrameTiming, Timeline, can_snap

DEFAULT_FPS = 24
_MIN_FPS = 0.01
_NTSC_TOLERANCE = 0.005  # frames a second
_MAX_LISTED_GAPS = 8

logger = logging.getLogger(__name__)


class SequenceReader:
    """The `MediaSource` for `pattern`. `start` and `duration` are in seconds.

    A file's number sets its timestamp, so the frame before a gap lasts until the next file. The constructor decodes
    one frame, so that an invalid input raises `BrushcamError` at once.
    """

    is_regular = True  # as in `VideoReader`

    def __init__(
        self, pattern: SequencePattern, start: float = 0, duration: float | None = None, fps: float = DEFAULT_FPS
    ) -> None:
        self.name = str(pattern.path)
        self._skip_timestamp: Fraction | float = 0
        self.frame_rate = _convert_to_frame_rate(check_number("fps", fps, _MIN_FPS, MAX_FRAME_RATE))
        self._files = pattern.find_files()
        if not self._files:
            raise BrushcamError(f"no files match {self.name}")
        first_number, last_number = min(self._files), max(self._files)
        self.source_seconds = float((last_number + 1 - first_number) / self.frame_rate)
        max_duration = None if duration is None else Fraction(duration).limit_denominator()
        self.timeline = Timeline(
            first_number / self.frame_rate, Fraction(start).limit_denominator(), max_duration, False
        )
        self._intervals = self._compute_intervals()
        if not self._intervals:
            raise BrushcamError(f"{self.name} has no frames after {start:g} s")
        self.numbers = list(self._intervals)  # of the files that are read
        self.expected_seconds = float(self._intervals[self.numbers[-1]][1])
        self._first_frame = self._read_frame(self.numbers[0])
        self.size = self._first_frame.size
        self._report_gaps()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        """No file stays open between frames."""

    @cached_property
    def has_alpha(self) -> bool:
        """Whether any frame may be transparent."""
        paths = (self._files[number] for number in self.numbers)
        return self._first_frame.alpha is not None or any(map(_has_alpha_channel, paths))

    def skip_to(self, timestamp: Fraction | float, is_regular: bool = False) -> None:
        """As in `VideoReader`."""
        self._skip_timestamp = timestamp

    def read_chunks(self) -> Generator[Chunk]:
        yield from map(Chunk, self.read_frames())

    def read_frames(self) -> Iterator[Frame]:
        yield self._first_frame
        numbers = (number for number in self.numbers[1:] if self._intervals[number][0] >= self._skip_timestamp)
        yield from map(self._read_frame, numbers)

    def describe_frame(self, number: int) -> tuple[Path, FrameTiming]:
        time, end = self._intervals[number]
        clipped_seconds = self.timeline.get_clipped_seconds(number / self.frame_rate - self.timeline.origin)
        position = FramePosition((number - next(iter(self._files))) / self.frame_rate, self.frame_rate)
        return self._files[number], FrameTiming(time, max(end - time, MIN_GAP), clipped_seconds, position)

    def _compute_intervals(self) -> dict[int, tuple[Fraction, Fraction]]:
        """Return the start and end time of each file in the range, by number."""
        numbers = list(self._files)
        timeline = self.timeline
        intervals: dict[int, tuple[Fraction, Fraction]] = {}
        for number, next_number in pairwise([*numbers, numbers[-1] + 1]):
            time = number / self.frame_rate - timeline.origin
            length = (next_number - number) / self.frame_rate
            if time + length > MIN_GAP and not timeline.is_past_end(time):
                if can_snap(length, self.frame_rate):
                    time += timeline.snap_start(time)
                    timeline.snap_end(time + length)
                intervals[number] = timeline.clip_interval(time, length)
        return intervals

    def _read_frame(self, number: int) -> Frame:
        return read_sequence_frame(*self.describe_frame(number))

    def _report_gaps(self) -> None:
        gaps = [
            range(number + 1, next_number)
            for number, next_number in pairwise(self._files)
            if next_number > number + 1 and number in self._intervals
        ]
        if gaps:
            labels = [f"{gap[0]}-{gap[-1]}" if gap[1:] else str(gap[0]) for gap in gaps[:_MAX_LISTED_GAPS]]
            remainder = f" and {len(gaps) - len(labels)} more gaps" if len(gaps) > len(labels) else ""
            logger.warning("%s: missing frame numbers: %s%s", self.name, ", ".join(labels), remainder)


def read_sequence_frame(path: Path, timing: FrameTiming) -> Frame:
    frame = timing.create_frame(read_image_with_alpha(path))
    check_frame_size(str(path), *frame.size)
    return frame


def open_video(
    source: PathLike,
    start: float = 0,
    duration: float | None = None,
    fps: float | None = None,
    can_seek: bool = True,
    packet_index: PacketIndex | None = None,
    device: str = "cpu",
) -> VideoReader | SequenceReader:
    """Return the reader for a file, a URL, `-` or a sequence pattern. Only a sequence takes `fps`."""
    if pattern := parse_pattern(source):
        return SequenceReader(pattern, start, duration, DEFAULT_FPS if fps is None else fps)
    if fps is not None:
        raise InvalidArgumentError(
            f"fps is only for an image sequence such as frames/%04d.png, not for {source}", "fps"
        )
    return VideoReader(source, start, duration, can_seek=can_seek, packet_index=packet_index, device=device)


def _convert_to_frame_rate(fps: float) -> Fraction:
    """23.976, 29.97 and 59.94 stand for the exact NTSC rates."""
    ntsc_rate = Fraction(1000 * round(fps), 1001)
    is_ntsc = fps > 10 and abs(fps - ntsc_rate) < _NTSC_TOLERANCE
    return ntsc_rate if is_ntsc else Fraction(fps).limit_denominator(1001)


def _has_alpha_channel(path: Path) -> bool:
    """Reads only the header. An invalid file is reported when it is decoded."""
    errors = OSError, ValueError, SyntaxError, Image.DecompressionBombError
    with suppress(*errors), Image.open(path, formats=("PNG", "WEBP", "AVIF", "TIFF", "BMP")) as image:
        return image.has_transparency_data
    if path.suffix.lower() in (".tif", ".tiff"):  # Pillow cannot open floating-point color
        with suppress(*errors, struct.error):
            return has_tiff_alpha(path)
    return False
