"""Copying 360-degree and stereo metadata: as the boxes of Spherical Video V2, or as Matroska's Projection element.

PyAV cannot set a stream's side data. So the muxer is given a padded track name, and the metadata replaces that padding
in the finished file. The header keeps its size, so no media data moves.
"""

import logging
import struct
import zlib
from collections.abc import Callable
from functools import partial
from math import isclose
from pathlib import Path
from typing import NamedTuple

import av

from brushcam.core.frame import Size
from brushcam.media.boxes import create_box, read_boxes
from brushcam.media.ebml import create_element, find_element, read_children
from brushcam.media.reader import VideoReader

_HANDLER_NAME = "VideoHandler"
# The keys are values of FFmpeg's AVStereo3DType and AVSphericalProjection.
_MP4_STEREO_MODES = {0: 0, 1: 2, 2: 1}
_MATROSKA_STEREO_MODES = {1: ("left_right", "right_left"), 2: ("top_bottom", "bottom_top")}
_EQUIRECTANGULAR, _CUBEMAP, _EQUIRECTANGULAR_TILE, _HALF_EQUIRECTANGULAR, _RECTILINEAR = range(5)
_FULL_BOX_HEADER = bytes(4)
# Matroska element IDs.
_SEGMENT, _TRACKS, _TRACK_ENTRY, _NAME, _VIDEO, _VOID, _CRC = 0x18538067, 0x1654AE6B, 0xAE, 0x536E, 0xE0, 0xEC, 0xBF
_PROJECTION, _PROJECTION_TYPE, _PROJECTION_PRIVATE, _POSE_YAW = range(0x7670, 0x7674)  # pitch and roll follow yaw
_SPARE_BYTES = 32  # for the longer header of the Video element, and that of a Void element

logger = logging.getLogger(__name__)


class _Projection(NamedTuple):
    is_cubemap: bool
    layout: bytes  # the payload of the `cbmp` or `equi` box
    pose: tuple[int, int, int]  # yaw, pitch and roll, in degrees as 16.16 fixed point


def prepare_spherical_metadata(
    source: VideoReader, stream: av.VideoStream, muxer: str, size: Size, path: Path | None
) -> Callable[[], None] | None:
    """Tag the output `stream`, and return what completes `path` once it is closed. Warns of what is omitted."""
    side_data = source.stream.cctx.coded_side_data
    is_mp4 = muxer in ("mp4", "mov")
    is_matroska = muxer in ("matroska", "webm")
    has_same_layout = isclose(size[0] / size[1], source.size[0] / source.size[1], rel_tol=0.1)  # or the tags are wrong
    boxes = element = b""
    omitted = []
    if stereo := source.display.stereo_layout:
        layout, flags = struct.unpack_from("ii", stereo)
        is_inverted = flags & 1
        if has_same_layout and is_mp4 and layout in _MP4_STEREO_MODES and not is_inverted:
            boxes += create_box(b"st3d", _FULL_BOX_HEADER + bytes([_MP4_STEREO_MODES[layout]]))
        elif has_same_layout and is_matroska and layout in _MATROSKA_STEREO_MODES:
            stream.metadata["stereo_mode"] = _MATROSKA_STEREO_MODES[layout][is_inverted]
        elif layout:
            omitted.append("the stereo layout")
    if (mapping := side_data.get("spherical")) and struct.unpack_from("i", mapping)[0] != _RECTILINEAR:
        projection = _parse_projection(mapping) if has_same_layout and path else None
        if projection and is_mp4:
            boxes += _create_spherical_box(projection)
        elif projection and is_matroska:
            element = _create_projection_element(projection)
        else:
            omitted.append("the 360-degree projection")
    if omitted:
        logger.warning("%s: not copied: %s", source.name, ", ".join(omitted))
    if path and boxes:
        stream.metadata["handler_name"] = _HANDLER_NAME + " " * len(boxes)
        return partial(_insert_boxes, path, boxes)
    if path and element:
        stream.metadata["title"] = " " * (len(element) + _SPARE_BYTES)
        return partial(_insert_element, path, element)
    return None


