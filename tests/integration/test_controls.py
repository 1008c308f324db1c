from functools import partial
from itertools import pairwise

import cv2
import numpy as np
import pytest
import torch
from cli_runner import invoke_cli
from helpers import assert_rejected, compute_rms, decode_frames, write_frames
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from brushcam import Stylizer, stylize_video
from brushcam.benchmarks.flicker import measure_still_flicker
from brushcam.networks.adain import compute_moments
from brushcam.styles.style import prepare_style_image

STYLE = "starry-night"
LEFT, RIGHT = np.s_[:, :140], np.s_[:, 180:]


def compute_color_statistics(image):
    pixels = image.reshape(-1, 3).astype(float)
    directions, variances, _ = np.linalg.svd(np.cov(pixels.T))
    return pixels.mean(0), directions * np.sqrt(variances) @ directions.T


def test_color_matching_approximates_recoloring_the_style_image(scene, style_path):
    image = prepare_style_image(np.array(Image.open(style_path)))
    (mean, root), (style_mean, style_root) = compute_color_statistics(scene), compute_color_statistics(image)
    recolored = ((image - style_mean) @ (root @ np.linalg.inv(style_root)).T + mean).clip(0, 255).astype(np.uint8)
    expected = Stylizer(recolored)(scene)
    assert compute_rms(Stylizer(style_path, match_color=True)(scene), expected) < 0.5 * compute_rms(
        Stylizer(style_path)(scene), expected
    )


@pytest.mark.parametrize("style", ["starry-night", "the-scream", "wood-engraving"])
def test_builtin_styles_can_match_colors(scene, style):
    output = Stylizer(style, match_color=True)(scene)
    assert output.mean((0, 1)) == pytest.approx(scene.mean((0, 1)), abs=20)
    assert compute_rms(output, scene) > 10


def test_color_matching_does_not_flicker(scene):
    assert measure_still_flicker(Stylizer(STYLE, match_color=True), scene) < 1


def test_fade_passes_evenly_from_one_style_to_the_next(scene):
    stylizer = Stylizer("udnie")
    frames = [stylizer(scene)]
    stylizer.fade_to("the-kiss")
    frames += [stylizer(scene) for _ in range(11)]
    assert compute_rms(frames[-1], Stylizer("the-kiss")(scene)) < 1
    assert max(compute_rms(a, b) for a, b in pairwise(frames)) < 0.3 * compute_rms(frames[0], frames[-1])


def test_temporal_smoothing_reduces_flicker_during_a_fade(scene):
    def measure_fade_flicker(steady):
        stylizer = Stylizer("udnie", steady=steady)
        noise = np.random.default_rng(0).normal(0, 2, (10, *scene.shape))
        first_frame, *frames = (scene + noise).round().clip(0, 255).astype(np.uint8)
        stylizer(first_frame)
        stylizer.fade_to("the-kiss")
        outputs = np.array(list(map(stylizer, frames)), float)
        return np.diff(outputs, 2, axis=0).std()  # the second difference cancels the fade itself

    assert measure_fade_flicker(0.7) < measure_fade_flicker(0) / 2


@given(st.integers(0, 99))
def test_moments_are_those_of_the_region(seed):
    generator = np.random.default_rng(seed)
    features, region = generator.normal(1, 2, (1, 3, 4, 6)), generator.random((4, 6)) < 0.5
    inside = features[0][:, region]
    actual = compute_moments(torch.tensor(features), torch.tensor(region)[None, None].float())[0].numpy()
    assert actual == pytest.approx(np.stack([inside.mean(1), np.square(inside).mean(1)]), abs=1e-4)


def test_region_is_stylized_as_if_it_were_the_whole_image(scene, half_mask):
    scene = scene.copy()
    scene[:, 168:] //= 4
    create_stylizer = partial(Stylizer, STYLE, texture=0)  # the sprites' positions depend on the image's size
    alone = create_stylizer()(scene[:, :160])[:, :100]
    masked, whole = (create_stylizer(mask=mask)(scene)[:, :100] for mask in (half_mask, None))
    assert compute_rms(masked, alone) < 0.5 * compute_rms(whole, alone)


def test_controls_combine(scene, half_mask):
    stylizer = Stylizer(["udnie", "the-kiss"], weights=[3, 1], alpha=0.8, match_color=True, mask=half_mask, size=96)
    output = stylizer(letterboxed := np.pad(scene, ((24, 24), (0, 0), (0, 0))))
    assert np.array_equal(output[RIGHT], letterboxed[RIGHT]) and not output[:24].any()
    color_error = np.abs(output[LEFT].mean((0, 1)) - letterboxed[LEFT].mean((0, 1)))
    assert (color_error < 0.5 * letterboxed[LEFT].std((0, 1))).all()
    stylizer.match_color = False
    assert color_error.max() < np.abs(stylizer(letterboxed)[LEFT].mean((0, 1)) - letterboxed[LEFT].mean((0, 1))).max()
    assert compute_rms(output[LEFT], letterboxed[LEFT]) > 8


def test_moving_mask_leaves_no_trail(scene, half_mask):
    stylizer = Stylizer(["great-wave", "starry-night"])
    stylizer(scene, mask=half_mask)
    assert stylizer(scene, mask=~half_mask)[LEFT].mean() < Stylizer(STYLE)(scene, mask=half_mask)[LEFT].mean() + 30


def test_video_mask_follows_timestamps_and_loops(scene, tmp_path):
    write_frames(tmp_path / "in.mp4", [scene] * 6, range(0, 240, 40))
    write_frames(tmp_path / "mask.mp4", [np.full((32, 32, 3), level, np.uint8) for level in (255, 0)], [0, 80])
    stylize_video("in.mp4", "out.mp4", STYLE, mask="mask.mp4", start=0.04)
    assert [compute_rms(image, scene) > 20 for image in decode_frames("out.mp4")] == [
        True,
        False,
        True,
        True,
        False,
    ]


def test_cli_takes_a_mask_and_never_overwrites_it(style_path, half_mask):
    Image.fromarray(half_mask).save("mask.png")
    result = invoke_cli("image", style_path, "-s", STYLE, "--mask", "mask.png", "--preserve-color", "-o", "out.png")
    assert result.returncode == 0, result.stderr
    source, output = (cv2.imread(str(name)) for name in (style_path, "out.png"))
    assert np.array_equal(output[:, 120:], source[:, 120:]) and compute_rms(output[:, :80], source[:, :80]) > 8
    assert_rejected(
        invoke_cli("image", style_path, "--mask", "mask.png", "-o", "mask.png", "--overwrite"), "is an input"
    )
