import cv2
import numpy as np
import pytest
from helpers import compute_rms, keep_only_sprites

from brushcam import Stylizer
from brushcam.benchmarks.flicker import measure_pan_flicker, measure_still_flicker
from brushcam.imaging.scene import draw_scene

STYLE = "starry-night"


@pytest.mark.parametrize("measure_flicker", [measure_still_flicker, measure_pan_flicker])
def test_smoothing_more_than_halves_flicker(scene, measure_flicker):
    assert measure_flicker(Stylizer(STYLE), scene) < measure_flicker(Stylizer(STYLE, steady=0), scene) / 2


def test_moving_object_leaves_no_trail(scene):
    stylizer = Stylizer(STYLE)
    for left in range(20, 240, 12):
        frame = scene.copy()
        frame[20:60, left : left + 30] = (250, 20, 20)
        output = stylizer(frame)
    trail_area = np.s_[20:60, :170]
    assert compute_rms(output[trail_area], keep_only_sprites(stylizer)(frame)[trail_area]) < 8


def test_long_shaky_stream_neither_blurs_nor_darkens(scene):
    stylizer, generator = Stylizer(STYLE), np.random.default_rng(0)
    small = cv2.resize(scene, (160, 96), interpolation=cv2.INTER_AREA)
    for shift in generator.normal(0, 0.6, (500, 2)):
        frame = cv2.warpAffine(small, np.column_stack([np.eye(2), shift]), (160, 96), borderMode=cv2.BORDER_REFLECT)
        late_output = stylizer(frame)
    first_output = Stylizer(STYLE)(frame)
    assert late_output.mean() == pytest.approx(first_output.mean(), abs=4)
    assert cv2.Sobel(late_output, cv2.CV_32F, 1, 0).std() > 0.75 * cv2.Sobel(first_output, cv2.CV_32F, 1, 0).std()


def test_output_is_the_same_at_10_and_60_fps(scene):
    def stylize_one_second(frame_rate):
        stylizer = Stylizer(STYLE)
        return [
            stylizer((scene * (1 - 0.2 * index / frame_rate)).astype(np.uint8), time=index / frame_rate)
            for index in range(frame_rate + 1)
        ][-1]

    assert compute_rms(stylize_one_second(10), stylize_one_second(60)) < 3


def test_output_recovers_after_an_object_has_passed(scene):
    stylizer = Stylizer(STYLE)
    stylizer(scene)
    for left in range(20, 200, 6):
        frame = scene.copy()
        frame[60:120, left : left + 60] = scene[-60:, :60][::-1]
        stylizer(frame)
    assert compute_rms([stylizer(scene) for _ in range(75)][-1], keep_only_sprites(stylizer)(scene)) < 2


def test_pan_keeps_most_fine_texture(scene):
    def measure_texture(image):
        return cv2.Laplacian(image, cv2.CV_32F).std()

    stylizer, frames = (
        Stylizer("starry-night"),
        [np.ascontiguousarray(scene[:, index : index + 256]) for index in range(0, 60, 3)],
    )
    assert measure_texture([stylizer(frame) for frame in frames][-1]) > 0.5 * measure_texture(
        Stylizer("starry-night")(frames[-1])
    )


def test_flat_region_keeps_its_texture_beside_a_moving_object(scene):
    def draw_frame(left):
        wall = np.full((256, 512, 3), 180, np.uint8)
        wall[-48:] = np.tile(scene[-48:, :256], (1, 2, 1))
        wall[40:200, left : left + 64] = scene[-160:, :64]
        return wall

    stylizer, wall_area = Stylizer("udnie"), np.s_[40:160, 200:340]
    first, *_, last = (stylizer(draw_frame(left)) for left in range(40, 88, 4))
    assert last[wall_area].std((0, 1)).mean() > 0.85 * first[wall_area].std((0, 1)).mean()


def test_partial_update_matches_a_whole_frame_and_leaves_the_rest_unchanged():
    frame, stylizer = draw_scene(1.0, (480, 272)), Stylizer(device="cpu")
    changed = frame.copy()
    changed[60:100, 220:260] = frame[80:120, 56:96]
    before, output, expected = stylizer(frame), stylizer(changed), keep_only_sprites(stylizer)(changed)
    area = np.s_[60:100, 220:260]
    assert compute_rms(output[area], expected[area]) < 0.25 * compute_rms(before[area], expected[area])
    assert np.array_equal(output[:, :112], before[:, :112]) and np.array_equal(output[208:], before[208:])
