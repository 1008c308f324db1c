"""Scanning the timestamps of an MPEG-TS file with NumPy, which is many times faster than demuxing it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from brushcam.media.decode.clock_jumps import MAX_GAP_SECONDS, MAX_OVERLAP_SECONDS

_PACKET_BYTES = 188
_STRIDES = (188, 192, 204)  # plain, M2TS, and with error correction
_SYNC_BYTE = 0x47
_SYNC_CHECK_COUNT = 16
_BLOCK_PACKET_COUNT = 1 << 14
_PAYLOAD_START_FLAG = 0x400000
_ADAPTATION_FIELD_FLAG = 0x20
_PES_PREFIX = (0, 0, 1)
_PES_HEADER_BYTES = 9
_TIMESTAMP_BYTES = 5
_TICKS_PER_SECOND = 90_000
_UNREADABLE = -np.inf


class ContinuousSpan(NamedTuple):
    positions: np.ndarray  # the byte offset of each video PES packet
    elapsed_seconds: np.ndarray  # their decoding times, from the first
    end_position: int


def scan_continuous_span(path: Path, position: int, pids: list[int], max_seconds: float) -> ContinuousSpan:
    """Read from `position` until the clock of one of `pids` may jump, or for `max_seconds`. `pids[0]` is the video.

    The thresholds are stricter than those of `ClockJumpRemover`. A loss of packet alignment also ends the span.
    """
    video_positions, video_times = [np.empty(0, np.int64)], [np.empty(0)]
    previous_times: dict[int, float] = {}
    start_time = None
    for positions, packet_pids, times, block_end in _read_blocks(path, position):
        is_video = packet_pids == pids[0]
        if start_time is None and is_video.any():
            start_time = times[is_video][0]
        is_end = is_video & (times > (start_time or 0) + max_seconds)
        for pid in pids:
            if (indexes := np.flatnonzero(packet_pids == pid)).size:
                with np.errstate(invalid="ignore"):
                    steps = np.diff(times[indexes], prepend=previous_times.get(pid, times[indexes[0]]))
                is_end[indexes] |= ~((steps > -MAX_OVERLAP_SECONDS / 2) & (steps < MAX_GAP_SECONDS / 2))
                previous_times[pid] = times[indexes[-1]]
        position = int(positions[is_end][0]) if is_end.any() else block_end
        is_video &= positions < position
        video_positions.append(positions[is_video])
        video_times.append(times[is_video])
        if is_end.any():
            break
    return ContinuousSpan(np.concatenate(video_positions), np.concatenate(video_times) - (start_time or 0), position)


def _read_blocks(path: Path, position: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, int]]:
    """Yield the positions, PIDs and decoding times of each block's PES packets, and its end, while aligned."""
    with path.open("rb") as file:
        file.seek(position)
        if not (alignment := _find_alignment(file.read((_SYNC_CHECK_COUNT + 1) * max(_STRIDES)))):
            return
        offset, stride = alignment
        position = file.seek(position + offset)
        buffer = np.empty((_BLOCK_PACKET_COUNT, stride), np.uint8)
        packet_count = _BLOCK_PACKET_COUNT
        while packet_count == _BLOCK_PACKET_COUNT:
            headers = buffer[: file.readinto(buffer.data) // stride].view(">u4")[:, 0].astype(np.uint32)
            is_misaligned = headers >> 24 != _SYNC_BYTE
            packet_count = int(is_misaligned.argmax()) if is_misaligned.any() else len(headers)
            indexes, times = _read_timestamps(buffer, headers[:packet_count])
            block_end = position + packet_count * stride
            yield position + indexes * stride, headers[indexes] >> 8 & 0x1FFF, times, block_end
            position = block_end


def _find_alignment(data: bytes) -> tuple[int, int] | None:
    """Return the offset of the first sync byte, and the stride."""
    expected = bytes([_SYNC_BYTE]) * _SYNC_CHECK_COUNT
    candidates = ((offset, stride) for stride in _STRIDES for offset in range(stride))
    return next(((offset, stride) for offset, stride in candidates if data[offset::stride].startswith(expected)), None)


def _read_timestamps(packets: np.ndarray, headers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indexes of the packets that start a PES packet with a timestamp, and its DTS, or else its PTS."""
    indexes = np.flatnonzero(headers & _PAYLOAD_START_FLAG)
    offsets = np.where(headers[indexes] & _ADAPTATION_FIELD_FLAG, packets[indexes, 4].astype(np.int64) + 5, 4)

    def read_bytes(starts: np.ndarray, count: int) -> np.ndarray:
        columns = np.minimum(starts[:, None] + np.arange(count), _PACKET_BYTES - 1)
        return packets[indexes[:, None], columns].astype(np.int64).T

    pes_header = read_bytes(offsets, _PES_HEADER_BYTES)
    has_pts, has_dts = pes_header[7] >> 7, pes_header[7] >> 6 & 1
    offsets += _PES_HEADER_BYTES + _TIMESTAMP_BYTES * has_dts
    field = read_bytes(offsets, _TIMESTAMP_BYTES)
    ticks = (field[0] >> 1 & 7) << 30 | field[1] << 22 | field[2] >> 1 << 15 | field[3] << 7 | field[4] >> 1
    is_readable = (offsets + _TIMESTAMP_BYTES <= _PACKET_BYTES) & (pes_header[:3].T == _PES_PREFIX).all(axis=1)
    is_kept = (has_pts == 1) | ~is_readable
    return indexes[is_kept], np.where(is_readable, ticks / _TICKS_PER_SECOND, _UNREADABLE)[is_kept]
