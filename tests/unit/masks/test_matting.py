import cv2
import numpy as np
import pytest

from brushcam.masks.matting import refine_matte

EDGE_COLUMN = 60


def draw_halves(left_color, right_color):
    image = np.full((64, 120, 3), right_color, np.uint8)
    image[:, :EDGE_COLUMN] = left_color
    return image


def draw_coarse_edge(column):
    return cv2.GaussianBlur(np.tile(np.arange(120) < column, (64, 1)).astype(np.float32), (0, 0), 2)


def find_edge(matte):
    return matte[32].sum() / 255


@pytest.mark.parametrize("error", [-2, 2])
@pytest.mark.parametrize("colors", [((20, 20, 20), (200, 200, 210)), ((200, 60, 60), (40, 140, 70))])  # equal luma
def test_edge_moves_to_the_edge_in_the_image(colors, error):
    matte = refine_matte(draw_coarse_edge(EDGE_COLUMN + error), draw_halves(*colors))
    assert find_edge(matte) == pytest.approx(EDGE_COLUMN, abs=0.5)
    assert (matte[:, :50] == 255).all() and not matte[:, 70:].any()


def test_edge_stays_where_the_image_has_none():
    assert find_edge(refine_matte(draw_coarse_edge(63), draw_halves(90, 90))) == pytest.approx(63, abs=0.2)


def test_previous_matte_does_not_hold_a_moved_edge():
    image, probabilities = draw_halves(20, 200), draw_coarse_edge(EDGE_COLUMN)
    expected = refine_matte(probabilities, image)
    actual = refine_matte(probabilities, image, np.roll(expected, 3, 1))
    assert find_edge(actual) == pytest.approx(find_edge(expected), abs=0.2)
