"""A style image's transparent background and plain border are not encoded."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import create_fake_stylizer
from PIL import Image

from brushcam.media.images.files import convert_to_artwork, flatten_alpha, read_image
from brushcam.styles.library import StyleLibrary

ARTWORK = cv2.resize(np.random.default_rng(0).integers(40, 200, (24, 32, 3), np.uint8), (128, 96))


def add_border(image, widths, color):
    return cv2.copyMakeBorder(image, *widths, cv2.BORDER_CONSTANT, value=color)


@pytest.mark.parametrize("widths", [(40, 40, 40, 40), (10, 60, 10, 10), (30, 30, 0, 0), (0, 0, 90, 90)])
@pytest.mark.parametrize("color", [(255, 255, 255), (0, 0, 0), (240, 230, 210), (9, 9, 9, 0)])
def test_border_does_not_change_the_style(widths, color):
    artwork = cv2.cvtColor(ARTWORK, cv2.COLOR_RGB2RGBA) if len(color) == 4 else ARTWORK
    Image.fromarray(image := add_border(artwork, widths, color)).save("framed.png")
    expected = create_fake_stylizer(ARTWORK).style.vector
    assert all(np.array_equal(create_fake_stylizer(source).style.vector, expected) for source in (image, "framed.png"))


def test_mat_and_frame_are_both_removed():
    framed = add_border(add_border(ARTWORK, [30] * 4, (255, 255, 255)), [12] * 4, (0, 0, 0))
    assert np.array_equal(convert_to_artwork(framed), ARTWORK)


def test_border_is_removed_despite_jpeg_noise():
    Image.fromarray(add_border(ARTWORK, [43] * 4, (255, 255, 255))).save("framed.jpg", quality=75)
    assert convert_to_artwork(read_image(Path("framed.jpg"))).shape == pytest.approx(ARTWORK.shape, abs=10)


def test_transparent_background_is_replaced_by_the_visible_texture():
    alpha = cv2.circle(np.zeros(ARTWORK.shape[:2], np.uint8), (64, 48), 40, 255, 12)
    artwork = convert_to_artwork(np.dstack([ARTWORK * (alpha[..., None] > 0), alpha]))
    assert artwork.shape[2] == 3 and artwork.min() >= 40 and artwork.max() < 200
    assert artwork.std() == pytest.approx(ARTWORK.std(), rel=0.15)


@pytest.mark.parametrize(
    "image",
    [
        ARTWORK,
        ARTWORK[:1, :1],
        ARTWORK[:1],
        np.full((64, 64, 3), 90, np.uint8),
        np.zeros((64, 64, 4), np.uint8),
        add_border(ARTWORK, (50, 0, 0, 0), (255, 255, 255)),
        add_border(np.zeros_like(ARTWORK), [30] * 4, (255, 255, 255)),
        cv2.circle(np.zeros((96, 96, 4), np.uint8), (48, 48), 30, (0, 0, 0, 255), 2),
    ],
    ids=["painting", "pixel", "row", "flat", "transparent", "plain sky", "flat square", "line drawing"],
)
def test_image_without_a_border_is_unchanged(image):
    assert np.array_equal(convert_to_artwork(image), flatten_alpha(image))


def test_library_stores_only_the_artwork():
    Image.fromarray(add_border(cv2.cvtColor(ARTWORK, cv2.COLOR_RGB2RGBA), (0, 50, 0, 50), (0,) * 4)).save("a.png")
    library = StyleLibrary([])
    assert np.array_equal(read_image(library.get_source(library.add_style(Path("a.png"), "a.png"))), ARTWORK)
