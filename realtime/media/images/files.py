"""Image files, decoded to upright 8-bit sRGB."""

import io
import logging
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any

import av
import cv2
import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from brushcam.core.errors import BrushcamError, InvalidArgumentError, require_extra, wrap_errors
from brushcam.core.files import check_input, find_files, write_atomically
from brushcam.core.frame import Frame
from brushcam.imaging.artwork import extract_artwork
from brushcam.media.decode.display import convert_to_srgb
from brushcam.media.decode.float_samples import quantize_samples
from brushcam.media.decode.tone_mapping import HLG, PQ
from brushcam.media.formats import MAX_IMAGE_PIXELS, VIDEO_SUFFIXES, WRITABLE_SUFFIXES, check_pixel_count
from brushcam.media.images.animation import PILLOW_ERRORS, has_several_frames
from brushcam.media.images.float_images import has_exr_alpha, has_tiff_alpha, read_exr, read_float_tiff
from brushcam.media.images.metadata import NO_METADATA, ImageMetadata, is_high_bit_depth, read_metadata
from brushcam.media.images.png import decode_rgb_png, encode_png, insert_png_metadata, read_chunks
from brushcam.media.integrity.truncation import is_truncated

DEFAULT_IMAGE_QUALITY = 92
TRANSPARENT_SUFFIXES = (".png", ".webp", ".avif", ".tif", ".tiff")
IMAGE_SUFFIXES = (*WRITABLE_SUFFIXES, ".heic", ".heif", ".jfif", ".exr")
# An allowlist, because some of Pillow's other readers run external programs on the file.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "JPEG2000", "PPM")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_EXR_SIGNATURE = b"v/1\1"
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1")
_FORMAT_ALIASES = {".jpg": "jpeg", ".tif": "tiff"}  # `Image.registered_extensions` would import every plugin
_DECODER_ERRORS = (*PILLOW_ERRORS, RuntimeError, struct.error, av.FFmpegError)

_PILLOW_LIMIT_LOCK = threading.Lock()

logger = logging.getLogger(__name__)


def list_images(directory: Path) -> list[Path]:
    if not (paths := find_files(directory, IMAGE_SUFFIXES)):
        cause = "" if directory.is_dir() else ", which is not a directory"
        raise BrushcamError(f"no images in {directory}{cause}")
    return paths


def read_image(path: Path, min_short_edge: int | None = None) -> np.ndarray:
    """Like `read_image_with_alpha`, but always HxWx3: transparency is composited on white."""
    return flatten_alpha(read_image_with_alpha(path, min_short_edge))


def read_artwork(path: Path, min_short_edge: int | None = None) -> np.ndarray:
    """Read a style image as HxWx3, without its transparent background or plain border."""
    return convert_to_artwork(read_image_with_alpha(path, min_short_edge))


def convert_to_artwork(image: np.ndarray) -> np.ndarray:
    """Like `read_artwork`, for HxWx3 or HxWx4 uint8."""
    return flatten_alpha(extract_artwork(image))


def read_image_with_alpha(
    path: Path, min_short_edge: int | None = None, max_pixels: int = MAX_IMAGE_PIXELS
) -> np.ndarray:
    """Return HxWx3 uint8 RGB, or HxWx4 if any pixel is transparent. Raises `BrushcamError` if it cannot be decoded.

    A JPEG may be decoded at a reduced size, down to `min_short_edge` pixels.
    """
    with _open_checked_image(path, max_pixels) as image:
        if min_short_edge:
            image.draft(None, (min_short_edge, min_short_edge))
        return _decode_pixels(path, image)


def read_image_with_metadata(path: Path, keep_location: bool) -> tuple[np.ndarray, ImageMetadata]:
    """Like `read_image_with_alpha`, for an image that is to be written again. It reports a loss of bit depth."""
    with _open_checked_image(path, MAX_IMAGE_PIXELS) as image:
        metadata, loses_bits = read_metadata(path, image, keep_location), is_high_bit_depth(path, image)
        pixels = _decode_pixels(path, image)
    if loses_bits:
        logger.warning("%s has over 8 bits per channel, and its output has 8", path)
    return pixels, metadata


