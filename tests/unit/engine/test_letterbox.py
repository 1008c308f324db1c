import cv2
import numpy as np
import pytest
from fakes import create_fake_stylizer
from synthetic_frames import LETTERBOX, PILLARBOX, add_caption, add_inset

from brushcam.imaging.boxes import Box


def compress_image(image):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_COLOR)


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("color", ["white", "yellow"])
@pytest.mark.parametrize("text", ["Wind from the west, force three now", "Wind from the west,\nforce three"])
def test_caption_in_the_first_frame_is_legible_on_black(text, color, is_compressed):
    frame = add_caption(LETTERBOX, text, color)
    frame = compress_image(frame) if is_compressed else frame
    output = create_fake_stylizer("great-wave")(frame)
    is_stroke = frame[156:].max(2) > 128
    assert is_stroke.sum() > 100
    assert np.array_equal(output[156:][is_stroke], frame[156:][is_stroke])
    assert output[:36].max() <= 2
    assert np.all(output[156:] <= np.maximum(frame[156:], 2))


@pytest.mark.parametrize("is_in_first_frame", [False, True])
@pytest.mark.parametrize(
    ("background", "box", "brightness"),
    [
        (PILLARBOX, Box(10, 8, 50, 56), 1),
        (PILLARBOX, Box(0, 0, 100, 64), 1),
        (PILLARBOX, Box(90, 200, 130, 250), 0.15),
        (LETTERBOX, Box(158, 190, 190, 250), 1),
    ],
)
def test_inset_is_stylized_and_the_rest_of_the_frame_is_unaffected(background, box, brightness, is_in_first_frame):
    stylizer, frame = create_fake_stylizer("great-wave", steady=0), add_inset(background, box, brightness)
    if not is_in_first_frame:
        stylizer(background)
    expected = create_fake_stylizer("great-wave")(background)
    expected[box.slices] = create_fake_stylizer("great-wave")(frame[box.slices])
    assert np.array_equal(stylizer(frame), expected)


def test_inset_is_stylized_when_a_mask_excludes_the_active_area():
    frame, mask = add_inset(PILLARBOX, box := Box(10, 8, 50, 48)), np.zeros((144, 256), np.uint8)
    mask[:, :56] = 255
    output = create_fake_stylizer("great-wave", mask=mask)(frame)
    assert np.array_equal(output[:, 64:], frame[:, 64:])
    assert cv2.absdiff(output, frame)[box.slices].mean() > 15


def test_bars_stay_black_during_a_fade_in():
    stylizer = create_fake_stylizer("great-wave")
    for factor in np.linspace(0, 0.2, 11):
        assert stylizer(cv2.convertScaleAbs(LETTERBOX, alpha=factor))[:40].max() <= 2


@pytest.mark.parametrize("bars", [((24, 24), (0, 0)), ((0, 0), (41, 40)), ((16, 16), (30, 30))])
def test_bars_stay_black_and_do_not_affect_the_active_area(scene, bars):
    output = create_fake_stylizer()(np.pad(scene, (*bars, (0, 0))))
    assert np.array_equal(output, np.pad(create_fake_stylizer()(scene), (*bars, (0, 0))))


def test_bars_survive_subtitles_and_a_dark_scene(scene):
    stylizer, frame = create_fake_stylizer("great-wave"), np.pad(scene, ((24, 24), (0, 0), (0, 0)))
    stylizer(frame)
    frame[24:80], frame[-14:-8, 120:200] = 0, 255
    output = stylizer(frame)
    assert np.array_equal(output[-24:], frame[-24:]) and output[:24].max() == 0 and output[30:70].mean() > 10


def test_black_frames_stay_black():
    assert create_fake_stylizer("great-wave")(np.full((64, 64, 3), 2, np.uint8)).max() == 2
