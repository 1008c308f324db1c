import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic_frames import SCENE, compute_largest_increase, scale_image

from brushcam.imaging.cuts import is_cut
from brushcam.imaging.exposure import estimate_exposure, normalize_exposure, restore_exposure
from brushcam.imaging.flow import create_thumbnail
from brushcam.imaging.scene import draw_scene

FRAME_SECONDS = 1 / 25


def estimate_exposures(frames):
    state, exposures = None, []
    for frame in frames:
        exposure, state = estimate_exposure(frame, state, FRAME_SECONDS)
        exposures.append(exposure)
    return exposures


def estimate_gains(frames):
    return np.array([np.min(exposure.gain) for exposure in estimate_exposures(frames)])


@given(st.integers(5, 120), st.floats(0.75, 1), st.floats(0, 5), st.booleans())
def test_gain_follows_any_fade_monotonically(frame_count, brightness, scene_time, is_fade_in):
    scene = draw_scene(scene_time, (96, 64))
    order = slice(None, None, -1 if is_fade_in else 1)
    factors = np.linspace(brightness, 0, frame_count)
    gains = estimate_gains(scale_image(scene, factor) for factor in factors[order])[order]
    assert compute_largest_increase(gains) < 0.02
    assert np.corrcoef(gains, factors)[0, 1] > 0.95


def test_fade_is_not_a_cut():
    frames = [scale_image(SCENE, factor) for factor in (1, 0.8, 0.6, 0.4, 0.2, 0.1)]
    thumbnails = [
        create_thumbnail(normalize_exposure(*pair)) for pair in zip(frames, estimate_exposures(frames), strict=True)
    ]
    assert not any(is_cut(*thumbnails[index : index + 2], thumbnails[index]) for index in range(1, 5))


def test_fade_continues_through_a_cut():
    factors = np.linspace(1, 0, 20)
    frames = [scale_image(SCENE if factor > 0.6 else SCENE[::-1], factor) for factor in factors]
    assert compute_largest_increase(estimate_gains(frames)) < 0.02


def test_gain_returns_to_one_after_a_fade_in_to_a_dull_scene():
    factors = [*np.linspace(0, 0.6, 10), *[0.6] * 50]
    assert estimate_gains(scale_image(SCENE, factor) for factor in factors)[-1] == 1


def test_cuts_between_normal_shots_and_from_black_have_full_gain():
    frames = [SCENE, scale_image(SCENE[::-1], 0.6), np.zeros_like(SCENE), scale_image(SCENE, 0.6)]
    assert estimate_gains(frames).tolist() == [1, 1, 0, 1]


def test_night_scene_with_scattered_highlights_is_unchanged():
    image = scale_image(SCENE, 0.1)
    for row in range(4, 96, 16):
        for column in range(4, 160, 16):
            image[row : row + 3, column : column + 3] = 220
    exposure, _ = estimate_exposure(image)
    assert normalize_exposure(image, exposure) is image
    assert restore_exposure(image, exposure) is image


def test_estimation_does_not_modify_its_state():
    _, state = estimate_exposure(SCENE)
    first, second = (estimate_exposure(scale_image(SCENE, 0.7), state, FRAME_SECONDS)[0] for _ in range(2))
    assert np.array_equal(first.gain, second.gain)
    assert np.min(first.gain) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (4, 1), (3, 400), (400, 2)])
@pytest.mark.parametrize("light_level", [20, 255])
def test_dark_frames_of_any_shape_round_trip(shape, light_level):
    image = np.full((*shape, 3), 20, np.uint8)
    image[0, 0] = light_level
    exposure, _ = estimate_exposure(image)
    output = restore_exposure(normalize_exposure(image, exposure), exposure)
    assert (output.shape, output.dtype) == (image.shape, image.dtype)
    assert np.median(output) == pytest.approx(np.median(image), abs=4)


@given(st.integers(5, 120), st.floats(0, 5), st.booleans())
def test_gain_follows_any_fade_through_white(frame_count, scene_time, is_fade_in):
    scene, order = draw_scene(scene_time, (96, 64)), slice(None, None, -1 if is_fade_in else 1)
    factors = np.linspace(1, 0, frame_count)
    exposures = estimate_exposures(~scale_image(~scene, factor) for factor in factors[order])[order]
    gains = np.array([np.min(exposure.gain) for exposure in exposures])
    assert all(exposure.is_normal or exposure.is_inverted for exposure in exposures)
    assert compute_largest_increase(gains) < 0.02 and gains[-1] == 0
    assert np.corrcoef(gains, factors)[0, 1] > 0.95


def test_bright_wall_is_no_fade_when_a_dark_subject_leaves():
    frames = np.full((30, 96, 160, 3), 235, np.uint8)
    for index, frame in enumerate(frames):
        frame[20:, 40 + 5 * index : 110 + 5 * index] = 30
    assert (estimate_gains(frames) == 1).all()


@pytest.mark.parametrize("background", [240, 246, 255])
def test_small_subject_on_white_is_no_fade_until_it_fades(background):
    frames = np.full((18, 96, 160, 3), background, np.uint8)
    for index, frame in enumerate(frames):
        frame[30:60, 60 + 5 * index : 100 + 5 * index] = 60
    assert (estimate_gains(frames) == 1).all()
    factors = np.linspace(1, 0, 25)
    gains = estimate_gains(~scale_image(~frames[0], factor) for factor in factors)
    assert np.abs(np.diff(gains)).max() < 0.2 and np.corrcoef(gains, factors)[0, 1] > 0.95
