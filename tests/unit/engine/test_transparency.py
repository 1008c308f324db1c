"""Transparent pixels do not count in the statistics."""

import numpy as np
import pytest
from fakes import create_fake_stylizer
from helpers import compute_rms

from brushcam.imaging.exposure import estimate_exposure


def add_transparent_area(image):
    """Return RGBA that is four times as wide."""
    opaque = np.dstack([image, np.full(image.shape[:2], 255, np.uint8)])
    return np.pad(opaque, ((0, 0), (0, 3 * image.shape[1]), (0, 0)))


@pytest.mark.parametrize("options", [{}, {"preserve_color": True}, {"match_color": True}])
def test_transparent_area_does_not_change_the_visible_area(scene, monkeypatch, options):
    monkeypatch.setattr("fakes._NOISE_GAIN", 0)
    output = create_fake_stylizer(**options)(add_transparent_area(scene))
    assert compute_rms(output[:, : scene.shape[1], :3], create_fake_stylizer(**options)(scene)) < 2


def test_mask_selects_the_styles_of_a_transparent_frame(scene, half_mask, monkeypatch):
    monkeypatch.setattr("fakes._NOISE_GAIN", 0)
    frame, mask = add_transparent_area(scene), np.pad(half_mask, ((0, 0), (0, 3 * scene.shape[1])))
    output = create_fake_stylizer(["udnie", "the-kiss"])(frame, mask=mask)
    expected = create_fake_stylizer(["udnie", "the-kiss"])(scene, mask=half_mask)
    assert compute_rms(output[:, : scene.shape[1], :3], expected) < 3


@pytest.mark.parametrize("visible_side", [1, 12])
def test_exposure_is_that_of_the_visible_pixels(visible_side):
    image, visibility = np.zeros((72, 128, 3), np.uint8), np.zeros((18, 32), np.float32)
    image[:56, :56], visibility[:visible_side, :visible_side] = 150, 1
    state = None
    for _ in range(3):
        exposure, state = estimate_exposure(image, state, 0.04, visibility)
        assert exposure.gain == 1 and state.reference_mean == pytest.approx(150)


def test_fully_transparent_frame_does_not_affect_the_next(scene):
    frame, stylizer = add_transparent_area(scene), create_fake_stylizer()
    assert not stylizer(np.zeros_like(frame)).any()
    assert np.array_equal(stylizer(frame), create_fake_stylizer()(frame))


def test_fully_transparent_frame_hides_no_source(scene):
    assert not create_fake_stylizer()(np.dstack([scene, np.zeros(scene.shape[:2], np.uint8)])).any()
