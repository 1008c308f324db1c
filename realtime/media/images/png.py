"""PNG pixels through imagecodecs, which takes less than half of Pillow's time in each direction."""

import logging
import struct
import zlib
from collections.abc import Iterator

import imagecodecs
import numpy as np

_SIGNATURE_BYTES = 8
_HEADER_END = 33  # of the first chunk
_COLOR_TYPE_OFFSET = 25
_METERS_PER_INCH = 0.0254
_RGB_COLOR_TYPES = (2, 6)  # without and with alpha
_COMPRESSION_LEVEL = 2  # higher levels save almost nothing on stylized images


def encode_png(image: np.ndarray) -> bytes:
    """`image` is HxWx3 or HxWx4 uint8. One filter serves all rows, as choosing one for each is most of the cost."""
    pixels = np.ascontiguousarray(image)
    return bytes(imagecodecs.png_encode(pixels, level=_COMPRESSION_LEVEL, filter=imagecodecs.PNG.FILTER.PAETH))


def insert_png_metadata(data: bytes, exif: bytes, dpi: tuple[float, float] | None) -> bytes:
    """`exif` is as a JPEG holds it, or empty."""
    chunks = [b"eXIf" + exif.removeprefix(b"Exif\0\0")] if exif else []
    if dpi:
        chunks.append(b"pHYs" + struct.pack(">IIB", *(round(value / _METERS_PER_INCH) for value in dpi), 1))
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"".join([data[:_HEADER_END], *framed, memoryview(data)[_HEADER_END:]]) if chunks else data


def decode_rgb_png(data: bytes) -> np.ndarray | None:
    """Return HxWx3 or HxWx4 uint8 or uint16, or None unless `data` is an RGB or RGBA PNG that ends with its pixels.

    Pillow finds metadata after the pixels only by decoding them, so such a file is left to it.
    """
    chunk_types = [chunk_type for chunk_type, _ in read_chunks(data)]
    if data[_COLOR_TYPE_OFFSET] not in _RGB_COLOR_TYPES or chunk_types[-2:] != [b"IDAT", b"IEND"]:
        return None
    logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns of metadata that it does not use
    return np.asarray(imagecodecs.png_decode(data))


def read_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the type and the payload of each chunk."""
    position = _SIGNATURE_BYTES
    while position + 12 <= len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, position)
        yield chunk_type, memoryview(data)[position + 8 : position + 8 + length]
        position += 12 + length
