"""Removing the timestamp jumps of joined MPEG-TS, MPEG-PS and Ogg recordings.

Packets are shifted before they are decoded. So the result does not depend on the decoder's delay, and a seek can
follow the clock without decoding.
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice, tee
from math import inf
from typing import NamedTuple

import av

from brushcam.media.timeline import to_fraction

_MAX_OVERLAP_SECONDS = 0.5  # beyond these, the clock has jumped
_MAX_GAP_SECONDS = 10
_LOOKAHEAD_SECONDS = 1
_MAX_LOOKAHEAD_PACKETS = 512


class _Timing(NamedTuple):
    """In seconds. Floats, because `Fraction` costs more than demuxing."""

    decode_time: float
    start: float
    duration: float


class ClockJumpRemover:
    """Shifts packets so that `video_stream` and the audio continue across a jump. Other tracks follow their clock."""

    def __init__(self, video_stream: av.VideoStream, frame_rate: Fraction) -> None:
        streams = video_stream.container.streams
        self._default_durations = {stream.index: 0.0 for stream in streams.audio}
        self._default_durations[video_stream.index] = float(1 / frame_rate)
        self._time_bases = {stream.index: float(to_fraction(stream.time_base or Fraction(1))) for stream in streams}
        self._offsets: dict[int, float] = {}
        self._latest_offset = 0.0
        self._decode_ends: dict[int, float] = {}
        self._end = -inf  # the latest presentation end of any track

    def shift_packets(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        (packets,) = tee(packets, 1)
        for packet in packets:
            index = packet.stream_index
            if timing := self._read_timing(packet):
                if self._has_jumped(index, timing, self._offsets.setdefault(index, self._latest_offset)):
                    if self._has_jumped(index, timing, self._latest_offset):  # the first track to cross the jump
                        self._latest_offset = self._compute_offset(index, timing, tee(packets, 1)[0])
                    self._offsets[index] = self._latest_offset
                self._decode_ends[index] = timing.decode_time + timing.duration + self._offsets[index]
                self._end = max(self._end, timing.start + timing.duration + self._offsets[index])
            elif index in self._decode_ends:
                self._decode_ends[index] += self._read_duration(packet)
                self._end = max(self._end, self._decode_ends[index])
            if offset := self._offsets.get(index, self._latest_offset):
                shift = round(offset / self._time_bases[index])
                packet.pts = None if packet.pts is None else packet.pts + shift
                packet.dts = None if packet.dts is None else packet.dts + shift
            yield packet

    def _read_timing(self, packet: av.Packet) -> _Timing | None:
        start = packet.dts if packet.pts is None else packet.pts
        if start is None or packet.stream_index not in self._default_durations:
            return None
        time_base = self._time_bases[packet.stream_index]
        decode_time = start if packet.dts is None else packet.dts
        return _Timing(decode_time * time_base, start * time_base, self._read_duration(packet))

    def _read_duration(self, packet: av.Packet) -> float:
        index = packet.stream_index
        return (packet.duration or 0) * self._time_bases[index] or self._default_durations[index]

    def _has_jumped(self, index: int, timing: _Timing, offset: float) -> bool:
        # Compared with all tracks, because one that paused while the others continued has not jumped.
        return index in self._decode_ends and not (
            self._decode_ends[index] - _MAX_OVERLAP_SECONDS < timing.decode_time + offset < self._end + _MAX_GAP_SECONDS
        )

    def _compute_offset(self, first_index: int, first: _Timing, lookahead: Iterator[av.Packet]) -> float:
        """Return the offset that moves the earliest packet after the jump to the end of the latest one before it."""
        start, end = first.start, self._end
        crossed_indexes = {first_index}
        pending_ends: dict[int, float] = {}  # they count only if their track crosses the jump too
        for packet in islice(lookahead, _MAX_LOOKAHEAD_PACKETS):
            if not (timing := self._read_timing(packet)):
                continue
            index = packet.stream_index
            offset = self._offsets.get(index, self._latest_offset)
            if index not in crossed_indexes and not self._has_jumped(index, timing, offset):
                pending_ends[index] = max(pending_ends.get(index, end), timing.start + timing.duration + offset)
            elif abs(timing.start - first.start) < _MAX_GAP_SECONDS:
                crossed_indexes.add(index)
                start, end = min(start, timing.start), max(end, pending_ends.get(index, end))
                if index == first_index and timing.decode_time > first.decode_time + _LOOKAHEAD_SECONDS:
                    break
        return end - start