@contextmanager
def _open_checked_image(path: Path, max_pixels: int) -> Iterator[Image.Image]:
    check_input(path)
    errors = wrap_errors(f"cannot read {path}", *_DECODER_ERRORS)
    with errors, _disable_pillow_limit(), _open_image(path, max_pixels) as image:
        check_pixel_count(path, image.width, image.height, max_pixels)
        if has_several_frames(image) or image.info.get("page_count", 1) > 1:
            logger.warning("%s has several frames or pages, and only the first is used", path)
        yield image


def _decode_pixels(path: Path, image: Image.Image) -> np.ndarray:
    data = path.read_bytes() if image.format in ("PNG", "AVIF") else b""
    primaries, transfer = _read_color_tags(image, data)
    if is_hdr := transfer in (PQ, HLG):
        image.info.pop("icc_profile", None)
    pixels = _decode_hdr_samples(path, image.format, data) if is_hdr else None
    if image.format == "PNG" and "transparency" not in image.info:
        pixels = decode_rgb_png(data)
    if pixels is None or pixels.shape[2:] not in ((3,), (4,)):
        return convert_to_srgb(to_array(image), primaries, transfer)
    return _apply_metadata(convert_to_srgb(pixels, primaries, transfer), image.info)


def has_alpha_channel(path: Path) -> bool:
    """Reads only the header. An invalid file is reported when it is decoded."""
    with suppress(*_DECODER_ERRORS), Image.open(path, formats=_FORMATS) as image:
        return image.has_transparency_data
    with suppress(*_DECODER_ERRORS):
        return has_exr_alpha(path) if path.suffix.lower() == ".exr" else has_tiff_alpha(path)
    return False


def _read_color_tags(image: Image.Image, data: bytes) -> tuple[int, int]:
    """Return the ITU-T H.273 primaries and transfer function. They are 0 if unknown, or SDR with an ICC profile."""
    profile = image.info.get("icc_profile") or b""
    tags = tuple(profile.partition(b"cicp\0\0\0\0")[2][:2])
    if image.format == "PNG":
        tags = tuple(dict(read_chunks(data)).get(b"cICP", tags)[:2])
    elif image.format == "AVIF" and not tags:
        tags = itemgetter("primaries", "transfer")(imagecodecs.avif_info(data, index=0))
    elif nclx := image.info.get("nclx_profile"):
        tags = nclx["color_primaries"], nclx["transfer_characteristics"]
    return (int(tags[0]), int(tags[1])) if len(tags) == 2 and (not profile or tags[1] in (PQ, HLG)) else (0, 0)


def _decode_hdr_samples(path: Path, format_name: str | None, data: bytes) -> np.ndarray | None:
    """Return full-range uint16 or uint8. Pillow gives only 8 bits, whose rounding is visible after tone mapping."""
    if format_name == "HEIF":
        from pillow_heif import open_heif

        return np.asarray(open_heif(path, convert_hdr_to_8bit=False))
    if format_name == "AVIF" and (bit_count := imagecodecs.avif_info(data, index=0)["bitspersample"]) > 8:
        return np.asarray(imagecodecs.avif_decode(data, index=0) << 16 - bit_count)
    return None


def _apply_metadata(pixels: np.ndarray, info: dict[Any, Any]) -> np.ndarray:
    """Like `to_array`. Most files need no conversion, and so no copy into a PIL image."""
    if not info.keys() & {"icc_profile", "exif", "xmp", "Raw profile type exif"}:
        return _drop_opaque_alpha(pixels)
    image = Image.fromarray(pixels)
    image.info = info
    return to_array(image)


def _drop_opaque_alpha(pixels: np.ndarray) -> np.ndarray:
    is_opaque = pixels.shape[2] == 4 and cv2.extractChannel(pixels, 3).min() == 255
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB) if is_opaque else pixels


@contextmanager
def _disable_pillow_limit() -> Iterator[None]:
    """Pillow's limit is 179 megapixels, below the resolution of some phones. It is global, so it is restored."""
    with _PILLOW_LIMIT_LOCK:
        pillow_limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = pillow_limit


