from pathlib import Path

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
    with pytest.raises(BrushcamError, match=r"a sequence cannot be \.exr"):
        open_video("%04d.exr")
