"""Detecting frames that a demuxer skips without an error.

A timestamp gap alone is normal at a variable frame rate, and declared durations are often wrong. So missing frames
are reported only where the file's bytes show damage too.
"""

import logging
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer

from brushcam.core.errors import DamagedSourceError
from brushcam.media.integrity.truncation import has_unread_data, has_zeroed_tail, is_finalized_mxf, is_truncated
from brushcam.media.integrity.zero_runs import count_zeroed_bytes
from brushcam.media.timeline import OutputTimeline

_MAX_PADDING_BYTES = 1024  # between one packet and the next
_CONTIGUOUS_FORMATS = ("matroska,webm", "flv")  # their demuxers resynchronize after damage
_DURATION_TOLERANCE_SECONDS = 0.002
_PIPE_TOLERANCE_SECONDS = 1

logger = logging.getLogger(__name__)


class DamageDetector:
    """Observes every packet and output frame. `path` is None unless the source is a regular file."""

    def __init__(
        self, name: str, path: Path | None, stream: av.VideoStream, timeline: OutputTimeline, may_jump: bool
    ) -> None:
        self._name = name
        self._path = path
        self._stream = stream
        self._timeline = timeline
        self._may_jump = may_jump
        self._format_name = stream.container.format.name
        self._declared_seconds = (cast(InputContainer, stream.container).duration or 0) / av.time_base
        self.undecodable_count = self._corrupt_count = 0
        self._is_last_packet_corrupt = self._has_skipped_bytes = self._is_skipping = False
        self._first_position: int | None = None
        self._end_position = self._video_packet_count = 0
        self._packet_end_seconds = self._gap_seconds = self._max_gap_seconds = 0.0
        self._frame_end: Fraction | None = None
        # AVI has no timestamps, so a lost frame leaves no gap, but it remains in the index.
        index_entries = stream.index_entries if self._format_name == "avi" else ()
        self._unread_positions = {entry.pos for entry in index_entries if entry.size}

    @property
    def end_seconds(self) -> float:
        """The output time at which the latest frame ends."""
        return float(self._frame_end or 0)

    def add_packet(self, packet: av.Packet) -> None:
        if not packet.size:
            return
        if packet.stream is self._stream:
            self._corrupt_count += self._is_last_packet_corrupt
            self._is_last_packet_corrupt = packet.is_corrupt
            self._video_packet_count += 1
        if (pts := packet.dts if packet.pts is None else packet.pts) is not None:
            end_seconds = (pts + (packet.duration or 0)) * float(packet.time_base)
            self._packet_end_seconds = max(self._packet_end_seconds, end_seconds)
        if packet.pos is None:
            return
        if self._first_position is None:
            self._first_position = packet.pos
        elif self._format_name in _CONTIGUOUS_FORMATS and packet.pos > self._end_position + _MAX_PADDING_BYTES:
            self._has_skipped_bytes = True
        side_data_bytes = sum(side_data.data_size for side_data in packet.iter_sidedata())  # such as VP9's alpha
        # Laced Matroska packets share one position.
        position = max(packet.pos, self._end_position) if self._format_name in _CONTIGUOUS_FORMATS else packet.pos
        self._end_position = position + packet.size + side_data_bytes
        self._unread_positions -= {packet.pos, packet.pos - 8}  # an entry points at the 8-byte chunk header

    def add_frame(self, time: Fraction, duration: Fraction, is_corrupt: bool) -> None:
        if not self._is_skipping:
            self._add_gap(time, duration / 2)
        self._is_skipping = False
        self._frame_end = time + duration
        # A broadcast starts and ends mid-frame, and flags its lost data on packets instead.
        self._corrupt_count += is_corrupt and not self._may_jump

    def skip_frames(self) -> None:
        """The frames before the next one are omitted on purpose, so they are no gap."""
        self._is_skipping = True

    def report_damage(self, is_trimmed: bool) -> None:
        """Raise if frames are known to be lost, and warn if they may be. `is_trimmed`: the duration limit was met."""
        if is_trimmed:
            self._add_gap(Fraction(self._timeline.end) - self._timeline.origin, Fraction(_DURATION_TOLERANCE_SECONDS))
        # Muxers disagree on whether the duration counts from zero or from the first packet: assume the earlier end.
        shortfall_seconds = 0 if is_trimmed else self._declared_seconds - self._packet_end_seconds
        if self._path and not is_trimmed and self._is_end_missing(self._path, shortfall_seconds):
            amount = f", and {shortfall_seconds:.1f} s is missing" if shortfall_seconds >= 0.05 else ""
            raise DamagedSourceError(
                f"{self._name} is damaged or truncated: it stops at {self.end_seconds:.1f} s{amount}"
            )
        # Broadcast streams have no defined end, so they normally stop mid-packet.
        is_cut_off = self._is_last_packet_corrupt and not (self._may_jump or is_trimmed)
        if lost_count := max(self.undecodable_count + self._count_unread_frames(is_trimmed), is_cut_off):
            raise DamagedSourceError(
                f"{self._name} is damaged: {lost_count} frames are missing or could not be decoded"
            )
        if amounts := self._describe_possible_loss(is_trimmed, shortfall_seconds):
            logger.warning("%s is damaged, and frames may be missing (%s)", self._name, ", ".join(amounts))

    def _add_gap(self, time: Fraction, tolerance: Fraction) -> None:
        # With a start offset, the frame that spans it is clipped to zero, so a later first frame is a gap.
        previous_end = self._frame_end or (0 if self._timeline.start else time)
        if time - previous_end > tolerance:
            self._gap_seconds += float(time - previous_end)
            self._max_gap_seconds = max(self._max_gap_seconds, float(time - previous_end))

    def _is_end_missing(self, path: Path, shortfall_seconds: float) -> bool:
        is_short = shortfall_seconds > _DURATION_TOLERANCE_SECONDS
        return is_truncated(path, self._format_name) or (
            has_unread_data(path, self._format_name, self._end_position + _MAX_PADDING_BYTES, is_short)
            or (is_short and self._format_name in (*_CONTIGUOUS_FORMATS, "avi") and has_zeroed_tail(path))
        )

    def _count_unread_frames(self, is_trimmed: bool) -> int:
        is_whole_file = not (is_trimmed or self._timeline.start)
        if self._format_name == "mxf" and is_whole_file and self._path and is_finalized_mxf(self._path):
            return max(0, (self._stream.duration or 0) - self._video_packet_count)  # the time base is one frame
        first = (self._first_position or 0) if self._timeline.start else 0
        return sum(
            first <= position and (not is_trimmed or position < self._end_position)
            for position in self._unread_positions
        )

    def _describe_possible_loss(self, is_trimmed: bool, shortfall_seconds: float) -> list[str]:
        amounts = [f"{self._corrupt_count} corrupt frames"] if self._corrupt_count else []
        if self._path:
            start = self._first_position or 0
            end = self._end_position if is_trimmed else None
            # MPEG-PS may be stuffed with zeros.
            is_suspect = (
                self._format_name != "mpeg" or self._gap_seconds or (not is_trimmed and has_zeroed_tail(self._path))
            )
            if is_suspect and (byte_count := count_zeroed_bytes(self._path, self._format_name, start, end)):
                amounts.append(f"{byte_count} zeroed bytes")
        # Only a finalized Matroska file has this tag: the duration in a streamed header is an estimate.
        elif (
            "DURATION" in self._stream.metadata and shortfall_seconds > _PIPE_TOLERANCE_SECONDS + self._max_gap_seconds
        ):
            amounts.append(f"{shortfall_seconds:.1f} s at the end")
        if self._gap_seconds and (amounts or self._has_skipped_bytes):
            amounts.append(f"up to {self._gap_seconds:.2f} s of gaps")
        return amounts
