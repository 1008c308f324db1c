"""Reaching a time by demuxing, where a seek would miss clock jumps or the packets of other tracks."""

from collections.abc import Iterator
from fractions import Fraction

import av

from brushcam.media.timeline import to_fraction


def seek_by_demuxing(packets: Iterator[av.Packet], stream: av.VideoStream, time: Fraction) -> Iterator[av.Packet]:
    """Yield every track's packets from the last keyframe of `stream` at or before `time`."""
    target = time // to_fraction(stream.time_base)
    held_packets: list[av.Packet] = []
    for packet in packets:
        is_video = packet.stream is stream
        if is_video and packet.is_keyframe and packet.pts is not None and packet.pts <= target:
            held_packets.clear()
        held_packets.append(packet)
        if is_video and packet.dts is not None and packet.dts > target:
            break
    yield from held_packets
    held_packets.clear()
    yield from packets


class GopSkipper:
    """Drops the groups of pictures before the one that contains `timestamp`, which is in the container's seconds."""

    def __init__(self, timestamp: Fraction | float) -> None:
        self._timestamp = timestamp
        self._held_packets: list[av.Packet] = []  # from the latest keyframe on
        self._has_arrived = False

    def select_packets(self, packet: av.Packet) -> list[av.Packet]:
        """Return the packets to decode now. If there are several, the decoder must restart at the first."""
        self._has_arrived |= packet.pts is None or packet.pts * to_fraction(packet.time_base) >= self._timestamp
        if self._has_arrived:
            packets, self._held_packets = [*self._held_packets, packet], []
            return packets
        if packet.is_keyframe:
            self._held_packets = []
        elif not self._held_packets:
            return [packet]
        self._held_packets.append(packet)
        return []
