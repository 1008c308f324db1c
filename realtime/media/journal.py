"""Encoded packets outside a container: as plain values, and in an append-only file."""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO, Self

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from brushcam.core.errors import UnresumableError
from brushcam.core.files import RESTART_ADVICE, sync_descriptor
from brushcam.media.timeline import to_fraction

_NO_TIMESTAMP = -(2**63)
_RECORD_HEADER = struct.Struct("<II")  # the size and the CRC-32 of the rest
# Stream index, keyframe flag, pts, dts, duration, time base, and the number of side data entries before the payload.
_PACKET_HEADER = struct.Struct("<H?qqqIIB")
_SIDE_DATA_HEADER = struct.Struct("<BI")  # the sizes of the type's name and of the data


@dataclass(frozen=True)
class StoredPacket:
    """A copy of an `av.Packet` that can be pickled, and muxed more than once."""

    data: bytes
    stream_index: int = 0
    is_keyframe: bool = True
    pts: int | None = None
    dts: int | None = None
    duration: int = 0
    time_base: Fraction = Fraction(1)
    side_data: tuple[tuple[Any, bytes], ...] = ()  # by the name of each type

    @property
    def time(self) -> Fraction:
        return (self.pts or 0) * self.time_base

    @classmethod
    def from_packet(cls, packet: av.Packet) -> Self:
        side_data = ((entry.data_type, bytes(entry)) for entry in packet.iter_sidedata())
        return cls(
            bytes(packet),
            packet.stream_index,
            packet.is_keyframe,
            packet.pts,
            packet.dts,
            packet.duration or 0,
            to_fraction(packet.time_base),
            tuple(entry for entry in side_data if entry[0] != "quality_stats"),  # which no muxer stores
        )

    def to_packet(self) -> av.Packet:
        packet: av.Packet = av.Packet(len(self.data))  # allocated with the padding that parsers read into
        packet.update(self.data)
        packet.is_keyframe = self.is_keyframe
        packet.pts = self.pts
        packet.dts = self.dts
        packet.duration = self.duration
        packet.time_base = self.time_base
        for name, data in self.side_data:
            entry = PacketSideData(packet_sidedata_type_from_literal(name), len(data))  # type: ignore[call-arg]
            entry.update(data)
            packet.set_sidedata(entry)
        return packet


class PacketJournal:
    """Opens or creates `path`, and keeps its first `packet_count` packets. Raises `BrushcamError` if it has fewer."""

    def __init__(self, path: Path, packet_count: int = 0) -> None:
        self._path = path
        self.packet_count = packet_count
        path.touch()
        with path.open("r+b") as file:
            for _ in range(packet_count):
                file.seek(self._read_record_header(file)[0], os.SEEK_CUR)
            if file.tell() > path.stat().st_size:
                raise self._create_damage_error()
            file.truncate()
        self._file = path.open("ab")

    def append_packet(self, packet: StoredPacket) -> None:
        record = _serialize_packet(packet)
        self._file.write(_RECORD_HEADER.pack(len(record), zlib.crc32(record)) + record)
        self.packet_count += 1

    def read_packets(self, packet_count: int) -> Iterator[StoredPacket]:
        """Yield the first `packet_count` packets. Raises `BrushcamError` for one whose checksum is wrong."""
        self._file.flush()
        with self._path.open("rb") as file:
            for _ in range(packet_count):
                size, checksum = self._read_record_header(file)
                if zlib.crc32(record := file.read(size)) != checksum:
                    raise self._create_damage_error()
                yield _parse_packet(record)

    def sync_file(self) -> None:
        """Make the packets survive a power cut."""
        self._file.flush()
        sync_descriptor(self._file.fileno())

    def close(self) -> None:
        with suppress(OSError):  # it repeats a failed write, and what was synced is safe
            self._file.close()

    def _read_record_header(self, file: BinaryIO) -> tuple[int, int]:
        size, checksum = _RECORD_HEADER.unpack(file.read(_RECORD_HEADER.size).ljust(_RECORD_HEADER.size, b"\0"))
        if size < _PACKET_HEADER.size:
            raise self._create_damage_error()
        return size, checksum

    def _create_damage_error(self) -> UnresumableError:
        return UnresumableError(f"{self._path} is damaged: {RESTART_ADVICE}")


def _serialize_packet(packet: StoredPacket) -> bytes:
    timestamps = (_NO_TIMESTAMP if value is None else value for value in (packet.pts, packet.dts))
    header = _PACKET_HEADER.pack(
        packet.stream_index,
        packet.is_keyframe,
        *timestamps,
        packet.duration,
        *packet.time_base.as_integer_ratio(),
        len(packet.side_data),
    )
    side_data = (_SIDE_DATA_HEADER.pack(len(name), len(data)) + name.encode() + data for name, data in packet.side_data)
    return b"".join([header, *side_data, packet.data])


def _parse_packet(record: bytes) -> StoredPacket:
    index, is_keyframe, pts, dts, duration, numerator, denominator, entry_count = _PACKET_HEADER.unpack_from(record)
    offset = _PACKET_HEADER.size
    side_data = []
    for _ in range(entry_count):
        name_size, data_size = _SIDE_DATA_HEADER.unpack_from(record, offset)
        data_offset = offset + _SIDE_DATA_HEADER.size + name_size
        offset = data_offset + data_size
        side_data.append((record[data_offset - name_size : data_offset].decode(), record[data_offset:offset]))
    pts, dts = (None if value == _NO_TIMESTAMP else value for value in (pts, dts))
    time_base = Fraction(numerator, denominator)
    return StoredPacket(record[offset:], index, is_keyframe, pts, dts, duration, time_base, tuple(side_data))
