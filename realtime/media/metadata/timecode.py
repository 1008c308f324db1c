"""A video's starting SMPTE timecode."""

import re
from fractions import Fraction

from brushcam.media.reader import VideoReader
from brushcam.media.timeline import MIN_GAP

_TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})")


def read_timecode(source: VideoReader) -> str | None:
    """Return the timecode of the first frame that `source` yields, if it has one."""
    data_tags = (stream.metadata for stream in source.container.streams.data)
    for tags in (source.stream.metadata, source.container.metadata, *data_tags):
        for key, value in tags.items():
            if key.lower() == "timecode":
                frame_count = (source.timeline.start + MIN_GAP) * source.frame_rate // 1
                return advance_timecode(value, frame_count, source.frame_rate)
    return None


def advance_timecode(timecode: str, frame_count: int, frame_rate: Fraction) -> str | None:
    """Return None unless `timecode` is HH:MM:SS:FF, or HH:MM:SS;FF for drop-frame."""
    if not (match := _TIMECODE.fullmatch(timecode)):
        return None
    hours, minutes, seconds, frames = map(int, match.group(1, 2, 3, 5))
    rate = max(1, round(frame_rate))
    # Drop-frame timecode skips this many labels at the start of each minute, except every tenth.
    drop_count = rate // 15 if match[4] != ":" and rate % 30 == 0 else 0
    minutes += 60 * hours
    index = (60 * minutes + seconds) * rate + frames - drop_count * (minutes - minutes // 10) + frame_count
    block_count, remainder = divmod(index, 600 * rate - 9 * drop_count)
    index += drop_count * (9 * block_count + max(0, remainder - drop_count) // (60 * rate - drop_count))
    seconds, frames = divmod(index, rate)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{';' if drop_count else ':'}{frames:02}"
