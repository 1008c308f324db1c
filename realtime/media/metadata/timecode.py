"""A video's starting SMPTE timecode."""

from brushcam.media.reader import VideoReader
from brushcam.media.timeline import MIN_GAP


def read_timecode(source: VideoReader) -> str | None:
    """Return the timecode of the first frame that `source` yields, if it has one."""
    timecode, frame_count = source.grid.timecode, (source.timeline.start + MIN_GAP) * source.frame_rate // 1
    return str(timecode.add_frames(frame_count, source.frame_rate)) if timecode else None
