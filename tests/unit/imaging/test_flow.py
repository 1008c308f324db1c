import cv2
import numpy as np
import pytest
from fakes import FakeModel

from brushcam import Stylizer
from brushcam.engine.tracking import TrackingStep
from brushcam.imaging.flow import create_thumbnail, measure_motion
from brushcam.imaging.resize import get_size
from brushcam.imaging.texture.motion import track_points


@pytest.fixture
def estimate_motion():
    settings = Stylizer(model=FakeModel()).timeline.final_settings

    def measure_pair(previous, current):
        size, thumbnails = get_size(current), [create_thumbnail(image) for image in (previous, current)]
        track = TrackingStep(None, thumbnails[0], size, settings, 0).advance_track(None)
        step = TrackingStep(track, thumbnails[1], size, settings, 0.04)
        motion = measure_motion(*thumbnails, step.compute_flow(step.find_shifts()))
        return motion._replace(flow=cv2.resize(motion.flow, size) * size[0] / motion.flow.shape[1])  # in pixels

    return measure_pair


def draw_shaded_wall(brightness):
    levels = np.linspace(brightness, brightness + 40, 320).round().astype(np.uint8)
    return np.tile(levels[None, :, None], (192, 1, 3))


def test_pan_moves_everything_alike(estimate_motion, scene):
    assert np.abs(estimate_motion(scene[:, :-4], scene[:, 4:]).flow - (4, 0)).max() < 0.2


def test_subject_before_a_plain_wall_does_not_move_the_wall(estimate_motion, scene):
    previous, current = draw_shaded_wall(100), draw_shaded_wall(100)
    previous[:, 100:180] = current[:, 102:182] = scene[:, 20:100]
    flow = estimate_motion(previous, current).flow
    assert not flow[:, 260:].any()
    assert np.median(flow[60:160, 110:170, 0]) == pytest.approx(-2, abs=0.4)


def test_change_of_brightness_on_a_shaded_wall_is_not_motion(estimate_motion):
    assert not estimate_motion(draw_shaded_wall(100), draw_shaded_wall(101)).flow.any()


def test_what_enters_the_frame_has_no_confidence(estimate_motion, scene):
    confidence = estimate_motion(scene[:, :-12], scene[:, 12:]).confidence
    assert not confidence[:, -5:].any() and confidence[:, 10:-10].mean() > 0.9


def test_block_noise_on_a_plain_surface_seldom_moves_a_sprite():
    noise = np.random.default_rng(0).normal(100, 1.5, (2, 45, 80)).repeat(4, 1).repeat(4, 2)
    points = np.indices((20, 11), np.float32).reshape(2, -1).T * 15 + 10
    shifts, _ = track_points(*(cv2.GaussianBlur(image, (5, 5), 0.9).astype(np.uint8) for image in noise), points)
    assert (np.abs(shifts).max(1) > 1).mean() < 0.05
