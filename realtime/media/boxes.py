"""The boxes of MP4, QuickTime and HEIF files."""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple


class Box(NamedTuple):
    type: bytes
    start: int
    end: int  # as declared, so it may be past the end of the file


def read_boxes(file: BinaryIO, position: int = 0) -> Iterator[Box]:
    """Yield the consecutive boxes from `position`. One with a length under 8 (0 is "to the end") is the last."""
    size, length = file.seek(0, os.SEEK_END), 8
    while length >= 8 and position + 8 <= size:
        file.seek(position)
        header = file.read(16)
        length = int.from_bytes(header[8:] if header.startswith(b"\0\0\0\1") else header[:4])
        yield Box(header[4:8], position, position + length)
        position += length


def create_box(box_type: bytes, payload: bytes) -> bytes:
    return (8 + len(payload)).to_bytes(4) + box_type + payload
