"""`GopSkipper`: reaching a time in a video without seeking, so that the other tracks are still read whole."""

from fractions import Fraction

import av

from brushcam.media.timeline import to_fraction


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
