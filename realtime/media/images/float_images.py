"""OpenEXR and floating-point TIFF images, which Pillow cannot read."""

import logging
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import av
import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from brushcam.core.errors import BrushcamError
from brushcam.media.decode.float_samples import encode_linear_frame, quantize_samples, unpremultiply_colors
from brushcam.media.formats import check_pixel_count

if TYPE_CHECKING:
    from tifffile import TiffFile


def read_exr(path: Path, max_pixels: int) -> Image.Image:
    """Return the display window of the unnamed layer, or else of the first layer with colors."""
    data = path.read_bytes()
    if window := re.search(rb"displayWindow\0box2i\0.{4}(.{16})", data, re.DOTALL):
        left, top, right, bottom = struct.unpack("<4i", window[1])
        check_pixel_count(path, right + 1 - left, bottom + 1 - top, max_pixels)
    with suppress(ValueError):  # for a channel layout that only FFmpeg supports
        imagecodecs.exr_decode(data, index=0)  # it raises for damage, where FFmpeg returns black
    decoder = av.CodecContext.create("exr", "r")
    layers = [channel.removesuffix("R") for channel in _list_exr_channels(data) if re.fullmatch(r"(.+\.)?R", channel)]
    decoder.options = {"layer": min(layers, key=bool, default="").removesuffix(".")}
    return Image.fromarray(encode_linear_frame(decoder.decode(av.Packet(data))[0]))


def has_exr_alpha(path: Path) -> bool:
    with path.open("rb") as file:
        return any(channel.rpartition(".")[2] == "A" for channel in _list_exr_channels(file.read(1 << 20)))


def _list_exr_channels(data: bytes) -> list[str]:
    """Each entry of the header's list is a name that ends in a zero, and 16 bytes. An empty name ends the list."""
    match = re.search(rb"channels\0chlist\0.{4}((?:[^\0]+\0.{16})*)", data, re.DOTALL)
    return [name.decode(errors="replace") for name in re.findall(rb"([^\0]+)\0.{16}", match[1] if match else b"", re.S)]


def read_float_tiff(path: Path, max_pixels: int) -> Image.Image | None:
    """Return the first page with its orientation and ICC profile, or None if its samples are integers."""
    import tifffile

    with _open_tiff(path) as file:
        if not file.pages or (page := file.pages.first).sampleformat != tifffile.SAMPLEFORMAT.IEEEFP:
            return None
        check_pixel_count(path, page.imagewidth, page.imagelength, max_pixels)
        if max(np.add(page.dataoffsets, page.databytecounts)) > file.filehandle.size:  # LZW decodes what is there
            raise BrushcamError(f"{path} is truncated: its image data is incomplete")
        photometric = tifffile.PHOTOMETRIC(page.photometric)
        if photometric.name not in ("RGB", "MINISBLACK", "MINISWHITE"):
            raise BrushcamError(f"{path} has floating-point {photometric.name} samples: give gray or RGB")
        # The axes are separate planes, depth, height, width and interleaved samples.
        planes = page.asarray(squeeze=False)[:, 0]
        samples = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        colors, extra_samples = np.split(samples, [3 if photometric.name == "RGB" else 1], axis=2)
        alpha = extra_samples[..., :1]
        if page.extrasamples[:1] == (tifffile.EXTRASAMPLE.UNSPECIFIED,):
            alpha = alpha[..., :0]  # a depth map, for example
        elif page.extrasamples[:1] == (tifffile.EXTRASAMPLE.ASSOCALPHA,):
            colors = unpremultiply_colors(colors, alpha)
        levels = quantize_samples(colors)
        pixels = np.dstack([255 - levels if photometric.name == "MINISWHITE" else levels, quantize_samples(alpha)])
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        image.info |= {"icc_profile": page.iccprofile, "page_count": len(file.pages)}
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        return image


def has_tiff_alpha(path: Path) -> bool:
    """Whether the first page declares an alpha channel. Raises `ValueError` if `path` is not a TIFF."""
    with _open_tiff(path) as file:
        return bool(file.pages) and any(file.pages.first.extrasamples[:1])  # 0 is unspecified


def _open_tiff(path: Path) -> TiffFile:
    import tifffile  # on first use, because the import is slow

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs each defect before it raises
    return tifffile.TiffFile(path)
