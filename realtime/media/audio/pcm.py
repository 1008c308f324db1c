"""Uncompressed audio, as live sources deliver it: packets of 48 kHz 16-bit stereo that belong to no stream."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer

from brushcam.media.audio.tracks import Track
from brushcam.media.filters import FilterChain
from brushcam.media.timeline import to_fraction

SAMPLE_RATE = 48_000
_TIME_BASE = Fraction(1, SAMPLE_RATE)
_FORMAT = "s16"
_LAYOUT = "stereo"
_BYTES_PER_SAMPLE = 4  # of both channels
_BIT_RATE = 160_000
# Follows the timestamps: by resampling up to 0.5% for a drifting clock, and by silence or a cut beyond 10 ms.
_ALIGNMENT_FILTER = "aresample=async=240:min_hard_comp=0.01:first_pts=0"


def create_packet(data: bytes, timestamp: Fraction) -> av.Packet:
    packet = av.Packet(data)
    packet.time_base = _TIME_BASE
    packet.pts = round(timestamp * SAMPLE_RATE)
    return packet


def create_silence(timestamp: Fraction, sample_count: int = 1) -> av.Packet:
    return create_packet(bytes(sample_count * _BYTES_PER_SAMPLE), timestamp)


def get_timestamp(packet: av.Packet) -> Fraction:
    return (packet.pts or 0) * _TIME_BASE


def count_samples(packet: av.Packet) -> int:
    return packet.size // _BYTES_PER_SAMPLE


def shift_packet(packet: av.Packet, seconds: Fraction) -> av.Packet:
    """Return a copy that is `seconds` later."""
    return create_packet(bytes(packet), get_timestamp(packet) + seconds)


class PcmConverter:
    """Converts audio of any format, rate and layout, which may change between frames."""

    def __init__(self) -> None:
        self._source_format: object = None
        self._resampler = av.AudioResampler()

    def decode_packet(self, stream: av.AudioStream, packet: av.Packet) -> Iterator[av.Packet]:
        """A damaged packet gives nothing, which is a short silence."""
        with suppress(av.FFmpegError):
            for frame in stream.cctx.decode(packet):
                yield from self.convert_frame(frame)

    def convert_frame(self, frame: av.AudioFrame) -> Iterator[av.Packet]:
        """`frame` needs a `pts` and a `time_base`."""
        source_format = frame.format.name, frame.layout.name, frame.rate
        if source_format != self._source_format:
            self._source_format = source_format
            self._resampler = av.AudioResampler(_FORMAT, _LAYOUT, SAMPLE_RATE)
        for converted in self._resampler.resample(frame):
            yield create_packet(
                converted.to_ndarray().tobytes(), (converted.pts or 0) * to_fraction(converted.time_base)
            )


class PcmTrack(Track):
    """Encodes continuous audio from time 0, with each packet at its timestamp. Packets that come too late are cut."""

    def __init__(self, output: OutputContainer, encoder: str) -> None:
        options = {"aac_coder": "fast"} if encoder == "aac" else {}  # a third of the default's processor time
        stream = output.add_stream(encoder, SAMPLE_RATE, options, layout=_LAYOUT, bit_rate=_BIT_RATE)
        assert isinstance(stream, av.AudioStream)
        super().__init__(stream)
        self._encoder = stream.cctx
        self._chain = FilterChain(
            f"abuffer=sample_rate={SAMPLE_RATE}:sample_fmt={_FORMAT}:channel_layout={_LAYOUT}:time_base={_TIME_BASE}",
            _ALIGNMENT_FILTER,
            "abuffersink",
        )
        self._end_pts = 0

    def _convert_packet(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        if packet is None:
            yield from self._encode_frame(None)
            yield from self._encoder.encode(None)
            return
        while (packet.pts or 0) - self._end_pts > SAMPLE_RATE:  # the filter would allocate a whole gap at once
            yield from self._encode_packet(create_silence(self._end_pts * _TIME_BASE, SAMPLE_RATE))
        yield from self._encode_packet(packet)

    def _encode_packet(self, packet: av.Packet) -> Iterator[av.Packet]:
        frame = av.AudioFrame.from_ndarray(np.frombuffer(bytes(packet), np.int16)[None], _FORMAT, _LAYOUT)
        frame.rate, frame.time_base, frame.pts = SAMPLE_RATE, _TIME_BASE, packet.pts
        end_pts = (packet.pts or 0) + frame.samples
        if end_pts > self._end_pts:
            self._end_pts = end_pts
            yield from self._encode_frame(frame)

    def _encode_frame(self, frame: av.AudioFrame | None) -> Iterator[av.Packet]:
        for aligned in self._chain(frame):
            yield from self._encoder.encode(aligned)