def _open_image(path: Path, max_pixels: int) -> Image.Image:
    with suppress(UnidentifiedImageError):
        image = Image.open(path, formats=_FORMATS)
        if (image.format, image.mode) != ("TIFF", "F"):
            return image
        image.close()
    with path.open("rb") as file:
        header = file.read(12)
    if header.startswith(_EXR_SIGNATURE):
        return read_exr(path, max_pixels)
    if header.startswith(_TIFF_SIGNATURES) and (float_image := read_float_tiff(path, max_pixels)):
        return float_image
    if header[8:] not in _HEIC_BRANDS:
        kind = "a video" if path.suffix.lower() in VIDEO_SUFFIXES else "not an image"
        raise BrushcamError(f"{path} is {kind}: give a JPEG, PNG, WebP, AVIF, TIFF, BMP, GIF or EXR")
    with require_extra("heic", f"reading the HEIC image {path}"):
        from pillow_heif import register_heif_opener
    if is_truncated(path, "mp4"):  # libheif leaves the missing tiles blank
        raise BrushcamError(f"{path} is truncated: its image data is incomplete")
    register_heif_opener()
    return Image.open(path, formats=["HEIF"])


def to_array(image: Image.Image) -> np.ndarray:
    """Convert a PIL image of any mode to upright uint8 sRGB: HxWx3, or HxWx4 if any pixel is transparent."""
    profile = image.info.get("icc_profile")
    image.load()  # which applies a TIFF's orientation
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:  # otherwise `exif_transpose` copies the image
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(quantize_samples(np.asarray(image), None if image.mode == "F" else 65535))
    alpha = None
    if image.has_transparency_data:
        image = image if image.mode in ("LA", "RGBA") else image.convert("RGBA")
        if image.mode == "RGBA" and not profile:
            return _drop_opaque_alpha(np.asarray(image))
        alpha = np.asarray(image.getchannel("A"))
    if image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("L" if image.mode in ("LA", "1") else "RGB")
    if profile and (transform := _create_srgb_transform(profile, image.mode)):
        image = transform.apply(image)
    rgb = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return rgb if alpha is None or alpha.min() == 255 else Frame(rgb, alpha=alpha).to_array()


@lru_cache(4)  # the files of a sequence share a profile
def _create_srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except OSError, ImageCms.PyCMSError:
        return None  # viewers, too, ignore a profile that is damaged or is for another color model


def flatten_alpha(image: np.ndarray, color: str = "white") -> np.ndarray:
    """Composite HxWx3 or HxWx4 uint8 on `color`, and return HxWx3."""
    if image.shape[2] == 3:
        return image
    layer = Image.fromarray(image)
    background = Image.new("RGB", layer.size, color)
    background.paste(layer, mask=layer)
    return np.asarray(background)


def check_image_format(path: Path, transparent: bool = False) -> None:
    if path.suffix.lower() not in WRITABLE_SUFFIXES:
        raise InvalidArgumentError(f"cannot write {path}: an image's name must end in {', '.join(WRITABLE_SUFFIXES)}")
    if transparent and path.suffix.lower() not in TRANSPARENT_SUFFIXES:
        raise BrushcamError(f"cannot write {path}: the image has transparency, which needs .png, .webp or .avif")


def write_image(
    path: Path,
    image: np.ndarray,
    overwrite: bool = False,
    quality: int = DEFAULT_IMAGE_QUALITY,
    metadata: ImageMetadata = NO_METADATA,
) -> None:
    """Write HxWx3 or HxWx4 uint8 atomically, in the format of the suffix. Raises `BrushcamError`."""
    check_image_format(path, transparent=image.shape[2] == 4)
    with write_atomically(path, overwrite) as temporary:
        # Through memory, because Pillow's JPEG, TIFF and BMP encoders ignore a short write to a file descriptor.
        temporary.write_bytes(encode_image(path, image, quality, metadata))


def encode_image(
    path: Path, image: np.ndarray, quality: int = DEFAULT_IMAGE_QUALITY, metadata: ImageMetadata = NO_METADATA
) -> bytes:
    """Return what `write_image` would write."""
    suffix = path.suffix.lower()
    with wrap_errors(f"cannot write {path}", ValueError, RuntimeError):
        if suffix == ".png":
            return insert_png_metadata(encode_png(image), metadata.exif, metadata.dpi)
        format_name = _FORMAT_ALIASES.get(suffix, suffix[1:])
        options: dict[str, Any] = {name: value for name, value in vars(metadata).items() if value}
        options |= {"exif": metadata.load_exif()} if format_name == "tiff" else {"quality": quality}
        if format_name == "jpeg":
            options["subsampling"] = "4:4:4"  # or colored strokes bleed into each other
        encoded = io.BytesIO()
        Image.fromarray(image).save(encoded, format_name, **options)
        return encoded.getvalue()
