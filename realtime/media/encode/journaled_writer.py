"""`JournaledWriter`: writing a video so that another process can continue it.

No encoder uses B-frames, so the first N packets are exactly the first N frames, and a new encoder can append to them.
Audio and subtitles are never joined: each run converts them from the beginning of the source.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from fractions import Fraction
from math import inf
from pathlib import Path

import av
from av.bitstream import BitStreamFilterContext
from av.container import OutputContainer
from av.stream import Stream

from brushcam.core.errors import BrushcamError
from brushcam.media.encode.writer import STREAMING_MUXER_OPTIONS, VideoWriter
from brushcam.media.journal import PacketJournal, StoredPacket

_VIDEO_INDEX = 0


class _Interleaver:
    """Muxes to `streams`, by the packets' stream index, and merges `video_packets` in by time."""

    def __init__(
        self,
        output: OutputContainer,
        streams: dict[int, Stream],
        video_packets: Iterator[StoredPacket],
        is_fragmented: bool = False,
    ) -> None:
        self._output = output
        self._streams = streams
        self._video_packets = video_packets
        # MPEG-TS has AAC with ADTS headers, which the MP4 muxer removes by itself only if it is not fragmenting.
        self._adts_filters = {
            index: BitStreamFilterContext("aac_adtstoasc", stream)
            for index, stream in streams.items()
            if is_fragmented and stream.cctx and stream.cctx.codec.canonical_name == "aac" and not stream.cctx.extradata
        }
        self._next_video_packet = next(video_packets, None)

    def mux_packet(self, packet: StoredPacket) -> None:
        if packet.stream_index == _VIDEO_INDEX:
            self.mux_video_until(inf)
            self._write_packet(packet)
            return
        self.mux_video_until(packet.time)
        with suppress(av.InvalidDataError):  # a corrupt packet causes only a short silence
            self._write_packet(packet)

    def mux_video_until(self, time: Fraction | float) -> None:
        while self._next_video_packet and self._next_video_packet.time <= time:
            packet, self._next_video_packet = self._next_video_packet, next(self._video_packets, None)
            self._write_packet(packet)

    def _write_packet(self, stored: StoredPacket) -> None:
        if stream := self._streams.get(stored.stream_index):
            packet = stored.to_packet()
            packet.stream = stream
            adts_filter = self._adts_filters.get(stored.stream_index)
            self._output.mux(adts_filter.filter(packet) if adts_filter else packet)


class JournaledWriter(VideoWriter):
    """Stores packets in journals, and muxes them to `path` in `close`.

    Meanwhile the video and the audio also go to a preview file, which can be decoded even if the process is killed.
    Call `open_journals` and then `open_preview` before anything is written.
    """

    has_preview = False  # `close` empties the preview first, so that no more than two copies are ever on the disk

    def open_journals(self, video_path: Path, tracks_path: Path, frame_count: int) -> None:
        """Continue after the first `frame_count` packets at `video_path`. `tracks_path` is replaced."""
        with self._wrap_write_errors():
            self._video_journal = self._exit_stack.enter_context(closing(PacketJournal(video_path, frame_count)))
            self._track_journal = self._exit_stack.enter_context(closing(PacketJournal(tracks_path)))

    def open_preview(self, path: Path) -> None:
        muxer = self.muxer
        with self._wrap_write_errors():
            self._preview_path = path
            self._preview_output = output = av.open(f"file:{path}", "w", muxer, STREAMING_MUXER_OPTIONS[muxer])
            templates = [self.encoder.stream, *self._output.streams.audio]
            streams = {stream.index: output.add_stream_from_template(stream, opaque=True) for stream in templates}
            earlier_packets = self._video_journal.read_packets(self.stored_frame_count)
            self._preview = _Interleaver(output, streams, earlier_packets, is_fragmented=muxer in ("mp4", "mov"))
        self.has_preview = True

    @property
    def muxer(self) -> str:
        return self._output.format.name

    @property
    def stored_frame_count(self) -> int:
        """The frames that the encoder has returned, including those of earlier runs."""
        return self._video_journal.packet_count

    def write_encoded_frame(self, packet: StoredPacket) -> None:
        """Append a frame from another encoder, whose `header_digest` must equal that of `encoder`."""
        with self._wrap_write_errors():
            self._store_packet(packet)

    def flush_encoder(self) -> None:
        """Store the remaining frames. No more can be written."""
        with self._wrap_write_errors():
            self._mux_packets(self.encoder.flush())

    def sync_frames(self) -> None:
        with self._wrap_write_errors():
            self._video_journal.sync_file()

    def abort(self, timeout_seconds: float) -> None:
        """Finalize the preview instead of `path`, as far as the disk allows."""
        if self._is_closed:
            return
        self._is_closed = True
        with self._exit_stack, suppress(av.FFmpegError, OSError, BrushcamError), self._output:
            if self.has_preview:
                with self._preview_output:
                    self._preview.mux_video_until(inf)
                    for packet in self._flush_until(timeout_seconds):
                        self._preview.mux_packet(StoredPacket.from_packet(packet))

    def _mux_packets(self, packets: Iterable[av.Packet]) -> None:
        for packet in packets:
            self._store_packet(StoredPacket.from_packet(packet))

    def _store_packet(self, packet: StoredPacket) -> None:
        journal = self._video_journal if packet.stream_index == _VIDEO_INDEX else self._track_journal
        journal.append_packet(packet)
        self._preview.mux_packet(packet)

    def _finish_streams(self, timeout_seconds: float) -> None:
        with self._preview_output:
            super()._finish_streams(timeout_seconds)
        self._mux_journals()

    def _mux_journals(self) -> None:
        self.has_preview = False
        self._preview_path.write_bytes(b"")
        streams = {stream.index: stream for stream in self._output.streams}
        interleaver = _Interleaver(self._output, streams, self._video_journal.read_packets(self.stored_frame_count))
        for packet in self._track_journal.read_packets(self._track_journal.packet_count):
            interleaver.mux_packet(packet)
        interleaver.mux_video_until(inf)
