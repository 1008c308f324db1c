"""Every kind of image file decodes to the same upright sRGB pixels."""

import struct
import sys
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
from helpers import (
    CORNERS,
    create_test_pattern,
    limit_file_size,
    sample_corners,
)
from PIL import Image, ImageCms

from brushcam import BrushcamError
from brushcam.media.formats import WRITABLE_SUFFIXES
from brushcam.media.images.files import read_image, read_image_with_alpha, to_array, write_image
from brushcam.media.sequence_reader import open_video

TRANSPOSES_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    8: Image.Transpose.ROTATE_270,
}


def encode_chunk(body):
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def assert_is_test_pattern(path, tolerance=6):
    image = read_image(Path(path))
    assert image.shape == (64, 96, 3)
    assert np.abs(sample_corners(image) - CORNERS).max() <= tolerance


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.avif", "a.tif"])
@pytest.mark.parametrize("orientation", TRANSPOSES_BY_ORIENTATION)
def test_exif_orientation_is_applied(name, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(create_test_pattern()).transpose(TRANSPOSES_BY_ORIENTATION[orientation]).save(name, exif=exif)
    assert_is_test_pattern(name)


@pytest.mark.parametrize(
    ("mode", "name"),
    [("P", "a.png"), ("P", "a.gif"), ("RGBA", "a.png"), ("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("RGB", "a b é%d:c.BMP")],
)
def test_every_color_mode_reads_as_rgb(mode, name):
    Image.fromarray(create_test_pattern()).convert(mode, palette=Image.Palette.ADAPTIVE).save(name)
    assert_is_test_pattern(name)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bit_images_keep_their_levels(name):
    cv2.imwrite(name, create_test_pattern()[..., ::-1].astype(np.uint16) * 257)
    assert_is_test_pattern(name, 1)
    cv2.imwrite(name, create_test_pattern()[..., 0].astype(np.uint16) * 257)
    assert np.array_equal(read_image(Path(name)), create_test_pattern()[..., [0, 0, 0]])


@pytest.mark.parametrize("offset", [33, -12])  # before and after the pixels
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA"])
@pytest.mark.parametrize(
    "chunk",
    [
        b"gAMA" + struct.pack(">I", 100_000),
        b"tRNS" + struct.pack(">3H", 1, 2, 3),
        b"eXIfMM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x0112, 3, 1, 6, 0, 0),
        b"iCCPbad\0\0" + zlib.compress(b"not a profile"),
    ],
    ids=lambda chunk: chunk[:4].decode(),
)
def test_png_decodes_as_in_pillow(capfd, caplog, chunk, mode, offset):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 12, 4), np.uint8)
    pixels[0, 0, :3] = 1, 2, 3
    Image.fromarray(pixels).convert(mode).save(path := Path("a.png"))
    data = path.read_bytes()
    path.write_bytes(data[:offset] + encode_chunk(chunk) + data[offset:])
    with Image.open(path) as image:
        assert np.array_equal(read_image_with_alpha(path), to_array(image))
    assert not caplog.text and not capfd.readouterr().err


@pytest.mark.parametrize("channel_count", [3, 4])
def test_png_output_is_lossless(channel_count):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 11, 4), np.uint8)[:, ::-1, :channel_count]
    write_image(Path("a.png"), pixels)
    assert np.array_equal(Image.open("a.png"), pixels)


def test_color_profile_is_converted_or_ignored_if_damaged():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"****").replace(b"bXYZ", b"rXYZ").replace(b"****", b"bXYZ")
    Image.fromarray(create_test_pattern()[..., ::-1]).save("swapped.png", icc_profile=swapped)
    Image.fromarray(create_test_pattern()).save("damaged.png", icc_profile=srgb[:200])
    assert_is_test_pattern("swapped.png", 2)
    assert_is_test_pattern("damaged.png", 0)


@pytest.mark.parametrize("edge", [17_000, 100_000])
def test_oversized_image_is_rejected_from_its_header(edge):
    header = encode_chunk(b"IHDR" + struct.pack(">IIBBBBB", edge, edge, 8, 2, 0, 0, 0))
    Path("huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + encode_chunk(b"IDAT"))
    with pytest.raises(BrushcamError, match="limit"):
        read_image(Path("huge.png"))


@pytest.mark.parametrize("suffix", WRITABLE_SUFFIXES)
def test_short_image_write_keeps_the_old_file(suffix):
    path = Path("out" + suffix)
    image = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    write_image(path, image)
    expected = path.read_bytes()
    with pytest.raises(BrushcamError, match="File too large"), limit_file_size(len(expected) - 300):
        write_image(path, image, overwrite=True)
    assert path.read_bytes() == expected and list(Path().iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".heic", ".avif", ".jpg", ".png", ".webp", ".tif"])
def test_truncated_image_is_an_error(suffix):
    import pillow_heif

    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8))
    path = Path("a" + suffix)
    if suffix == ".heic":
        pillow_heif.from_pillow(image).save(path, tile_size=64)
    else:
        image.save(path)
    assert read_image(path).shape == (128, 128, 3)
    for byte_count in (-500, path.stat().st_size * 2 // 3):
        path.write_bytes(path.read_bytes()[:byte_count])
        with pytest.raises(BrushcamError, match="truncated" if suffix == ".heic" else path.name):
            read_image(path)


def test_heic_needs_its_extra(monkeypatch):
    import pillow_heif

    pillow_heif.from_pillow(Image.fromarray(create_test_pattern())).save("a.HEIC", quality=95)
    assert_is_test_pattern("a.HEIC")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(BrushcamError, match=r"\[heic\]"):
        read_image(Path("a.HEIC"))


def test_oversized_sequence_frame_is_rejected_from_its_header():
    header = encode_chunk(b"IHDR" + struct.pack(">IIBBBBB", 16_000, 16_000, 8, 2, 0, 0, 0))
    Path("1.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + encode_chunk(b"IDAT"))
    with pytest.raises(BrushcamError, match="16000x16000, over the limit of 67 megapixels"):
        open_video("%d.png")


@pytest.mark.parametrize("name", ["a.png", "a.avif", "a.heic", "a.tif"])
@pytest.mark.parametrize(("primaries", "transfer", "level"), [(9, 16, 148), (12, 16, 148), (9, 18, 191)])
def test_hdr_image_is_tone_mapped(name, primaries, transfer, level):
    """`level` is reference white in PQ or HLG, which becomes 0.75 in linear light."""
    import pillow_heif

    pixels, tags = np.full((64, 64, 3), level, np.uint8), bytes([primaries, transfer, 0, 1])
    if name == "a.png":
        data = imagecodecs.png_encode(pixels.astype(np.uint16) * 257)
        Path(name).write_bytes(data[:33] + encode_chunk(b"cICP" + tags) + data[33:])
    elif name == "a.avif":
        options = {"speed": 10, "bitspersample": 10, "primaries": primaries, "transfer": transfer}
        Path(name).write_bytes(imagecodecs.avif_encode(pixels.astype(np.uint16) * 4 + 2, **options))
    elif name == "a.heic":
        image = pillow_heif.from_bytes("RGB;16", (64, 64), (pixels.astype("<u2") * 257).tobytes())
        image.save(name, color_primaries=primaries, transfer_characteristics=transfer, matrix_coefficients=9)
    else:
        profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        Image.fromarray(pixels).save(name, icc_profile=profile + b"cicp" + bytes(4) + tags)
    assert read_image(Path(name)).mean() == pytest.approx(255 * 0.75 ** (1 / 2.4), abs=3)
