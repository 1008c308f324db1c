"""`SourceAudio`: the sound of a file or a stream, decoded in step with its frames."""

from collections import deque
from collections.abc import Iterable
from fractions import Fraction

import av

from brushcam.media.audio.pcm import PcmConverter, get_timestamp, shift_packet
from brushcam.media.reader import VideoReader

_MAX_PENDING_PACKETS = 6000  # about two minutes


class SourceAudio:
    """A container stores audio ahead of its video. This holds it back, so that a recording can start at any frame.

    `offset` is added to the timestamps, in seconds.
    """

    def __init__(self, reader: VideoReader, offset: Fraction) -> None:
        self._stream = reader.audio_stream
        self._offset = offset
        self._converter = PcmConverter()
        self._pending_packets: deque[av.Packet] = deque(maxlen=_MAX_PENDING_PACKETS)

    def add_packets(self, packets: Iterable[av.Packet]) -> None:
        """`packets` are the reader's, of any of its streams."""
        if (stream := self._stream) is None:
            return
        for packet in packets:
            if packet.stream and packet.stream.index == stream.index:
                converted = self._converter.decode_packet(stream, packet)
                self._pending_packets.extend(shift_packet(pcm, self._offset) for pcm in converted)

    def take_packets(self, end_timestamp: Fraction) -> list[av.Packet]:
        """Remove and return the PCM packets that start before `end_timestamp`."""
        packets = []
        while self._pending_packets and get_timestamp(self._pending_packets[0]) < end_timestamp:
            packets.append(self._pending_packets.popleft())
        return packets
