"""`Soundtrack`: the loudness of a video file's sound at each of its frames."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched

import av
import numpy as np

from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import InvalidArgumentError, wrap_errors
from brushcam.core.frame import Frame
from brushcam.media.audio.loudness import BANDS, STEP_SECONDS, LoudnessMeter, convert_to_mono
from brushcam.media.audio.pcm import SAMPLE_RATE, PcmConverter, count_samples, create_silence
from brushcam.media.reader import VideoReader
from brushcam.media.sequence_reader import SequenceReader

_BATCH_PACKET_COUNT = 32
_MAX_DRIFT_SAMPLES = SAMPLE_RATE // 100  # containers round timestamps
_END_MARGIN_SECONDS = 1  # in which the levels fall after the sound, and for the half interval after a range


@dataclass(frozen=True, eq=False)
class Soundtrack:
    levels: np.ndarray  # as `LoudnessMeter.add_samples` returns them, from the start of the source

    def get_level(self, band: str, frame: Frame) -> float:
        """A sound belongs to its nearest frame, as a keyframe does."""
        seconds = frame.timestamp + (1 / (2 * frame.position.frame_rate) if frame.position else 0)
        index = max(0, round(seconds / STEP_SECONDS))
        return float(self.levels[index, list(BANDS).index(band)]) if index < len(self.levels) else 0


def measure_soundtrack(reader: VideoReader | SequenceReader, token: CancellationToken) -> Soundtrack:
    """Read the source again from its start, so that no level depends on a range. Raises `BrushcamError`."""
    if not (isinstance(reader, VideoReader) and reader.audio_stream):
        raise InvalidArgumentError(f"{reader.name} has no sound for react to follow", "react")
    if not (reader.path and reader.path.is_file()):
        raise InvalidArgumentError("react reads the input twice, so it cannot be a pipe or a URL", "react")
    meter, blocks = LoudnessMeter(), []
    end_seconds = float(reader.timeline.requested_end - reader.first_timestamp) + _END_MARGIN_SECONDS
    for packets in batched(_align_packets(reader, end_seconds), _BATCH_PACKET_COUNT, strict=False):
        token.raise_if_cancelled()
        blocks.append(meter.add_samples(convert_to_mono(packets)))
    blocks.append(meter.add_samples(np.zeros(_END_MARGIN_SECONDS * SAMPLE_RATE)))
    return Soundtrack(np.concatenate(blocks))


def _align_packets(reader: VideoReader, end_seconds: float) -> Iterator[av.Packet]:
    """Yield consecutive PCM packets from time 0: gaps become silence, and overlaps are dropped."""
    position = 0
    first_pts = round(reader.first_timestamp * SAMPLE_RATE)
    for packet in _decode_packets(reader):
        pts = (packet.pts or 0) - first_pts
        if pts > end_seconds * SAMPLE_RATE:
            return
        while pts - position > _MAX_DRIFT_SAMPLES:
            yield create_silence(reader.first_timestamp, sample_count := min(pts - position, SAMPLE_RATE))
            position += sample_count
        if position - pts <= _MAX_DRIFT_SAMPLES:
            yield packet
            position += count_samples(packet)


def _decode_packets(reader: VideoReader) -> Iterator[av.Packet]:
    assert reader.audio_stream
    converter = PcmConverter()
    # `reader` reports any damage when it gets there.
    with (
        wrap_errors(f"cannot read {reader.name}", av.FFmpegError),
        av.open(f"file:{reader.path}") as container,
        suppress(av.FFmpegError),
    ):
        stream = container.streams[reader.audio_stream.index]
        assert isinstance(stream, av.AudioStream)
        for packet in reader.demux_packets(container):
            if packet.stream_index == stream.index:
                yield from converter.decode_packet(stream, packet)
