import subprocess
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
from brushcam.media.reader import VideoReader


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


def with_alpha(levels, alpha):
    return np.dstack([levels, levels, levels, np.broadcast_to(np.uint8(alpha), levels.shape)])


@pytest.mark.parametrize(("area", "alpha"), [(np.s_[5, 5], 254), (np.s_[5, 300], 0), (np.s_[:2], 0), (np.s_[:], 128)])
def test_stray_transparency_does_not_replace_a_black_and_white_mask(half_mask, area, alpha):
    image = with_alpha(half_mask, 255)
    image[..., 3][area] = alpha
    Image.fromarray(image).save("mask.png")
    Image.fromarray(image).save("mask.apng", save_all=True, append_images=[Image.fromarray(image[::-1])], duration=40)
    for source in (image, "mask.png", "mask.apng"):
        assert np.array_equal(get_levels(create_mask_provider(source)), half_mask)


def test_opacity_is_the_mask_if_it_carries_the_shape(scene, half_mask):
    small_hole = np.full_like(half_mask, 255)
    small_hole[:4, :4] = 0
    cut_outs = [np.dstack([scene, alpha]) for alpha in (half_mask, small_hole, 0 * half_mask)]
    for image in cut_outs + [with_alpha(gray, half_mask) for gray in (0 * half_mask, half_mask, scene[..., 1])]:
        assert np.array_equal(get_levels(create_mask_provider(image)), image[..., 3])


@pytest.mark.parametrize(
    ("palette", "label", "is_inverted"),
    [
        ([0, 0, 0, 128, 0, 0], 1, False),
        ([0, 0, 0, 128, 0, 0, 0, 128, 0], 2, False),
        ([68, 1, 84, 253, 231, 37], 1, False),
        ([255, 255, 255, 0, 0, 0], 1, True),  # a black and white image, whose colors count
        (None, 1, False),
    ],
)
def test_labels_are_boolean(half_mask, palette, label, is_inverted):
    image = Image.fromarray((half_mask // 255 * label).astype(np.uint8 if palette else np.uint16))
    if palette:
        image.putpalette(palette)
    for name in ("labels.png", "labels.tif"):
        image.save(name)
    for source in (image, "labels.png", "labels.tif"):
        assert np.array_equal(get_levels(create_mask_provider(source)), ~half_mask if is_inverted else half_mask)


@pytest.mark.parametrize("frame_rate", ["10", "30000/1001"])
@pytest.mark.parametrize("start", [0, 0.3])
def test_moving_masks_start_at_the_first_frame_of_a_source_whose_audio_is_earlier(frame_rate, start):
    ramp = f"color=s=32x32:r={frame_rate},format=gray,geq=lum=20*N"
    ffmpeg = ["ffmpeg", "-v", "error"]
    subprocess.run([*ffmpeg, "-f", "lavfi", "-i", ramp, "-frames:v", "12", "%04d.png"], check=True)
    video = ["-itsoffset", "0.2", "-framerate", frame_rate, "-i", "%04d.png"]
    subprocess.run([*ffmpeg, *video, "-f", "lavfi", "-i", "sine=d=1", "-c:v", "ffv1", "clip.mkv"], check=True)
    with VideoReader("clip.mkv", start) as reader:
        frames = [frame.to_source_time(reader.timeline.start) for frame in reader.read_frames()]
    assert frames[0].timestamp > 0.19 and frames[-1].image.max() == 220
    for provider in map(create_mask_provider, ["clip.mkv", "%04d.png"]):
        assert [provider.get_mask(frame).max() for frame in frames] == [frame.image.max() for frame in frames]


def test_sequence_mask_holds_over_a_gap_and_loops():
    for number in (7, 8, 10):
        Image.new("L", (4, 4), number).save(f"{number:02}.png")
    provider = create_mask_provider("%02d.png")
    assert [get_levels(provider, Fraction(index, 25)).max() for index in range(6)] == [7, 8, 8, 10, 7, 8]
    assert len(provider.files) == 3
    with pytest.raises(BrushcamError, match="no files match"):
        create_mask_provider("m%02d.png")
