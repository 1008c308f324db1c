"""`StyleCycler`: stepping through styles at each cut or at an interval."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Literal

from brushcam.core.cancellation import CancellationToken
from brushcam.core.clock import MAX_SECONDS
from brushcam.core.errors import InvalidArgumentError
from brushcam.core.files import PathLike, get_local_path, is_url
from brushcam.core.frame import Frame
from brushcam.core.validation import check_number
from brushcam.imaging.cuts import CutDetector
from brushcam.media.sequence_reader import open_video
from brushcam.styles.timeline import DEFAULT_FADE_SECONDS, StyleTimeline, get_frame_interval, snap_time

type Cycle = Literal["cuts"] | float

CUTS = "cuts"
_MIN_INTERVAL_SECONDS = 0.01
_FRAME_MARGIN_SECONDS = 0.001  # so that a range includes a frame that begins exactly at its end


class StyleCycler:
    """Steps through the styles of the blend in `timeline`. Raises `InvalidArgumentError`.

    `cuts` are the timestamps of the cuts that are already known. If it `detects_cuts`, it appends to that list.
    """

    def __init__(
        self,
        timeline: StyleTimeline,
        cycle: Cycle,
        fade_seconds: float | None,
        cuts: list[float] | None = None,
        detects_cuts: bool = True,
    ) -> None:
        self._timeline, self._blend = timeline, timeline.final_settings.style
        self._interval: Fraction | None = None
        if isinstance(cycle, str) and cycle != CUTS:
            raise InvalidArgumentError(f"cycle must be '{CUTS}' or a number of seconds, not {cycle!r:.60}", "cycle")
        if cycle == CUTS:
            self._fade_seconds = fade_seconds or 0
        else:
            seconds = check_number("cycle", cycle, _MIN_INTERVAL_SECONDS, MAX_SECONDS)
            self._interval = Fraction(seconds).limit_denominator()
            self._fade_seconds = min(seconds, DEFAULT_FADE_SECONDS if fade_seconds is None else fade_seconds)
        if not self._blend.region_styles:
            raise InvalidArgumentError("cycle needs two or more styles, and no weights", "cycle", "weights")
        if any("style" in keyframe.changes for keyframe in timeline.schedule):
            raise InvalidArgumentError("cycle selects the style, so no keyframe may change it", "cycle")
        self._cuts = [] if cuts is None else cuts
        self._cut_detector = CutDetector(max(self._cuts, default=0.0)) if detects_cuts else None
        self._step_count = 0

    def add_frame(self, frame: Frame) -> None:
        """Add the keyframes up to the source's next frame, before it is stylized."""
        timestamp = float(frame.timestamp)
        if self._interval:
            frame_interval = get_frame_interval(frame)
            step_count = (frame.timestamp + Fraction(frame_interval)) // self._interval
            # No fade is longer than the interval, so of the steps before this frame only two matter.
            for step in range(max(self._step_count + 1, frame.timestamp // self._interval - 1), step_count + 1):
                step_timestamp = snap_time(float(step * self._interval), timestamp, frame_interval)
                if step_timestamp <= timestamp:
                    self._add_step(step, step_timestamp)
            return
        if self._cut_detector and self._cut_detector.detect_cut(frame.image, timestamp):
            self._cuts.append(timestamp)
        while self._step_count < len(self._cuts) and self._cuts[self._step_count] <= timestamp:
            self._add_step(self._step_count + 1, self._cuts[self._step_count])

    def _add_step(self, step: int, timestamp: float) -> None:
        styles, self._step_count = self._blend.region_styles, step
        self._timeline.fade_to(timestamp, self._fade_seconds, style=styles[step % len(styles)])
        self._timeline.discard_before(timestamp)


@contextmanager
def run_cycle(
    timeline: StyleTimeline,
    cycle: Cycle | None,
    fade_seconds: float | None,
    cuts: list[float],
    detects_cuts: bool = True,
) -> Iterator[Callable[[Frame], None]]:
    """Yield the function to call with each frame, and afterward restore the blend in `timeline`."""
    if cycle is None:
        yield lambda frame: None
        return
    cycler, blend = StyleCycler(timeline, cycle, fade_seconds, cuts, detects_cuts), timeline.final_settings.style
    timeline.update_settings(style=blend.region_styles[0])
    try:
        yield cycler.add_frame
    finally:
        timeline.update_settings(style=blend)


def find_cuts_before(source: PathLike, start: float, fps: float | None, token: CancellationToken) -> list[float]:
    """Return the timestamps of the cuts up to the frame that is shown at `start`. They decide that frame's style."""
    detector = CutDetector()
    cuts = []
    with open_video(source, 0, start + _FRAME_MARGIN_SECONDS, fps) as reader:
        for frame in reader.read_frames():
            token.raise_if_cancelled()
            if detector.detect_cut(frame.image, float(frame.timestamp)):
                cuts.append(float(frame.timestamp))
    return cuts


def check_rereadable(source: PathLike) -> None:
    path = get_local_path(source)
    is_pipe = path.is_fifo() if path else not is_url(source)
    if is_pipe:
        raise InvalidArgumentError(
            f"cycle '{CUTS}' with start reads the input twice, so it cannot be a pipe", "cycle", "start"
        )
