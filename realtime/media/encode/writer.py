"""Writing a video container."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from fractions import Fraction
from pathlib import Path

import av

from brushcam.core.cancellation import block_forced_exit
from brushcam.core.errors import wrap_errors
from brushcam.core.files import get_standard_descriptor
from brushcam.core.frame import Size
from brushcam.media.audio.pcm import PcmTrack
from brushcam.media.audio.tracks import add_tracks
from brushcam.media.encode.alpha import AlphaFlattener
from brushcam.media.encode.encoder import VideoEncoder
from brushcam.media.formats import DEFAULT_QUALITY, PRORES_CODECS, choose_codec, choose_format
from brushcam.media.images.animation import get_loop_options
from brushcam.media.metadata.spherical import prepare_spherical_metadata
from brushcam.media.metadata.timecode import read_timecode
from brushcam.media.protocols import Chunk
from brushcam.media.reader import VideoReader
from brushcam.media.sequence_reader import SequenceReader

_FILE_MUXER_OPTIONS = {"mp4": {"movflags": "+faststart"}, "mov": {"movflags": "+faststart"}}
# Flushed in short, complete fragments, so that the file can be decoded even if the process is killed.
_FRAGMENTS = {"movflags": "+hybrid_fragmented+delay_moov", "frag_duration": "500000", "flush_packets": "1"}
_CLUSTERS = {"cluster_time_limit": "500", "flush_packets": "1"}
_GIF = {"flush_packets": "1"}
STREAMING_MUXER_OPTIONS = {"mp4": _FRAGMENTS, "mov": _FRAGMENTS, "matroska": _CLUSTERS, "webm": _CLUSTERS, "gif": _GIF}
_PCM_TRACK_INDEX = -1  # its packets belong to no stream

logger = logging.getLogger(__name__)


class VideoWriter:
    """The `MediaSink` for `path`, or for Matroska on standard output if that is None. Messages use `name`.

    The header is written here, so that an unusable container or encoder raises `BrushcamError` before any frame.
    `source` decides the default codec and whether alpha is stored. It supplies the metadata, and with `copies_tracks`
    the other tracks.
    `encoder_name` is as `VideoEncoder` takes it.
    With `has_pcm_audio`, the packets of `media.pcm` become an audio track, if the container can hold one.
    """

    def __init__(
        self,
        path: Path | None,
        name: str,
        size: Size,
        frame_rate: Fraction,
        *,
        codec: str | None = None,
        quality: int = DEFAULT_QUALITY,
        source: VideoReader | SequenceReader | None = None,
        live: bool = False,
        keep_location: bool = False,
        encoder_name: str | None = None,
        has_pcm_audio: bool = False,
        copies_tracks: bool = True,
    ) -> None:
        self._name = name
        self.frame_count = 0
        self._is_closed = False
        self._flattener = AlphaFlattener(name, source)
        self._insert_metadata = None
        self._tracks = {}
        container = choose_format(path.suffix if path else ".mkv", codec, quality, live)
        video_source = source if isinstance(source, VideoReader) else None
        source_codec = video_source.codec if video_source else None
        has_alpha = bool(container.alpha_codecs and source and source.has_alpha)
        if codec is None and source_codec in PRORES_CODECS and container.muxer == "mp4":
            logger.info("%s: MP4 cannot hold ProRes, so it is H.264 (.mov keeps ProRes)", name)
        codec = choose_codec(container, codec, source_codec, has_alpha)
        has_alpha &= codec in container.alpha_codecs
        options = (STREAMING_MUXER_OPTIONS if live or not path else _FILE_MUXER_OPTIONS).get(container.muxer, {})
        options = options | get_loop_options(container.muxer, video_source.play_count if video_source else 0)
        address = f"file:{path}" if path else f"pipe:{get_standard_descriptor('output')}"
        with wrap_errors(f"cannot write {name}", av.FFmpegError, ValueError), ExitStack() as stack:
            self._output = stack.enter_context(av.open(address, "w", container.muxer, options))
            self.encoder = VideoEncoder(self._output, codec, quality, size, frame_rate, live, has_alpha, encoder_name)
            if video_source:
                self._tracks = add_tracks(self._output, container, video_source, keep_location) if copies_tracks else {}
                stream = self.encoder.stream
                if not container.is_animation and (timecode := read_timecode(video_source)):
                    stream.metadata["timecode"] = timecode
                self._insert_metadata = prepare_spherical_metadata(video_source, stream, container.muxer, size, path)
            if has_pcm_audio and container.audio_encoder:
                self._tracks[_PCM_TRACK_INDEX] = PcmTrack(self._output, container.audio_encoder)
            self._output.start_encoding()
            stack.pop_all()
        self._exit_stack = ExitStack()
        if path:  # the file cannot be decoded until it is finalized
            self._exit_stack.enter_context(block_forced_exit())

    def write(self, chunk: Chunk) -> None:
        with self._wrap_write_errors():
            for packet in chunk.packets:
                if track := self._tracks.get(packet.stream.index if packet.stream else _PCM_TRACK_INDEX):
                    # A corrupt packet causes only a short silence, so it is skipped.
                    with suppress(av.InvalidDataError):
                        self._mux_packets(track.remux_packet(packet))
            if frame := chunk.frame:
                frame = frame if self.encoder.has_alpha else self._flattener.flatten_frame(frame)
                self._mux_packets(self.encoder.encode_frame(frame))
                self.frame_count += 1

    def close(self, timeout_seconds: float = float("inf")) -> None:
        """Finalize the file. Frames that the encoder has not returned after `timeout_seconds` are dropped."""
        if self._is_closed:
            return
        self._is_closed = True
        with self._wrap_write_errors(), self._exit_stack:
            with self._output:
                self._finish_streams(timeout_seconds)
            if self._insert_metadata:
                self._insert_metadata()
        if self.encoder.dropped_count:
            logger.warning(
                "%s: GIF plays at 50 fps at most, so %d frames are dropped", self._name, self.encoder.dropped_count
            )

    def _wrap_write_errors(self) -> AbstractContextManager[None]:
        return wrap_errors(f"cannot write {self._name}", av.FFmpegError)

    def _mux_packets(self, packets: Iterable[av.Packet]) -> None:
        self._output.mux(list(packets))

    def _flush_until(self, timeout_seconds: float) -> Iterator[av.Packet]:
        deadline = time.monotonic() + timeout_seconds
        for packet in self.encoder.flush():
            yield packet
            if time.monotonic() > deadline:
                return

    def _finish_streams(self, timeout_seconds: float) -> None:
        self._mux_packets(self._flush_until(timeout_seconds))
        for track in self._tracks.values():
            self._mux_packets(track.remux_packet(None))
