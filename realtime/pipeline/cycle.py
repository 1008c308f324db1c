"""`StyleScheduler`: stepping through styles at each cut or at an interval."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import takewhile
from typing import Literal

from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import InvalidArgumentError
from brushcam.core.files import PathLike, get_local_path, is_url
from brushcam.core.frame import Frame
from brushcam.core.times import Time, TimeGrid, check_time, is_beat_count, parse_time
from brushcam.imaging.cuts import CutDetector
from brushcam.media.sequence_reader import open_video
from brushcam.media.timeline import MIN_GAP
from brushcam.pipeline.output_size import OutputSize, resize_frame
from brushcam.styles.timeline import DEFAULT_FADE_SECONDS, StyleTimeline, get_frame_interval, snap_time

type Cycle = Literal["cuts"] | Time

CUTS = "cuts"
_MIN_INTERVAL_SECONDS = 0.01


def parse_cycle(cycle: object) -> Cycle:
    """Raises `InvalidArgumentError`."""
    if not isinstance(cycle, str):
        return check_time("cycle", cycle, _MIN_INTERVAL_SECONDS)
    try:
        return CUTS if cycle == CUTS else parse_time(cycle)
    except ValueError:
        message = f"cycle must be '{CUTS}' or a time such as 4, 0:30, 12f or 4b, not {cycle!r:.60}"
        raise InvalidArgumentError(message, "cycle") from None


def check_cycle(timeline: StyleTimeline, cycle: Cycle | None, fade: Time | None) -> None:
    """Times in frames are checked only once `timeline` has the source's grid. Raises `InvalidArgumentError`."""
    if cycle is None:
        return
    if all(timeline.grid.can_convert(time) for time in (0 if cycle == CUTS else cycle, fade or 0)):
        _convert_times(timeline.grid, cycle, fade)
    if not timeline.final_settings.style.region_styles:
        raise InvalidArgumentError("cycle needs two or more styles, and no weights", "cycle", "weights")
    if any("style" in keyframe.changes for keyframe in timeline.schedule):
        raise InvalidArgumentError("cycle selects the style, so no keyframe may change it, as any preset does", "cycle")


def _convert_times(grid: TimeGrid, cycle: Cycle | None, fade: Time | None) -> tuple[Fraction | None, float]:
    """Return the seconds between steps, if those are regular, and the seconds of each fade."""
    if fade is None:  # a fade that starts on a cut or a beat would show nothing on that frame
        fade = 0 if cycle == CUTS or is_beat_count(cycle) else DEFAULT_FADE_SECONDS
    if cycle is None:
        return None, 0
    fade_seconds = grid.convert_duration("fade", fade)
    if cycle == CUTS:
        return None, float(fade_seconds)
    interval = grid.convert_duration("cycle", check_time("cycle", cycle, _MIN_INTERVAL_SECONDS), _MIN_INTERVAL_SECONDS)
    return interval, float(min(interval, fade_seconds))


class StyleScheduler:
    """Steps through the styles of the blend in `timeline` until `close`. With no `cycle`, it does nothing."""

    def __init__(self, timeline: StyleTimeline, cycle: Cycle | None, fade: Time | None, cuts: Iterable[float]) -> None:
        self.cuts = list(cuts)  # the timestamps of the cuts that are known so far
        self.cut_detector = CutDetector(max(self.cuts, default=0.0)) if cycle == CUTS else None
        self._timeline, self._blend = timeline, timeline.final_settings.style
        self._interval, self._fade_seconds = _convert_times(timeline.grid, cycle, fade)
        self._origin = timeline.grid.get_origin(cycle) if cycle and self._interval else Fraction(0)
        self._step_count, self._has_cycle = 0, cycle is not None
        if self._has_cycle:
            timeline.update_settings(style=self._blend.region_styles[0])

    def add_frame(self, frame: Frame) -> None:
        """Add the keyframes up to the source's next frame, before it is stylized."""
        timestamp = float(frame.timestamp)
        if self._interval:
            frame_interval = get_frame_interval(frame)
            elapsed_seconds = frame.timestamp - self._origin
            step_count = (elapsed_seconds + Fraction(frame_interval)) // self._interval
            # No fade is longer than the interval, so of the steps before this frame only two matter.
            for step in range(max(self._step_count + 1, elapsed_seconds // self._interval - 1), step_count + 1):
                step_timestamp = snap_time(float(self._origin + step * self._interval), timestamp, frame_interval)
                if step_timestamp <= timestamp:
                    self._add_step(step, step_timestamp)
        if self.cut_detector and self.cut_detector.detect_cut(frame.image, timestamp):
            self.cuts.append(timestamp)
        while self._step_count < len(self.cuts) and self.cuts[self._step_count] <= timestamp:
            self._add_step(self._step_count + 1, self.cuts[self._step_count])

    def close(self) -> None:
        """Restore the blend in `timeline`."""
        if self._has_cycle:
            self._timeline.update_settings(style=self._blend)

    def _add_step(self, step: int, timestamp: float) -> None:
        styles, self._step_count = self._blend.region_styles, step
        self._timeline.fade_to(timestamp, self._fade_seconds, style=styles[step % len(styles)])
        self._timeline.discard_before(timestamp)


def find_cuts_before(
    source: PathLike, start: float, fps: float | None, output_size: OutputSize | None, token: CancellationToken
) -> list[float]:
    """Return the timestamps of the cuts up to the frame that is shown at `start`. They decide that frame's style."""
    detector = CutDetector()
    cuts = []
    with open_video(source, fps=fps) as reader:
        for frame in takewhile(lambda frame: frame.timestamp <= start + MIN_GAP, reader.read_frames()):
            token.raise_if_cancelled()
            if detector.detect_cut(resize_frame(frame, output_size).image, float(frame.timestamp)):
                cuts.append(float(frame.timestamp))
    return cuts


def check_rereadable(source: PathLike) -> None:
    path = get_local_path(source)
    is_pipe = path.is_fifo() if path else not is_url(source)
    if is_pipe:
        raise InvalidArgumentError(
            f"cycle '{CUTS}' with start reads the input twice, so it cannot be a pipe", "cycle", "start"
        )
