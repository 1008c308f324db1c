"""Mapping a source's timestamps to the output's timeline."""

from dataclasses import replace
from fractions import Fraction
from math import inf
from typing import NamedTuple

import av
import numpy as np
from av.rational import AVRational

from brushcam.core.frame import Frame, FramePosition
from brushcam.core.times import Time, TimeGrid, is_beat_count

MIN_GAP = Fraction(1, 1000)  # seconds; the finest resolution that every container supports
MIN_DURATION_SECONDS = 1e-6
_AUDIO_PREROLL = Fraction(1, 20)  # seconds of audio before the start that a decoder needs; any more was trimmed
_MAX_SNAP_INTERVALS = Fraction(3, 2)  # nominal frame intervals; over 1 because containers round timestamps
_MAX_SNAP_SECONDS = Fraction(1)


class FrameTiming(NamedTuple):
    """The fields of `Frame` that a decoder does not supply."""

    timestamp: Fraction
    duration: Fraction
    clipped_seconds: Fraction
    position: FramePosition

    def create_frame(self, image: np.ndarray) -> Frame:
        """`image` is HxWx3 or HxWx4 uint8. An opaque alpha channel is dropped."""
        frame = Frame.from_array(image, self.timestamp, self.duration)
        alpha = None if frame.alpha is None or frame.alpha.min() == 255 else frame.alpha
        return replace(frame, alpha=alpha, clipped_seconds=self.clipped_seconds, position=self.position)


def to_fraction(value: AVRational | Fraction) -> Fraction:
    """An unset `AVRational` becomes zero."""
    return Fraction(value.numerator, value.denominator) if value else Fraction(0)


def convert_range(grid: TimeGrid, start: Time, duration: Time | None) -> tuple[float, float | None]:
    """Return `start` and `duration` in seconds. Raises `InvalidArgumentError`.

    A boundary in beats moves to its nearest frame, so that a range begins where a keyframe on that beat does.
    """
    exact_start = grid.convert_position("start", start)
    first = grid.round_to_frame(exact_start) if is_beat_count(start) else exact_start
    if duration is None:
        return float(first), None
    seconds = grid.convert_duration("duration", duration, MIN_DURATION_SECONDS)
    if is_beat_count(duration):
        seconds = max(2 * MIN_GAP, grid.round_to_frame(exact_start + seconds) - first)
    return float(first), float(seconds)


class OutputTimeline:
    """Selects the `duration` seconds from `start` of a source, and shifts their timestamps to begin at zero.

    Each boundary moves back to the timestamp of the frame that is shown then, so adjacent ranges share no frame. A
    frame that is longer than `max_snap` is clipped instead. Arguments named `time` are on the source's clock.
    """

    def __init__(self, first_timestamp: Fraction, frame_rate: Fraction, start: float, duration: float | None) -> None:
        self.video_start = first_timestamp  # to be set if another track begins before the video
        self._frame_rate = frame_rate
        self.start = Fraction(start).limit_denominator()
        self.origin = first_timestamp + self.start
        self.requested_end = inf if duration is None else self.origin + Fraction(duration).limit_denominator()
        self.end = self.requested_end
        self.max_snap = min(_MAX_SNAP_INTERVALS / frame_rate, _MAX_SNAP_SECONDS)
        self.last_timing: FrameTiming | None = None

    def is_before_start(self, time: Fraction, duration: Fraction) -> bool:
        return bool(self.start) and time + duration <= self.origin + MIN_GAP

    def select_frame(self, time: Fraction, duration: Fraction) -> FrameTiming | None:
        """Return the timing of the next frame that is not before the start, or None if it is past the end."""
        previous, can_snap = self.last_timing, duration <= self.max_snap
        if time >= self.requested_end or (previous and can_snap and time + duration > self.requested_end + MIN_GAP):
            self.end = min(self.end, time)
            return None
        clipped_seconds = min(max(self.origin - time, Fraction(0)), self.start)
        if can_snap:
            self.end = max(self.end, time + duration)
            if not previous:
                self.origin -= clipped_seconds
                self.start -= clipped_seconds
                clipped_seconds = Fraction(0)
        timestamp, end = self.clip_interval(time, time + duration)
        timestamp = max(timestamp, previous.timestamp + MIN_GAP) if previous else timestamp
        position = FramePosition(self.origin + timestamp - clipped_seconds - self.video_start, self._frame_rate)
        self.last_timing = FrameTiming(timestamp, max(end - timestamp, MIN_GAP), clipped_seconds, position)
        return self.last_timing

    def clip_interval(self, time: Fraction, end_time: Fraction) -> tuple[Fraction, Fraction]:
        """Return the part of an interval that is in the range, on the output's clock."""
        return max(time, self.origin) - self.origin, Fraction(min(end_time, self.end)) - self.origin

    def retime_packet(self, packet: av.Packet, time: Fraction) -> bool:
        """Move an audio or subtitle packet to the output's clock, and return whether any of it is in the range."""
        time_base = to_fraction(packet.time_base)
        end_time = time + (packet.duration or 0) * time_base
        if end_time <= self.origin - (0 if self.start else _AUDIO_PREROLL) or time >= self.end:
            return False
        timestamp = time - self.origin
        if not isinstance(packet.stream, av.AudioStream):
            timestamp, end = self.clip_interval(time, end_time)
            packet.duration = max(1, round((end - timestamp) / time_base))
        packet.pts = packet.dts = round(timestamp / time_base)
        return True
