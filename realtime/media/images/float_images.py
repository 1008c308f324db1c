"""Images with floating-point samples, converted to 8 bits. Pillow reads only single-precision gray ones."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image

from brushcam.core.errors import BrushcamError

if TYPE_CHECKING:
    from tifffile import TiffFile

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Highlights exceed a white level of 1, but the median does so only if the samples are in 0..255.
_MAX_UNIT_RANGE_MEDIAN = 4


def quantize_samples(samples: np.ndarray, white_level: float | None = None) -> np.ndarray:
    """Return uint8, clipped, with NaN as 0. `white_level` defaults to 1 or 255, whichever fits the samples."""
    if white_level is None:
        positive_samples = samples[np.isfinite(samples) & (samples > 0)]
        white_level = 255 if positive_samples.size and np.median(positive_samples) > _MAX_UNIT_RANGE_MEDIAN else 1
    clipped = np.nan_to_num(samples.clip(0, white_level).astype(np.float32), copy=False)
    return (clipped * np.float32(255 / white_level)).round().astype(np.uint8)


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
            with np.errstate(all="ignore"):
                colors = np.where(alpha > 0, colors / alpha, 0)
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


def check_pixel_count(path: Path, width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise BrushcamError(f"{path} is {width}x{height}, over the limit of {max_pixels // 10**6} megapixels")
