import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from fakes import create_fake_stylizer
from helpers import write_frames
from PIL import Image

from brushcam import BrushcamError
from brushcam.core.frame import Frame
from brushcam.masks.providers import create_mask_provider


def get_levels(provider, timestamp=0):
    return provider.get_mask(Frame(np.zeros((1, 1, 3), np.uint8), Fraction(timestamp)))


def test_mask_is_the_same_in_every_format(scene, half_mask):
    Image.fromarray(half_mask).convert("1").save("bits.png")
    Image.fromarray(np.dstack([scene, half_mask])).save("cut-out.png")
    Image.fromarray(half_mask.astype(np.uint16) * 257).save("deep.png")
    sources = (
        "bits.png",
        "cut-out.png",
        Path("deep.png"),
        half_mask > 0,
        half_mask / 255,
        half_mask // 255,
        np.dstack([half_mask] * 3),
    )
    assert all(
        np.array_equal(get_levels(create_mask_provider(source)), half_mask)
        for source in (*sources, Image.fromarray(half_mask))
    )


def test_probabilities_near_zero_are_not_boolean():
    assert get_levels(create_mask_provider(np.eye(2) * 0.004)).max() == 1


@pytest.mark.parametrize("origin", [0, 1_800_000_000])  # a multiple of the duration, as large as `time.time()`
def test_video_mask_loops_and_seeks_in_both_directions(tmp_path, origin):
    images = [np.full((32, 32, 3), level, np.uint8) for level in (0, 100, 200)]
    provider = create_mask_provider(write_frames(tmp_path / "mask.mp4", images, [0, 40, 80]))
    indices = [1, 2, 3, 4, 0, 8, 7, 300, 2]
    actual = [round(get_levels(provider, origin + Fraction(index, 25)).mean() / 100) for index in indices]
    assert actual == [index % 3 for index in indices]


def test_video_mask_accepts_wall_clock_time(scene, tmp_path):
    mask_path = write_frames(tmp_path / "mask.mp4", [np.full((32, 32, 3), 255, np.uint8)] * 2, [0, 40])
    assert np.array_equal(create_fake_stylizer(mask=mask_path)(scene, time=time.time()), create_fake_stylizer()(scene))


@pytest.mark.parametrize(
    "mask",
    [
        7,
        np.zeros(5),
        np.full((4, 4), 2.0),
        np.full((4, 4), np.nan),
        "missing.png",
        "~missing.png",
        np.zeros((4, 4), complex),
    ],
)
def test_invalid_masks_are_rejected(mask):
    with pytest.raises(BrushcamError):
        create_mask_provider(mask)
