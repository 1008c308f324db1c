"""Decoded frames converted for display: progressive, cropped, sRGB, with square pixels, and upright."""

import struct
from collections.abc import Iterable, Iterator
from math import atan2, degrees
from typing import NamedTuple

import av
import cv2
import numpy as np

from brushcam.media.decode.float_samples import encode_linear_frame
from brushcam.media.decode.tone_mapping import HLG, PQ, create_tone_mapping_filter
from brushcam.media.filters import FilterChain, format_video_source, wrap_image
from brushcam.media.timeline import to_fraction

_UNTAGGED = 2
_BT709 = 1
_LINEAR = 8
_WIDE_PRIMARIES = (9, 11, 12)  # BT.2020 and the two P3s
_ROTATIONS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}


class DisplayGeometry(NamedTuple):
    """How the container says to show a stream."""

    pixel_aspect: float
    matrix: bytes | None  # the rotation and mirroring
    crop: tuple[int, ...]  # top, bottom, left and right. The decoder applies only the bitstream's.
    stereo_layout: bytes | None  # an AVStereo3D


def read_geometry(stream: av.VideoStream) -> DisplayGeometry:
    side_data = stream.cctx.coded_side_data
    crop = struct.unpack_from("<4I", side_data.get("frame_cropping", bytes(16)))
    pixel_aspect = float(to_fraction(stream.sample_aspect_ratio) or 1)
    return DisplayGeometry(pixel_aspect, side_data.get("display_matrix"), crop, side_data.get("stereo_3d"))


def convert_to_srgb(image: np.ndarray, primaries: int, transfer: int) -> np.ndarray:
    """Convert HxWx3 or HxWx4 uint8 or uint16 to uint8, like a video frame with these ITU-T H.273 color tags."""
    if transfer not in (PQ, HLG) and primaries not in _WIDE_PRIMARIES:
        return image if image.dtype == np.uint8 else (image >> 8).astype(np.uint8)
    frame = wrap_image(image)
    frame.color_primaries, frame.color_trc = primaries, transfer
    return next(DisplayConverter(DisplayGeometry(1, None, (0, 0, 0, 0), None)).convert_frame(frame))


class DisplayConverter:
    """Yields one uint8 image for each frame of a stream, in order: HxWx4 if it has an alpha channel, or HxWx3.

    Deinterlacing adds one frame of delay.
    """

    def __init__(self, geometry: DisplayGeometry) -> None:
        self.geometry = geometry  # takes the first frame's matrix, if that has one
        self.stereo_layout = geometry.stereo_layout  # from the container or else the first frame
        self._chain: FilterChain | None = None
        self._filters: list[str] = []
        self._is_interlaced = self._is_mirrored = False
        self._quarter_turns = self._frame_count = 0

    def convert_frame(self, frame: av.VideoFrame) -> Iterator[np.ndarray]:
        self._is_interlaced |= frame.interlaced_frame
        if frame.color_trc == _LINEAR and frame.format.name.endswith(("f16le", "f32le")):
            frame = wrap_image(encode_linear_frame(frame))
        if frame.colorspace == _UNTAGGED and not frame.format.is_rgb and (frame.width >= 1280 or frame.height > 576):
            frame.colorspace = _BT709  # as players assume for HD; FFmpeg alone assumes BT.601
        filters = self._build_filters(frame)
        if self._chain is None or filters != self._filters:
            yield from self.flush()
            self._chain = FilterChain(*filters)
            self._filters = filters
        # Only once, because reading side data puts a frame in a reference cycle that only the garbage collector frees.
        if self._frame_count == 0:
            self._read_orientation(frame)
            if not self.stereo_layout and (layout := frame.side_data.get("STEREO3D")) is not None:
                self.stereo_layout = bytes(layout)
        frame.pts = self._frame_count
        self._frame_count += 1
        yield from self._orient_frames(self._chain(frame))

    def skip_frame(self, frame: av.VideoFrame) -> None:
        """Pass over a frame whose image is not needed."""
        self._is_interlaced |= frame.interlaced_frame

    def flush(self) -> Iterator[np.ndarray]:
        chain = self._chain
        self._chain = None
        if chain:
            yield from self._orient_frames(chain(None))

    def _build_filters(self, frame: av.VideoFrame) -> list[str]:
        top, bottom, left, right = self.geometry.crop
        width, height = frame.width - left - right, frame.height - top - bottom
        if any(self.geometry.crop) and width > 0 and height > 0:
            crop = [f"crop=w={width}:h={height}:x={left}:y={top}:exact=1"]
        else:
            crop, width, height = [], frame.width, frame.height
        has_alpha = frame.format.has_palette or any(component.is_alpha for component in frame.format.components)
        width = round(width * max(self.geometry.pixel_aspect, 1))
        height = round(height / min(self.geometry.pixel_aspect, 1))
        # FFmpeg's default conversion from YUV darkens by a level. The accurate one is fast only to planar RGB.
        # Repeating chroma samples is the inverse of the encoder's averaging, so repeated renders do not blur.
        method = "in_chroma_loc=center:flags=neighbor" if self.geometry.pixel_aspect == 1 else "flags=bicubic"
        color_filters = [f"scale=w={width}:h={height}:{method}+accurate_rnd+full_chroma_int"]
        planar_format = "format=gbrap" if has_alpha else "format=gbrp"
        if frame.color_trc in (PQ, HLG):
            lut_filter = create_tone_mapping_filter(frame.color_trc, frame.color_primaries)
            color_filters += [f"{planar_format}10le", lut_filter]
        elif frame.color_primaries in _WIDE_PRIMARIES:
            color_filters[0] += ":out_primaries=bt709"
        elif not (frame.format.is_rgb or frame.format.has_palette):
            color_filters.append(planar_format)
        deinterlace = ["bwdif=mode=send_frame:deint=interlaced"] if self._is_interlaced else []
        color_filters.append("format=rgba" if has_alpha else "format=rgb24")
        return [format_video_source(frame, "1/25"), *deinterlace, *crop, *color_filters, "buffersink"]

    def _read_orientation(self, frame: av.VideoFrame) -> None:
        matrix = frame.side_data.get("DISPLAYMATRIX", self.geometry.matrix)
        if matrix is not None:
            self.geometry = self.geometry._replace(matrix=bytes(matrix))
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
            self._is_mirrored = a * d < b * c
            self._quarter_turns = round(degrees(atan2(-c, d)) / 90) % 4

    def _orient_frames(self, frames: Iterable[av.VideoFrame]) -> Iterator[np.ndarray]:
        for frame in frames:
            image: np.ndarray = np.ascontiguousarray(frame.to_ndarray())
            image = cv2.flip(image, 1) if self._is_mirrored else image
            yield cv2.rotate(image, _ROTATIONS[self._quarter_turns]) if self._quarter_turns else image
