import cv2
import numpy as np
import pytest

from brushcam.imaging.scene import draw_scene
from brushcam.imaging.warp import warp_image


def draw_gray_texture():
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(128, 60, (96, 160)), (0, 0), 0.8)
    return cv2.cvtColor(noise.round().astype(np.uint8), cv2.COLOR_GRAY2RGB)


def create_uniform_flow(shift):
    return np.full((24, 40, 2), shift, np.float32) / 4


@pytest.mark.parametrize("is_sharpened", [False, True])
def test_warp_moves_only_what_the_flow_covers(is_sharpened):
    image, flow = draw_scene(1.0, (160, 96)), np.zeros((24, 40, 2), np.float32)
    flow[8:16, 10:20] = (0.5, -1)
    warped = warp_image(image, flow, is_sharpened)
    assert np.array_equal(warped[36:60, 44:76], image[32:56, 46:78])
    assert not cv2.rectangle(cv2.absdiff(warped, image), (38, 30), (81, 65), 0, cv2.FILLED).any()


@pytest.mark.parametrize("shift", [(0.5, 0), (0, -0.5), (0.25, 0.25), (-1.75, 2.5)])
def test_sharpening_keeps_contrast_and_brightness_over_four_warps(shift):
    image = warped = blurred = draw_gray_texture()
    flow, interior = create_uniform_flow(shift), np.s_[16:-16, 16:-16]
    for _ in range(4):
        warped, blurred = warp_image(warped, flow, is_sharpened=True), warp_image(blurred, flow)
    expected = np.roll(image, (round(-4 * shift[1]), round(-4 * shift[0])), (0, 1))[interior]
    assert warped[interior].std() == pytest.approx(expected.std(), rel=0.06)
    assert warped[interior].mean() == pytest.approx(expected.mean(), abs=0.1)
    assert cv2.PSNR(warped[interior], expected) > cv2.PSNR(blurred[interior], expected) + 3


def test_entering_edge_has_texture_instead_of_streaks():
    image = draw_gray_texture()
    edge = warp_image(image, create_uniform_flow((12, 0)), is_sharpened=True)[:, -12:]
    assert edge.std(1).mean() > 0.7 * image.std()
