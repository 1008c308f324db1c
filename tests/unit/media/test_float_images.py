from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import create_test_pattern

from brushcam import BrushcamError
from brushcam.media.images.files import read_image_with_alpha
from brushcam.media.sequence_reader import open_video

PATH = Path("a.tif")
RGB = create_test_pattern()
ALPHA = np.where(RGB[..., 0] > 100, 255, 102).astype(np.uint8)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize("has_alpha", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"compression": "lzw", "predictor": True}, {"byteorder": ">", "tile": (32, 32)}]
)
def test_float_tiff_is_decoded(dtype, channel_count, has_alpha, options):
    alpha = [ALPHA] if has_alpha else []
    samples = (np.dstack([RGB[..., :channel_count], *alpha]).squeeze() / 255).astype(dtype)
    photometric = "rgb" if channel_count == 3 else "minisblack"
    tifffile.imwrite(PATH, samples, photometric=photometric, extrasamples=["unassalpha"] * has_alpha, **options)
    expected = np.dstack([np.broadcast_to(RGB[..., :channel_count], RGB.shape), *alpha])
    assert np.array_equal(read_image_with_alpha(PATH), expected)


def test_planes_premultiplied_alpha_and_orientation_are_applied():
    expected = np.dstack([RGB, ALPHA])
    samples = np.rot90(expected) / np.float32(255)
    samples[..., :3] *= samples[..., 3:]
    options = {"planarconfig": "separate", "extrasamples": ["assocalpha"], "extratags": [(274, "H", 1, 6)]}
    tifffile.imwrite(PATH, samples.transpose(2, 0, 1), photometric="rgb", **options)
    assert np.array_equal(read_image_with_alpha(PATH), expected)


@pytest.mark.parametrize("white_level", [1, 255])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_samples_out_of_range_are_clipped(white_level, dtype):
    samples, expected = RGB[..., 0] * (white_level / 255), RGB[..., 0].copy()
    samples[0, :6] = np.multiply([1.02, 200, -1, np.inf, -np.inf, np.nan], white_level)
    expected[0, :6] = 255, 255, 0, 255, 0, 0
    tifffile.imwrite(PATH, samples.astype(dtype))
    assert np.array_equal(read_image_with_alpha(PATH)[..., 0], expected)


@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
@pytest.mark.parametrize("byte_count", [6, 40, -500])
def test_truncated_float_tiff_is_an_error(compression, byte_count):
    tifffile.imwrite(PATH, np.random.default_rng(0).random((32, 32, 3)), photometric="rgb", compression=compression)
    PATH.write_bytes(PATH.read_bytes()[:byte_count])
    with pytest.raises(BrushcamError, match=PATH.name):
        read_image_with_alpha(PATH)


@pytest.mark.parametrize("channel_count", [3, 4])
def test_float_sequence_has_alpha_even_if_its_first_frame_is_opaque(channel_count):
    for number, level in enumerate([1, 0.5]):
        tifffile.imwrite(f"{number}.tif", np.full((8, 8, channel_count), level, "f4"), photometric="rgb")
    assert open_video("%d.tif").has_alpha == (channel_count == 4)


def test_sequence_in_an_unsupported_format_is_named():
    with pytest.raises(BrushcamError, match=r"a sequence cannot be \.dpx"):
        open_video("%04d.dpx")


def decode_srgb(levels):
    return np.where(levels <= 10, levels / 255 / 12.92, ((levels / 255 + 0.055) / 1.055) ** 2.4)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_exr_is_linear_light_as_an_image_a_sequence_and_a_video(dtype, channel_count):
    levels = RGB[..., :channel_count]
    samples, expected = decode_srgb(levels), np.broadcast_to(levels, RGB.shape)
    if channel_count == 4:
        samples, expected = np.dstack([samples * ALPHA[..., None] / 255, ALPHA / 255]), np.dstack([RGB, ALPHA])
    Path("1.exr").write_bytes(imagecodecs.exr_encode(samples.astype(dtype)))
    assert np.array_equal(read_image_with_alpha(Path("1.exr")), expected)
    for source in ("%d.exr", "1.exr"):
        with open_video(source) as reader:
            assert np.array_equal(next(reader.read_frames()).to_array(), expected)


def test_exr_with_only_named_layers_gives_the_first():
    data = imagecodecs.exr_encode(decode_srgb(RGB).astype("f2"), compression="none")
    start = data.index(b"chlist\0") + 7
    entries = b"".join(b"Combined." + data[offset : offset + 18] for offset in range(start + 4, start + 58, 18)) + b"\0"
    header_end = len(data) - 64 * (8 + 8 + RGB[0].size * 2)  # each row has an offset, a header and its samples
    offsets = np.frombuffer(data, "<u8", 64, header_end) + 27
    header = data[:start] + len(entries).to_bytes(4, "little") + entries + data[start + 59 : header_end]
    Path("a.exr").write_bytes(header + offsets.tobytes() + data[header_end + 512 :])
    assert np.array_equal(read_image_with_alpha(Path("a.exr")), RGB)


@pytest.mark.parametrize("byte_count", [6, 300, -500])
def test_truncated_exr_is_an_error(byte_count):
    Path("a.exr").write_bytes(imagecodecs.exr_encode(np.random.default_rng(0).random((32, 32, 3), "f4"))[:byte_count])
    with pytest.raises(BrushcamError, match=r"a\.exr"):
        read_image_with_alpha(Path("a.exr"))
