"""Reading one frame of a video, for previews."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Frame
from brushcam.core.times import Time, TimeGrid
from brushcam.media.reader import VideoReader
from brushcam.media.sequence_pattern import parse_pattern
from brushcam.media.sequence_reader import SequenceReader, open_video
from brushcam.media.timeline import MIN_GAP
from brushcam.pipeline.job import RenderJob
from brushcam.styles.timeline import get_frame_interval

_RANGE_SECONDS = float(2 * MIN_GAP)  # the shortest range that always has a frame


def locate_time(path: Path, time: Time, fps: float | None, grid: TimeGrid) -> tuple[float, TimeGrid]:
    """Return the seconds of `time` in a video, and `grid` with that video's frames. Raises `BrushcamError`."""
    with open_video(path, 0, _RANGE_SECONDS if parse_pattern(path) else None, fps, grid=grid) as reader:
        return float(reader.grid.convert_position("time", time)), reader.grid


def read_frame_at(path: Path, seconds: float, fps: float | None = None) -> Frame:
    """Return the frame nearest to `seconds`, or the one that is held then, with its own timestamp.

    `fps` is the frame rate if `path` is a sequence pattern. Raises `BrushcamError`.
    """
    frame = _seek_frame(path, seconds, fps)
    half_interval = get_frame_interval(frame) / 2
    if seconds - frame.timestamp > half_interval + MIN_GAP:
        with suppress(BrushcamError):  # there is no next frame
            return _seek_frame(path, seconds + half_interval, fps)
    return frame


def _seek_frame(path: Path, seconds: float, fps: float | None) -> Frame:
    if fps is not None or parse_pattern(path):
        with open_video(path, seconds, _RANGE_SECONDS, fps) as sequence:
            return next(sequence.read_frames()).to_source_time(sequence.timeline.start)
    with suppress(BrushcamError):
        if (frame := _read_shown_frame(path, seconds, is_preview=True)).timestamp <= seconds + MIN_GAP:
            return frame
    return _read_shown_frame(path, seconds, is_preview=False)  # without an exact index, the seek may pass the frame


def number_output(job: RenderJob, time: Time, fps: float | None, grid: TimeGrid) -> RenderJob:
    """If the source and the output are sequence patterns, give the output the number of the frame at `time`."""
    if not (parse_pattern(job.source) and (pattern := parse_pattern(job.output))):
        return job
    seconds, _ = locate_time(Path(job.source), time, fps, grid)
    reader = open_video(job.source, float(read_frame_at(Path(job.source), seconds, fps).timestamp), _RANGE_SECONDS, fps)
    assert isinstance(reader, SequenceReader)
    return replace(job, output=pattern.format_path(reader.numbers[0]))


def _read_shown_frame(path: Path, seconds: float, is_preview: bool) -> Frame:
    with VideoReader(path, seconds, is_preview=is_preview) as reader:
        frame = next(reader.read_frames()).to_source_time(reader.timeline.start)
    if frame.timestamp > seconds + MIN_GAP and reader.previous_frame_seconds is not None:  # a gap shows that frame
        return _read_shown_frame(path, float(reader.previous_frame_seconds), is_preview)
    return frame
