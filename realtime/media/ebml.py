"""The elements of EBML, the syntax of Matroska and WebM."""

from collections.abc import Iterator
from typing import BinaryIO

_LENGTH_BYTES = 8


def read_element_header(file: BinaryIO) -> tuple[int, int | None]:
    """Return an element's ID and length, which is None if it is unknown. Raises `ValueError` if they are invalid."""
    fields = []
    for _ in ("ID", "length"):
        if not any(first := file.read(1)):
            raise ValueError("invalid EBML integer")
        fields.append(first + file.read(8 - first[0].bit_length()))
    unknown_length = (1 << 7 * len(fields[1])) - 1
    length = int.from_bytes(fields[1]) & unknown_length
    return int.from_bytes(fields[0]), None if length == unknown_length else length


def find_element(file: BinaryIO, element_id: int) -> int:
    """Move `file` to the payload of the next element with `element_id` at this level, and return its length."""
    while (header := read_element_header(file))[0] != element_id:
        file.seek(header[1] or 0, 1)
    return header[1] or 0


def read_children(file: BinaryIO, length: int) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield the ID, the header and the payload of each element in the next `length` bytes."""
    end = file.tell() + length
    while (start := file.tell()) < end:
        element_id, payload_length = read_element_header(file)
        header_length = file.tell() - start
        file.seek(start)
        yield element_id, file.read(header_length), file.read(payload_length or 0)


def create_element(element_id: int, payload: bytes) -> bytes:
    length = (1 << 7 * _LENGTH_BYTES | len(payload)).to_bytes(_LENGTH_BYTES)
    return element_id.to_bytes((element_id.bit_length() + 7) // 8) + length + payload
