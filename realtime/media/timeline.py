"""Mapping a source's timestamps to the output's timeline."""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.rational import AVRational

from brushcam.core.frame import Frame, FramePosition

MIN_GAP = Fraction(1, 1000)  # seconds; the finest resolution that every container supports
_AUDIO_PREROLL = Fraction(1, 20)  # seconds of audio before the start that a decoder needs; any more was trimmed
_MAX_SNAP_INTERVALS = Fraction(3, 2)  # nominal frame intervals; over 1 because containers round timestamps
MAX_SNAP = Fraction(1)  # seconds; a longer frame is clipped at any frame rate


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


def can_snap(duration: Fraction, frame_rate: Fraction) -> bool:
    """Whether a range grows to include all of a frame of this `duration`, instead of clipping it."""
    return duration <= min(_MAX_SNAP_INTERVALS / frame_rate, MAX_SNAP)


class Timeline:
    """Shifts timestamps so that `start` seconds after `first_timestamp` becomes zero, and ends them at `max_duration`.

    If the source's clock `may_jump`, its timestamps must have passed through `ClockJumpRemover`.
    """

    def __init__(
        self, first_timestamp: Fraction, start: Fraction, max_duration: Fraction | None, may_jump: bool
    ) -> None:
        self.origin = first_timestamp + start
        self.start = start
        self.max_duration = max_duration
        self.may_jump = may_jump
        self._ends: dict[int, Fraction] = {}

    def map_timestamp(self, track_index: int, timestamp: Fraction | None, duration: Fraction) -> Fraction:
        """Return the output time of a track's next item. One with no `timestamp` follows the previous one."""
        time = self._ends.get(track_index, -self.start) if timestamp is None else timestamp - self.origin
        self._ends[track_index] = time + duration
        return time

    def get_clipped_seconds(self, time: Fraction) -> Fraction:
        """How much of an item at `time` is between the source's beginning and `start`."""
        return min(max(-time, Fraction(0)), self.start)

    def snap_start(self, time: Fraction) -> Fraction:
        """Move `start` back to `time` without moving the end, and return the seconds to add to times already mapped."""
        shift = self.get_clipped_seconds(time)
        self.origin -= shift
        self.start -= shift
        if self.max_duration is not None:
            self.max_duration += shift
        self._ends = {track_index: end + shift for track_index, end in self._ends.items()}
        return shift

    def snap_end(self, end: Fraction) -> None:
        """Extend `max_duration` to `end`, if that is later."""
        if self.max_duration is not None:
            self.max_duration = max(self.max_duration, end)

    def is_past_end(self, time: Fraction) -> bool:
        return self.max_duration is not None and time >= self.max_duration

    def clip_interval(self, time: Fraction, duration: Fraction) -> tuple[Fraction, Fraction]:
        """The start and end of what falls inside the output."""
        return max(time, Fraction(0)), time + duration if self.max_duration is None else min(
            time + duration, self.max_duration
        )

    def map_packet(self, packet: av.Packet) -> tuple[Fraction, Fraction]:
        """Return the output time and the duration of the next audio or subtitle packet."""
        assert packet.stream is not None
        time_base = to_fraction(packet.time_base)
        timestamp = None if packet.pts is None else packet.pts * time_base
        duration = (packet.duration or 0) * time_base
        if packet.stream.type == "audio":
            return self.map_timestamp(packet.stream.index, timestamp, duration), duration
        return (timestamp or 0) - self.origin, duration

    def retime_packet(self, packet: av.Packet, time: Fraction, duration: Fraction) -> bool:
        """Give `packet` the interval from `map_packet`, and return whether any of it falls inside the output."""
        assert packet.stream is not None
        time_base = to_fraction(packet.time_base)
        if time + duration <= (0 if self.start else -_AUDIO_PREROLL) or self.is_past_end(time):
            return False
        if packet.stream.type != "audio":
            time, end = self.clip_interval(time, duration)
            packet.duration = max(1, round((end - time) / time_base))
        packet.pts = packet.dts = round(time / time_base)
        return True
