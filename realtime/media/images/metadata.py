"""The metadata that an image passes to its output. Tags are copied from a list, so that no private one can leak."""

import logging
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import imagecodecs
from PIL import Image, IptcImagePlugin
from PIL.ExifTags import IFD, Base

from brushcam.media.images.png import read_chunks

_TEXT_TAGS = (Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright)
_CAPTURE_TAGS = (
    *(Base.DateTimeOriginal, Base.DateTimeDigitized, Base.SubsecTimeOriginal),
    *(Base.OffsetTime, Base.OffsetTimeOriginal, Base.OffsetTimeDigitized),
    *(Base.LensMake, Base.LensModel, Base.FocalLength, Base.FocalLengthIn35mmFilm),
    *(Base.ExposureTime, Base.FNumber, Base.ISOSpeedRatings),
)
# Where editors store credits instead of EXIF: an XMP element, an IPTC dataset, and a PNG keyword.
_CREDIT_KEYS = {Base.Artist: ("creator", (2, 80), "Author"), Base.Copyright: ("rights", (2, 116), "Copyright")}
_DUBLIN_CORE = "{http://purl.org/dc/elements/1.1/}"
_MAX_TEXT_LENGTH = 2000  # a JPEG holds 64 KB of EXIF
_INCHES_BY_UNIT = {2: 1, 3: 1 / 2.54}  # of the tag ResolutionUnit
_MIN_DPI, _MAX_DPI = 2, 65535  # Pillow gives 1 for a TIFF with none
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
_PNG_DEPTH_OFFSET = 24
_PARSER_ERRORS = (OSError, ValueError, TypeError, LookupError, ArithmeticError, SyntaxError, struct.error)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImageMetadata:
    exif: bytes = b""  # as `Image.Exif.tobytes` returns it
    dpi: tuple[float, float] | None = None

    def load_exif(self) -> Image.Exif:
        """For Pillow's TIFF writer, which would lose the characters beyond ASCII if it parsed `exif` itself."""
        exif = Image.Exif()
        exif.load(self.exif)
        exif.update({tag: _encode_text(exif[tag]) for tag in _TEXT_TAGS if tag in exif})
        return exif


NO_METADATA = ImageMetadata()


def read_metadata(path: Path, image: Image.Image, keep_location: bool) -> ImageMetadata:
    """`image` is `path`, opened and not yet loaded. Damaged metadata is omitted with a warning."""
    try:
        source = _read_exif(path, image)
        exif, dpi = _copy_tags(image, source, keep_location), None
        with suppress(*_PARSER_ERRORS):  # a damaged resolution must not cost the credits
            dpi = _read_dpi(image, source)
        if dpi:
            exif.update({Base.XResolution: dpi[0], Base.YResolution: dpi[1], Base.ResolutionUnit: 2})
        return ImageMetadata(exif.tobytes() if exif else b"", dpi)
    except _PARSER_ERRORS:
        logger.warning("%s: not copied: its metadata is damaged", path)
        return NO_METADATA


def is_high_bit_depth(path: Path, image: Image.Image) -> bool:
    """Return whether the file has over 8 bits in a sample. Pillow's mode does not tell."""
    match image.format:
        case "PNG":
            with path.open("rb") as file:
                return file.read(_PNG_DEPTH_OFFSET + 1)[-1] > 8
        case "TIFF":
            return max(image.tag_v2.get(Base.BitsPerSample, [1])) > 8  # type: ignore[attr-defined]
        case "AVIF":
            return imagecodecs.avif_info(path.read_bytes(), index=0)["bitspersample"] > 8
        case None:  # converted from floating point
            return True
    return image.info.get("bit_depth", 8) > 8 or image.mode.startswith(("I", "F"))


def _read_exif(path: Path, image: Image.Image) -> Image.Exif:
    if image.format != "PNG" or "Raw profile type exif" in image.info:
        return image.getexif()
    exif = Image.Exif()  # Pillow would decode the pixels to look for a chunk after them
    exif.load(bytes(dict(read_chunks(path.read_bytes())).get(b"eXIf", b"")))
    return exif


def _copy_tags(image: Image.Image, source: Image.Exif, keep_location: bool) -> Image.Exif:
    exif = Image.Exif()
    for tag in _TEXT_TAGS:
        text = _encode_text(source.get(tag))
        if text := text or (_find_credit(image, *_CREDIT_KEYS[tag]) if tag in _CREDIT_KEYS else b""):
            exif[tag] = text[:_MAX_TEXT_LENGTH]
    capture = {tag: value for tag, value in source.get_ifd(IFD.Exif).items() if tag in _CAPTURE_TAGS}
    location = source.get_ifd(IFD.GPSInfo) if keep_location else {}
    for directory, tags in ((IFD.Exif, capture), (IFD.GPSInfo, location)):
        if tags := {tag: value for tag, value in tags.items() if len(str(value)) <= _MAX_TEXT_LENGTH}:
            exif[directory] = tags
    return exif


def _encode_text(value: object) -> bytes:
    """Pillow reads a tag as Latin-1, and writes a str as ASCII. Bytes pass through, whatever their encoding."""
    return value.encode("latin-1", "replace").strip(b"\0 ") if isinstance(value, str) else b""


def _find_credit(image: Any, element_name: str, dataset: tuple[int, int], keyword: str) -> bytes:
    with suppress(*_PARSER_ERRORS):
        root = ElementTree.fromstring(image.info["xmp"].rstrip(b"\0"))
        texts = [item.text for item in root.iterfind(f".//{_DUBLIN_CORE}{element_name}//{{*}}li") if item.text]
        if texts:  # a list of creators, or one statement of rights in several languages
            return "; ".join(texts if element_name == "creator" else texts[:1]).encode()
    with suppress(*_PARSER_ERRORS):
        value = (IptcImagePlugin.getiptcinfo(image) or {})[dataset]
        return b"; ".join(value) if isinstance(value, list) else value
    return str(image.info.get(keyword, "")).encode()


def _read_dpi(image: Image.Image, exif: Image.Exif) -> tuple[float, float] | None:
    """Return it for the upright image."""
    is_default = image.format in ("JPEG", "MPO") and not image.info.get("jfif_unit")  # Pillow may give 72
    dpi = None if is_default else image.info.get("dpi")
    if not dpi and Base.XResolution in exif and (inches := _INCHES_BY_UNIT.get(exif.get(Base.ResolutionUnit, 2))):
        dpi = [exif.get(tag, exif[Base.XResolution]) / inches for tag in (Base.XResolution, Base.YResolution)]
    if not (dpi and all(_MIN_DPI <= value <= _MAX_DPI for value in map(float, dpi))):
        return None
    horizontal, vertical = (round(float(value), 1) for value in dpi)  # a PNG stores whole pixels per meter
    return (vertical, horizontal) if exif.get(Base.Orientation) in _TRANSPOSED_ORIENTATIONS else (horizontal, vertical)
