from types import SimpleNamespace

import numpy as np
import pytest
from fakes import FakeModel, create_fake_stylizer
from helpers import compute_rms
from hypothesis import given
from hypothesis import strategies as st

LEFT, RIGHT = np.s_[:, :140], np.s_[:, 180:]


def test_none_in_a_blend_lowers_the_strength(scene):
    assert np.array_equal(
        create_fake_stylizer(["udnie", "none"], weights=[3, 1])(scene), create_fake_stylizer("udnie", alpha=0.75)(scene)
    )
    assert np.array_equal(create_fake_stylizer("none")(scene), scene)


def test_white_takes_the_first_style_and_black_the_last_or_none(scene, half_mask):
    both = create_fake_stylizer(["udnie", "the-kiss"])(scene, mask=half_mask)
    first, last = (
        create_fake_stylizer("udnie")(scene, mask=half_mask),
        create_fake_stylizer(["none", "the-kiss"])(scene, mask=half_mask),
    )
    assert np.array_equal(both[LEFT], first[LEFT]) and np.array_equal(both[RIGHT], last[RIGHT])
    assert np.array_equal(first[RIGHT], scene[RIGHT]) and np.array_equal(last[LEFT], scene[LEFT])


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 9))
def test_any_mask_fits_any_frame(height, width, seed):
    generator = np.random.default_rng(seed)
    stylizer, frame = (
        create_fake_stylizer(["udnie", "the-kiss", "none"]),
        generator.integers(0, 256, (height, width, 3), np.uint8),
    )
    assert all(stylizer(frame, mask=generator.random((width, 7)) ** 9).shape == frame.shape for _ in range(2))


def test_masked_fade_blends_each_region_separately(scene, half_mask):
    stylizer = create_fake_stylizer(["udnie", "the-kiss"], mask=half_mask, steady=0)
    stylizer(scene, time=0)
    stylizer.fade_to(["great-wave", "none"])
    output = stylizer(scene, time=0.2)
    for area, styles, mask in ((LEFT, ["udnie", "great-wave"], half_mask), (RIGHT, ["the-kiss", "none"], ~half_mask)):
        assert compute_rms(output[area], create_fake_stylizer(styles, weights=[1, 1], mask=mask)(scene)[area]) < 0.5


def test_masked_fade_of_one_style_leaves_the_black_region_unchanged(scene, half_mask):
    stylizer = create_fake_stylizer("udnie", mask=half_mask)
    stylizer(scene)
    stylizer.fade_to("the-kiss")
    assert all(np.array_equal(stylizer(scene)[RIGHT], scene[RIGHT]) for _ in range(12))


@pytest.mark.parametrize("is_masked", [False, True])
def test_styles_of_different_models_are_composited_as_pixels(scene, half_mask, is_masked):
    mask = half_mask if is_masked else None
    styles = ["udnie", create_fake_stylizer("the-kiss", model=FakeModel("other")).style]
    first, second = (create_fake_stylizer(style, mask=mask)(scene) for style in styles)
    output = create_fake_stylizer(styles, weights=[3, 1], mask=mask)(scene)
    assert compute_rms(output[LEFT], (0.75 * first + 0.25 * second)[LEFT]) < 1
    assert np.array_equal(output[RIGHT], scene[RIGHT]) == is_masked


@pytest.mark.parametrize(("joins_regions", "step_count"), [(False, 2), (True, 1)])
def test_spec_decides_whether_regions_share_a_step(scene, half_mask, joins_regions, step_count):
    model = FakeModel(joins_regions=joins_regions)
    create_fake_stylizer(["udnie", "the-kiss"], model=model, mask=half_mask)(scene)
    assert model.step_count == step_count


def test_uint8_mask_of_zeros_and_ones_is_boolean(scene, half_mask):
    expected = create_fake_stylizer(mask=half_mask)(scene)
    assert np.array_equal(create_fake_stylizer(mask=half_mask // 255)(scene), expected)
    assert compute_rms(expected, scene) > 10


def test_custom_mask_provider_receives_each_frame(scene):
    class BrightnessMask:
        files = ()

        def get_mask(self, frame):
            return np.full((1, 1), 255 * (frame.image.mean() > 100), np.uint8)

    stylizer = create_fake_stylizer(mask=BrightnessMask())
    assert compute_rms(stylizer(scene), scene) > 10
    assert np.array_equal(stylizer(scene // 2), scene // 2)


@pytest.mark.parametrize("dtype", [np.uint8, bool, np.float32])
def test_custom_provider_may_return_zeros_and_ones(scene, half_mask, dtype):
    provider = SimpleNamespace(files=(), get_mask=lambda frame: (half_mask > 0).astype(dtype))
    assert np.array_equal(create_fake_stylizer(mask=provider)(scene), create_fake_stylizer(mask=half_mask)(scene))
