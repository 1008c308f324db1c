"""Times as users write them: seconds, frames, timecode or beats."""

import datetime
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from math import floor
from typing import Any, Self

from brushcam.core.clock import MAX_SECONDS, parse_seconds
from brushcam.core.errors import InvalidArgumentError
from brushcam.core.timecode import Timecode
from brushcam.core.validation import check_number

type Time = float | str  # seconds; or frames, timecode or beats, which only a `TimeGrid` converts to seconds

MIN_BPM, MAX_BPM = 1, 1000
_COUNT_PATTERN = re.compile(r"\d{1,12}f|(\d{1,12}(\.\d{1,12})?|\.\d{1,12})b", re.ASCII)
_DAY = Timecode(24, 0, 0, 0)


def parse_time(text: str) -> Time:
    """Raises `ValueError`."""
    text = text.strip()
    is_timecode = "." not in text and Timecode.parse_text(text)  # 0:00:01.12 is seconds
    return text.lower() if is_timecode or _COUNT_PATTERN.fullmatch(text.lower()) else parse_seconds(text)


def check_time(name: str, value: Any, min_seconds: float = 0) -> Time:
    """Return the `Time` of a number, of text or of a TOML time. Raises `InvalidArgumentError`."""
    if isinstance(value, str | datetime.time):
        try:
            value = parse_time(str(value))
        except ValueError as error:
            raise InvalidArgumentError(f"{name} = {error}", name) from None
    return value if isinstance(value, str) else check_number(name, value, min_seconds, MAX_SECONDS)


def is_beat_count(time: Time | None) -> bool:
    return isinstance(time, str) and time.endswith("b")


@dataclass(frozen=True)
class TimeGrid:
    """The beats and the frames of one source. Methods raise `InvalidArgumentError` for the parameter `name`."""

    bpm: float | None = None
    first_beat: Time = 0
    frame_rate: Fraction | None = None  # None until the source is open
    first_frame_seconds: Fraction = Fraction(0)  # the audio may begin before the video
    timecode: Timecode | None = None  # of the first frame

    def replace_tempo(self, bpm: float | None, first_beat: Time | None = None) -> Self:
        """None keeps a value."""
        bpm = self.bpm if bpm is None else check_number("bpm", bpm, MIN_BPM, MAX_BPM)
        if first_beat is None:
            return replace(self, bpm=bpm)
        if is_beat_count(first_beat := check_time("first_beat", first_beat)):
            raise InvalidArgumentError(f"first_beat cannot be in beats, as {first_beat} is", "first_beat")
        if bpm is None:
            raise InvalidArgumentError("first_beat needs bpm, the tempo", "bpm")
        return replace(self, bpm=bpm, first_beat=first_beat)

    def can_convert(self, time: Time) -> bool:
        """Return False if `time` depends on a frame rate that is not known yet."""
        return self.frame_rate is not None or not isinstance(self.first_beat if is_beat_count(time) else time, str)

    def get_origin(self, time: Time) -> Fraction:
        """Return the seconds from which the unit of `time` counts."""
        if is_beat_count(time):
            return self.convert_position("first_beat", self.first_beat)
        return self.first_frame_seconds if isinstance(time, str) else Fraction(0)

    def convert_position(self, name: str, time: Time) -> Fraction:
        """Return the seconds since the start of the source."""
        if isinstance(time, str) and (timecode := Timecode.parse_text(time)) and self.timecode:
            assert self.frame_rate
            frame_count = self._count_frames(name, timecode) - self.timecode.to_index(self.frame_rate)
            day_count = _DAY._replace(is_drop_frame=self.timecode.is_drop_frame).to_index(self.frame_rate)
            if frame_count < -day_count / 2:  # time-of-day timecode has passed midnight
                frame_count += day_count
            if frame_count < 0:
                raise InvalidArgumentError(f"{name} {time} is before the source's first frame, {self.timecode}", name)
            time = f"{frame_count}f"
        return self.get_origin(time) + self.convert_duration(name, time)

    def convert_duration(self, name: str, time: Time, min_seconds: float = 0) -> Fraction:
        """Return seconds. They are exact, so that multiples do not drift."""
        if not isinstance(time, str):
            return Fraction(float(time)).limit_denominator()
        if is_beat_count(time):
            if self.bpm is None:
                raise InvalidArgumentError(f"{name} {time} is in beats, so it needs bpm, the tempo", "bpm")
            seconds = 60 * Fraction(time[:-1]) / Fraction(self.bpm).limit_denominator()
        else:
            assert self.frame_rate
            timecode = Timecode.parse_text(time)
            seconds = (self._count_frames(name, timecode) if timecode else int(time[:-1])) / self.frame_rate
        if not min_seconds <= seconds <= MAX_SECONDS:
            limits = f"from {min_seconds:g} to {MAX_SECONDS:g} seconds"
            raise InvalidArgumentError(f"{name} must be {limits}, and {time} is {float(seconds):g}", name)
        return seconds

    def round_to_frame(self, seconds: Fraction) -> Fraction:
        """Return the time of the nearest frame, and the later of two."""
        assert self.frame_rate
        index = floor((seconds - self.first_frame_seconds) * self.frame_rate + Fraction(1, 2))
        return self.first_frame_seconds + max(0, index) / self.frame_rate

    def _count_frames(self, name: str, timecode: Timecode) -> int:
        """The source decides whether labels are dropped, since editors type colons for both kinds."""
        assert self.frame_rate
        if self.timecode and not timecode.is_drop_frame:
            timecode = timecode._replace(is_drop_frame=self.timecode.is_drop_frame)
        if self.timecode and timecode.is_drop_frame != self.timecode.is_drop_frame:
            raise InvalidArgumentError(
                f"{name} {timecode} is drop-frame, and the source's {self.timecode} is not", name
            )
        if timecode.add_frames(0, self.frame_rate) != timecode:
            problem = f"{name} {timecode} is not a timecode at {float(self.frame_rate):.5g} fps"
            advice = "; drop-frame skips the first labels of most minutes" if timecode.is_drop_frame else ""
            raise InvalidArgumentError(problem + advice, name)
        return timecode.to_index(self.frame_rate)


DEFAULT_GRID = TimeGrid()
