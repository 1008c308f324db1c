"""Reaching a time by demuxing, where a seek would miss clock jumps or the packets of other tracks."""

from fractions import Fraction

import av

from brushcam.media.timeline import to_fraction


class GopSkipper:
    """Drops the groups of pictures of `stream` before the one that contains `time`, on the source's clock."""

    def __init__(self, stream: av.VideoStream, time: Fraction | float) -> None:
        self._target = float(time / to_fraction(stream.time_base))
        self._held_packets: list[av.Packet] = []  # from the latest keyframe on
        self._has_arrived = False

    def select_packets(self, packet: av.Packet) -> list[av.Packet]:
        """Return the packets to decode now. If there are several, the decoder must restart at the first."""
        is_late = packet.pts is not None and packet.pts > self._target
        self._has_arrived |= is_late or not packet.size
        if self._has_arrived:
            packets, self._held_packets = [*self._held_packets, packet], []
            return packets
        if packet.is_keyframe and packet.pts is not None:
            self._held_packets = []
        elif not self._held_packets:
            return [packet]
        self._held_packets.append(packet)
        return []
