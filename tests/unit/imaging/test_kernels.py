"""The kernels against OpenCV, at sizes that are no multiple of a vector."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from brushcam.imaging.blending import blend_images
from brushcam.imaging.detail import DETAIL_GAIN, GATE_UNIT, NOISE_LEVEL, GatedLayer, restore_size
from brushcam.imaging.lucas_kanade import ImagePair
from brushcam.imaging.reduction import resize_rgb
from brushcam.imaging.resize import resize_image

SIZES = st.tuples(st.integers(1, 90), st.integers(1, 60))


def create_images(count, size, low=0, high=256):
    return np.random.default_rng(0).integers(low, high, (count, size[1], size[0], 3), np.uint8)


@given(SIZES, SIZES)
def test_reduction_equals_opencvs(size, new_size):
    (image,) = create_images(1, size)
    assert np.abs(resize_rgb(image, new_size) - resize_image(np.float32(image), new_size).clip(0, 255)).max() <= 2


def test_halving_keeps_the_mean():
    (image,) = create_images(1, (256, 256))
    assert resize_rgb(image, (16, 16)).mean() == pytest.approx(image.mean(), abs=0.2)


@given(SIZES, st.integers(1, 90), st.integers(0, 60), st.floats(0, 1.5))
def test_restored_size_has_the_sources_detail_and_the_gated_layer(size, extra_width, extra_height, gate):
    new_size = size[0] + extra_width, size[1] + extra_height
    (stylized, reduced), (source, layer) = create_images(2, size, 96, 160), create_images(2, new_size, 112, 144)
    base, low_band = (cv2.resize(np.float32(x), new_size, interpolation=cv2.INTER_CUBIC) for x in (stylized, reduced))
    detail = cv2.cvtColor(source - low_band, cv2.COLOR_RGB2GRAY)[..., None]
    expected = base + DETAIL_GAIN * (detail - detail.clip(-NOISE_LEVEL, NOISE_LEVEL))
    assert np.abs(restore_size(stylized, reduced, source) - expected).max() < 4
    texture = GatedLayer(np.full((3, 3, 3), round(gate * GATE_UNIT), np.uint8), layer, 1)
    assert np.abs(restore_size(stylized, reduced, source, texture) - expected - gate * (layer - 128.0)).max() < 4.5


@given(SIZES)
def test_blend_equals_opencvs(size):
    (foreground, background), weight = create_images(2, size), np.array([[0, 1], [0.3, 1]], np.float32)
    expected = cv2.blendLinear(foreground, background, stretched := cv2.resize(weight, size), 1 - stretched)
    assert cv2.absdiff(blend_images(foreground, background, weight), expected).max() <= 3


@given(st.floats(-8, 8), st.floats(-8, 8))
def test_points_are_tracked_to_a_fraction_of_a_pixel(x, y):
    image = cv2.GaussianBlur(create_images(1, (200, 150))[0, ..., 0].astype(np.float32), (0, 0), 4)
    previous = cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    current = cv2.warpAffine(previous, np.float32([[1, 0, x], [0, 1, y]]), (200, 150), borderMode=cv2.BORDER_REFLECT)
    pair, points = ImagePair(previous, current), np.float32([[60, 50], [100.5, 75.5], [140, 100]])
    shifts, is_found = pair.find_shifts(points)
    assert is_found.all() and np.abs(shifts - (x, y)).max() < 0.1
    assert (pair.measure_errors(points, shifts) < 1.5).all()
