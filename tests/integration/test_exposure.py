import numpy as np
import pytest
from synthetic_frames import SCENE, compute_largest_increase, scale_image

from brushcam import Stylizer

STYLES = ["great-wave", "wood-engraving", "starry-night"]


def create_dim_frame(factor, generator):
    return np.clip(SCENE * factor + generator.normal(0, 2, SCENE.shape), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("steady", [0, 0.7])
@pytest.mark.parametrize("style", STYLES)
def test_output_follows_a_fade_through_black(style, steady):
    factors = [*np.linspace(1, 0, 10), *np.linspace(0, 1, 16)]
    stylizer = Stylizer(style, steady=steady)
    means = np.array([stylizer(scale_image(SCENE, factor), index / 25).mean() for index, factor in enumerate(factors)])
    assert np.corrcoef(means, factors)[0, 1] > 0.95
    assert compute_largest_increase(means[:10]) < 3
    assert compute_largest_increase(means[10:][::-1]) < 3
    assert means[9] == 0


def test_still_images_darken_continuously():
    stylizer, means = Stylizer("great-wave"), []
    for factor in np.linspace(0.6, 0, 25):
        stylizer.reset()
        means.append(stylizer(scale_image(SCENE, factor)).mean())
    assert compute_largest_increase(np.array(means)) < 3
    assert np.abs(np.diff(means)).max() < 0.1 * means[0]


@pytest.mark.parametrize(("factor", "light_side"), [(0.02, 4), (0.02, 56), (0.12, 4), (0.12, 16)])
@pytest.mark.parametrize("style", STYLES)
def test_blinking_light_changes_only_its_surroundings(style, factor, light_side):
    stylizer, generator, outputs = Stylizer(style), np.random.default_rng(0), []
    light = np.s_[8 : 8 + light_side, 8 : 8 + light_side]
    for index in range(8):
        frame = create_dim_frame(factor, generator)
        if index // 2 % 2:
            frame[light] = 255
        outputs.append(stylizer(frame))
    assert np.abs(np.diff([output[:, 96:].mean() for output in outputs])).max() < 4
    assert outputs[3][light].mean() > outputs[1][light].mean() + 30


@pytest.mark.parametrize("style", STYLES)
def test_dim_room_is_stylized(style):
    frame = create_dim_frame(0.15, np.random.default_rng(0))
    output = Stylizer(style)(frame)
    expected = Stylizer(style)(SCENE)
    to_expected, to_source = (np.corrcoef(output.ravel(), image.ravel())[0, 1] for image in (expected, frame))
    assert to_expected > to_source
    assert 0.15 < output.mean() / expected.mean() < 0.5


@pytest.mark.parametrize("steady", [0, 0.7])
def test_output_follows_a_fade_through_white_and_a_flash(steady):
    factors = [*np.linspace(1, 0, 10), *np.linspace(0, 1, 10)]
    stylizer = Stylizer("starry-night", steady=steady)
    means = np.array(
        [stylizer(~scale_image(~SCENE, factor), index / 25).mean() for index, factor in enumerate(factors)]
    )
    assert np.corrcoef(means, factors)[0, 1] < -0.95 and means[9] == 255
    stylizer.reset()
    before, flash, after = (
        stylizer(~scale_image(~SCENE, factor), index / 25).mean() for index, factor in enumerate((1, 0.3, 1))
    )
    assert flash > 0.4 * before + 0.6 * 255 and after == pytest.approx(before, abs=3)
