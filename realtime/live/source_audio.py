"""`SourceAudio`: the sound of a file or a stream, decoded in step with its frames."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction

import av

from brushcam.media.audio.pcm import PcmConverter, get_timestamp, shift_packet
from brushcam.media.reader import VideoReader

_MAX_PENDING_PACKETS = 6000  # about two minutes


def find_audio_stream(reader: VideoReader) -> av.AudioStream | None:
    """Return the stream that a player would choose. A broadcast may declare one that has no packets, and so no rate."""
    streams = reader.container.streams
    candidates = [stream for stream in streams.audio if stream.cctx and stream.cctx.rate]
    best = streams.best("audio")
    return next((stream for stream in candidates if stream is best), candidates[0] if candidates else None)


class SourceAudio:
    """A container stores audio ahead of its video. This holds it back, so that a recording can start at any frame.

    `offset` is added to the timestamps, in seconds.
    """

    def __init__(self, reader: VideoReader, offset: Fraction) -> None:
        self._stream = find_audio_stream(reader)
        self._offset = offset
        self._converter = PcmConverter()
        self._pending_packets: deque[av.Packet] = deque(maxlen=_MAX_PENDING_PACKETS)

    def add_packets(self, packets: Iterable[av.Packet]) -> None:
        """`packets` are the reader's, of any of its streams."""
        if (stream := self._stream) is None:
            return
        for packet in packets:
            if packet.stream and packet.stream.index == stream.index:
                with suppress(av.FFmpegError):  # a damaged packet becomes a short silence
                    for frame in stream.cctx.decode(packet):
                        converted = self._converter.convert_frame(frame)
                        self._pending_packets.extend(shift_packet(pcm, self._offset) for pcm in converted)

    def take_packets(self, end_timestamp: Fraction) -> list[av.Packet]:
        """Remove and return the PCM packets that start before `end_timestamp`."""
        packets = []
        while self._pending_packets and get_timestamp(self._pending_packets[0]) < end_timestamp:
            packets.append(self._pending_packets.popleft())
        return packets
