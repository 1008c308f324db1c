"""SMPTE timecode arithmetic."""

import re
from fractions import Fraction
from typing import NamedTuple, Self

_PATTERN = re.compile(r"(\d\d?)[:;](\d\d)[:;](\d\d)([:;.])(\d{2,3})", re.ASCII)


class Timecode(NamedTuple):
    hours: int
    minutes: int
    seconds: int
    frames: int
    is_drop_frame: bool = False

    @classmethod
    def parse_text(cls, text: str) -> Self | None:
        """Return None unless `text` is HH:MM:SS:FF, or HH:MM:SS;FF for drop-frame."""
        match = _PATTERN.fullmatch(text)
        return match and cls(int(match[1]), int(match[2]), int(match[3]), int(match[5]), match[4] != ":")

    @classmethod
    def from_index(cls, index: int, frame_rate: Fraction, is_drop_frame: bool) -> Self:
        """The inverse of `to_index`. It wraps at 24 hours."""
        rate, drop_count = _get_label_counts(frame_rate, is_drop_frame)
        block_count, remainder = divmod(index, 600 * rate - 9 * drop_count)
        index += drop_count * (9 * block_count + max(0, remainder - drop_count) // (60 * rate - drop_count))
        seconds, frames = divmod(index, rate)
        return cls(seconds // 3600 % 24, seconds // 60 % 60, seconds % 60, frames, drop_count > 0)

    def to_index(self, frame_rate: Fraction) -> int:
        """Return the number of frames since 00:00:00:00."""
        rate, drop_count = _get_label_counts(frame_rate, self.is_drop_frame)
        minutes = 60 * self.hours + self.minutes
        return (60 * minutes + self.seconds) * rate + self.frames - drop_count * (minutes - minutes // 10)

    def add_frames(self, frame_count: int, frame_rate: Fraction) -> Self:
        return self.from_index(self.to_index(frame_rate) + frame_count, frame_rate, self.is_drop_frame)

    def __str__(self) -> str:
        return (
            f"{self.hours:02}:{self.minutes:02}:{self.seconds:02}{';' if self.is_drop_frame else ':'}{self.frames:02}"
        )


def _get_label_counts(frame_rate: Fraction, is_drop_frame: bool) -> tuple[int, int]:
    """Return the labels in a second, and those that are skipped at the start of each minute except every tenth."""
    rate = max(1, round(frame_rate))
    return rate, rate // 15 if is_drop_frame and rate % 30 == 0 else 0
