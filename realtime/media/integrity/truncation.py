"""Whether a file is truncated, according to the lengths that its own container declares.

FFmpeg reads such a file to its end without an error, and durations and frame counts are unreliable.
"""

import re
import struct
from pathlib import Path
from typing import BinaryIO

from brushcam.media.ebml import read_element_header

_SEARCH_BYTES = 1 << 17
_TAIL_BYTES = 1024
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_OGG_LAST_PAGE = 4
_FLV_FILE_SIZE = re.compile(rb"\x00\x08filesize\x00(.{8})", re.IGNORECASE | re.DOTALL)
_MATROSKA_CLUSTER_ID = 0x1F43B675


def is_truncated(path: Path, format_name: str) -> bool:
    if not path.is_file():
        return False
    size = path.stat().st_size
    with path.open("rb") as file:
        if "mp4" in format_name:
            return _has_box_overrun(file, size)
        if "matroska" in format_name:
            return _has_segment_overrun(file, size)
        if format_name in ("avi", "webp_anim"):  # RIFF
            return size < int.from_bytes(file.read(8)[4:], "little") < 2**32 - 1
        if format_name == "asf":
            return size < int.from_bytes(read_asf_properties(file)[24:32], "little")
        file.seek(max(0, size - _SEARCH_BYTES))
        if format_name == "ogg":
            return not any(flag & _OGG_LAST_PAGE for flag in file.read().rpartition(b"OggS\0")[2][:1])
        if format_name == "gif":
            return b"\0;" not in file.read().rstrip(b"\0")[-256:]
    return False


def has_unread_data(path: Path, format_name: str, position: int, is_short: bool) -> bool:
    """Whether the container declares media beyond `position`, where the demuxer stopped.

    `is_short` is whether the packets ended before the declared duration.
    """
    size = path.stat().st_size
    with path.open("rb") as file:
        if "mp4" in format_name:
            return _has_broken_fragment(file, size)
        if "matroska" in format_name:
            clusters_end = _find_clusters_end(file, size)
            if clusters_end is None:  # a live recording declares neither lengths nor a duration
                return size > position and has_zeroed_tail(path)
            return is_short and clusters_end > position
        if format_name == "flv" and is_short and (match := _FLV_FILE_SIZE.search(file.read(_SEARCH_BYTES))):
            declared_size: float = struct.unpack(">d", match[1])[0]
            return declared_size > min(size, position)
    return False


def is_finalized_mxf(path: Path) -> bool:
    """Whether the header partition is closed and complete, which makes its duration exact."""
    with path.open("rb") as file:
        return file.read(15)[13:] == b"\x02\x04"


def has_zeroed_tail(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return not any(file.read())


def read_asf_properties(file: BinaryIO) -> bytes:
    """The File Properties object after its GUID, or nothing if there is none."""
    return file.read(_SEARCH_BYTES).partition(_ASF_FILE_PROPERTIES)[2]


def _has_broken_fragment(file: BinaryIO, size: int) -> bool:
    """FFmpeg takes a zeroed box header for the end of the file, and ignores the fragments after it."""
    position = 0
    is_fragmented = False
    while position + 8 <= size:
        file.seek(position)
        header = file.read(16)
        length = int.from_bytes(header[:4])
        box_type = header[4:8]
        length = int.from_bytes(header[8:]) if length == 1 else length
        if box_type == b"mfra":  # the index that follows the last fragment
            return False
        if not box_type.replace(b" ", b"").isalnum():
            return is_fragmented
        if length < 8:
            return False
        is_fragmented |= box_type == b"moof"
        position += length
    return False


def _find_clusters_end(file: BinaryIO, size: int) -> int | None:
    """The offset after the last cluster, `size` if an element header is invalid, or None if a length is unknown."""
    clusters_end = 0
    try:
        file.seek(read_element_header(file)[1] or 0, 1)
        if (segment_length := read_element_header(file)[1]) is None:
            return None
        segment_end = min(size, file.tell() + segment_length)
        while file.tell() < segment_end:
            element_id, length = read_element_header(file)
            if length is None:
                return None
            file.seek(length, 1)
            clusters_end = file.tell() if element_id == _MATROSKA_CLUSTER_ID else clusters_end
    except ValueError:
        return size
    return clusters_end


def _has_box_overrun(file: BinaryIO, size: int) -> bool:
    position = 0
    while position + 8 <= size:
        file.seek(position)
        header = file.read(16)
        length = int.from_bytes(header[:4])
        length = int.from_bytes(header[8:]) if length == 1 else length
        if length < 8:  # zero means "to the end"
            return False
        position += length
        if position > size:
            return header[4:8] in (b"mdat", b"moof")  # phones append trailers of their own, which are not boxes
    return False


def _has_segment_overrun(file: BinaryIO, size: int) -> bool:
    for _ in ("EBML header", "segment"):
        try:
            length = read_element_header(file)[1]
        except ValueError:
            return False
        if length is None:  # as browsers and live recorders write it
            return False
        file.seek(length, 1)
    return file.tell() > size
