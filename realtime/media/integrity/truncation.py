"""Whether a file is truncated, according to the lengths that its own container declares.

FFmpeg reads such a file to its end without an error, and durations and frame counts are unreliable.
"""

import re
import struct
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from brushcam.media.boxes import read_boxes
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
        if "mp4" in format_name:  # phones append trailers of their own, which are not boxes
            return any(box.end > size and box.type in (b"mdat", b"moof") for box in read_boxes(file))
        if "matroska" in format_name:
            with suppress(ValueError):
                return size < (_read_segment_end(file) or 0)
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
            return _has_broken_fragment(file)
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


def _has_broken_fragment(file: BinaryIO) -> bool:
    """FFmpeg takes a zeroed box header for the end of the file, and ignores the fragments after it."""
    box_types = [box.type for box in read_boxes(file)]
    valid_types = list(takewhile(lambda box_type: box_type.replace(b" ", b"").isalnum(), box_types))
    return valid_types != box_types and b"moof" in valid_types and b"mfra" not in valid_types  # mfra is the last box


def _read_segment_end(file: BinaryIO) -> int | None:
    """Move `file` to Matroska's first top-level element. Browsers and live recorders declare no end."""
    file.seek(read_element_header(file)[1] or 0, 1)
    length = read_element_header(file)[1]
    return None if length is None else file.tell() + length


def _find_clusters_end(file: BinaryIO, size: int) -> int | None:
    """The offset after the last cluster, `size` if an element header is invalid, or None if a length is unknown."""
    clusters_end = 0
    try:
        if (segment_end := _read_segment_end(file)) is None:
            return None
        while file.tell() < min(size, segment_end):
            element_id, length = read_element_header(file)
            if length is None:
                return None
            file.seek(length, 1)
            clusters_end = file.tell() if element_id == _MATROSKA_CLUSTER_ID else clusters_end
    except ValueError:
        return size
    return clusters_end