def _insert_element(path: Path, element: bytes) -> None:
    """Append `element` to the Video element of the first track, instead of that track's padded name."""
    with path.open("r+b") as file:
        find_element(file, _SEGMENT)
        tracks_length = find_element(file, _TRACKS)
        tracks_offset = file.tell()
        entry_length = find_element(file, _TRACK_ENTRY)
        entry_offset = file.tell()
        entry = b"".join(
            create_element(_VIDEO, payload + element) if element_id == _VIDEO else header + payload
            for element_id, header, payload in read_children(file, entry_length)
            if element_id != _NAME
        )
        file.seek(entry_offset)
        file.write(entry + create_element(_VOID, bytes(entry_length - len(entry + create_element(_VOID, b"")))))
        file.seek(tracks_offset)
        (first_id, first_header, _), *others = read_children(file, tracks_length)
        if first_id == _CRC:  # WebM has none
            file.seek(tracks_offset + len(first_header))
            file.write(zlib.crc32(b"".join(header + payload for _, header, payload in others)).to_bytes(4, "little"))


def _insert_boxes(path: Path, boxes: bytes) -> None:
    """Append `boxes` to the sample entry of the first track, instead of the padding in its handler name."""
    with path.open("r+b") as file:
        ancestors = []
        position = 0
        for box_type in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd"):
            if not (box := next((box for box in read_boxes(file, position) if box.type == box_type), None)):
                return  # a file with no frames has no track
            ancestors.append(box)
            position = box.start + 8
        handler = next(box for box in read_boxes(file, ancestors[2].start + 8) if box.type == b"hdlr")
        entry = next(read_boxes(file, position + 8))
        for box in (*ancestors[3:], entry):
            file.seek(box.start)
            file.write((box.end - box.start + len(boxes)).to_bytes(4))
        file.seek(handler.start)
        old_handler, following = file.read(handler.end - handler.start), file.read(entry.end - handler.end)
        name = _HANDLER_NAME.encode()
        # MP4 terminates the name with a zero, and QuickTime prefixes its length.
        name = bytes([len(name)]) + name if old_handler[-1] else name + b"\0"
        file.seek(handler.start)
        file.write(create_box(b"hdlr", old_handler[8:32] + name) + following + boxes)


def _parse_projection(mapping: bytes) -> _Projection | None:
    """`mapping` is an AVSphericalMapping. Returns None for a projection that the containers cannot describe."""
    projection, yaw, pitch, roll, left, top, right, bottom, padding = struct.unpack_from("4i5I", mapping)
    if projection == _HALF_EQUIRECTANGULAR:
        left = right = 2**30  # a quarter of the width, in 0.32 fixed point
    if projection == _CUBEMAP:
        return _Projection(True, _FULL_BOX_HEADER + struct.pack(">2I", 0, padding), (yaw, pitch, roll))
    if projection in (_EQUIRECTANGULAR, _EQUIRECTANGULAR_TILE, _HALF_EQUIRECTANGULAR):
        return _Projection(False, _FULL_BOX_HEADER + struct.pack(">4I", top, bottom, left, right), (yaw, pitch, roll))
    return None


def _create_projection_element(projection: _Projection) -> bytes:
    children = [
        create_element(_PROJECTION_TYPE, bytes([2 if projection.is_cubemap else 1])),
        create_element(_PROJECTION_PRIVATE, projection.layout),
    ]
    for element_id, angle in enumerate(projection.pose, _POSE_YAW):
        children.append(create_element(element_id, struct.pack(">d", angle / 2**16)))
    return create_element(_PROJECTION, b"".join(children))


def _create_spherical_box(projection: _Projection) -> bytes:
    layout = create_box(b"cbmp" if projection.is_cubemap else b"equi", projection.layout)
    pose = create_box(b"prhd", _FULL_BOX_HEADER + struct.pack(">3i", *projection.pose))
    header = create_box(b"svhd", _FULL_BOX_HEADER + b"brushcam\0")
    return create_box(b"sv3d", header + create_box(b"proj", pose + layout))
