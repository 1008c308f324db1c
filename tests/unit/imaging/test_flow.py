import numpy as np
import pytest

from brushcam.imaging.flow import MotionEstimator, create_thumbnail


def estimate_motion(previous, current):
    return MotionEstimator().estimate_motion(create_thumbnail(previous), create_thumbnail(current))


def draw_shaded_wall(brightness):
    levels = np.linspace(brightness, brightness + 40, 320).round().astype(np.uint8)
    return np.tile(levels[None, :, None], (192, 1, 3))


def test_pan_is_camera_motion(scene):
    assert estimate_motion(scene[:, :-4], scene[:, 4:]).camera_motion == pytest.approx([2, 0], abs=0.1)


def test_subject_before_a_plain_wall_is_not_camera_motion(scene):
    previous, current = draw_shaded_wall(100), draw_shaded_wall(100)
    previous[:, 100:180] = current[:, 102:182] = scene[:, 20:100]
    motion = estimate_motion(previous, current)
    assert not motion.camera_motion.any()
    assert not motion.flow[:, 110:].any()
    assert np.median(motion.flow[30:80, 55:85, 0]) == pytest.approx(-1, abs=0.2)


def test_change_of_brightness_on_a_shaded_wall_is_not_motion():
    assert not estimate_motion(draw_shaded_wall(100), draw_shaded_wall(101)).flow.any()


def test_what_enters_the_frame_has_no_confidence(scene):
    confidence = estimate_motion(scene[:, :-12], scene[:, 12:]).confidence
    assert not confidence[:, -5:].any() and confidence[:, 10:-10].mean() > 0.9
