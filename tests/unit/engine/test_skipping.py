"""Frames that are large enough for the network to skip parts of them."""

import cv2
import numpy as np
import pytest
from fakes import FakeModel, create_fake_stylizer
from helpers import compute_rms
from hypothesis import given, settings
from hypothesis import strategies as st

from brushcam.engine.skipping import compute_grid_size, plan_partial_update
from brushcam.engine.state import StreamState
from brushcam.imaging.scene import draw_scene
from brushcam.models.protocol import Runtime

WIDTH, HEIGHT = 500, 250  # not multiples of the stride
WIDE_SCENE = draw_scene(1.0, (WIDTH + 40, HEIGHT))
SCENE = WIDE_SCENE[:, :WIDTH].copy()


def create_unskipping_stylizer(*arguments, **options):
    model = FakeModel()
    model.runtime = Runtime("mps", "fake", "fp32")
    return create_fake_stylizer(*arguments, model=model, **options)


def count_stylized_frames(stylizer):
    return stylizer.model.pixel_count / (WIDTH * HEIGHT)


def draw_moving_object(index):
    frame = SCENE.copy()
    frame[30:70, 300 + 5 * index : 340 + 5 * index] = SCENE[70:110, 50:90]
    return frame


def draw_pan(index):
    return WIDE_SCENE[:, 3 * index : 3 * index + WIDTH]


def create_mask(right):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[:, :right] = 255
    return mask


def test_sensor_noise_alone_is_skipped():
    stylizer, generator = create_fake_stylizer(), np.random.default_rng(0)
    for _ in range(18):
        stylizer(cv2.add(SCENE, generator.normal(0, 2, SCENE.shape), dtype=cv2.CV_8U))
    assert count_stylized_frames(stylizer) < 3


def test_skipping_stays_close_to_stylizing_everything():
    stylizer, reference = create_fake_stylizer(), create_unskipping_stylizer()
    for frame in map(draw_moving_object, range(12)):
        difference = cv2.absdiff(stylizer(frame), reference(frame))
        assert difference.mean() < 1.5
        assert cv2.blur(difference, (24, 24)).max() < 12
    assert count_stylized_frames(reference) == 12
    assert count_stylized_frames(stylizer) < 12 * 0.5


@pytest.mark.parametrize("frame_rate", [5, 60])
def test_every_frame_of_a_pan_is_stylized(frame_rate):
    stylizer, reference = create_fake_stylizer(), create_unskipping_stylizer()
    for index in range(6):
        assert np.array_equal(*(stylize(draw_pan(index), index / frame_rate) for stylize in (stylizer, reference)))


@given(st.integers(3, WIDTH - 4), st.integers(3, HEIGHT - 4), st.integers(1, 3))
@settings(max_examples=8)
def test_dot_that_lasts_one_frame_shows_in_that_frame_alone(x, y, frame_count):
    stylizer, dot = create_fake_stylizer(), np.s_[y - 1 : y + 2, x - 1 : x + 2]
    changed = SCENE.copy()
    changed[dot] ^= 128
    *_, before, during, after = map(stylizer, [*[SCENE] * frame_count, changed, SCENE])
    contrast = compute_rms(create_fake_stylizer()(changed)[dot], before[dot])
    assert compute_rms(during[dot], before[dot]) > 0.8 * contrast > 4 * compute_rms(after[dot], before[dot])


def test_small_part_that_enters_a_mask_is_stylized_at_once():
    stylizer, mask, part = create_fake_stylizer(), create_mask(100), np.s_[202:206, 402:406]
    stylizer(SCENE, mask=mask)
    mask = cv2.rectangle(mask.copy(), (400, 200), (407, 207), 255, cv2.FILLED)
    first, *_, last = (compute_rms(stylizer(SCENE, mask=mask)[part], SCENE[part]) for _ in range(4))
    assert first > 0.9 * last > 0


def test_statistics_drift_smoothly_where_nothing_changes():
    stylizer, changed = create_fake_stylizer(), SCENE.copy()
    changed[:100, :150] = 255
    outputs = np.array([stylizer(frame)[:, 300:] for frame in [SCENE, *[changed] * 30]], float)
    assert np.abs(np.diff(outputs, axis=0)).mean((1, 2, 3)).max() < 0.15 * np.abs(outputs[-1] - outputs[0]).mean()


@pytest.mark.parametrize("frame_count", [1, 2])
@pytest.mark.parametrize("position", [(0, 0), (100, 230), (HEIGHT - 20, WIDTH - 20)])
def test_small_change_shows_at_once(frame_count, position):
    stylizer, changed = create_fake_stylizer(), SCENE.copy()
    area = np.s_[position[0] : position[0] + 20, position[1] : position[1] + 20]
    changed[area] = 255 - changed[area]
    *_, before = (stylizer(SCENE) for _ in range(frame_count))
    output, expected = stylizer(changed), create_fake_stylizer()(changed)
    assert compute_rms(output[area], expected[area]) < 0.15 * compute_rms(before[area], expected[area])
    assert count_stylized_frames(stylizer) < 1.3


def test_change_below_the_thresholds_is_not_lost():
    stylizer, changed = create_fake_stylizer(), SCENE.copy()
    changed[20:120, 200:300] += 4
    before, expected = stylizer(SCENE), create_fake_stylizer()(changed)
    *_, output = (stylizer(changed) for _ in range(33))
    area = np.s_[30:110, 210:290]
    assert compute_rms(output[area], expected[area]) <= 1 < 0.6 * compute_rms(before[area], expected[area])  # rounding


def test_regions_run_on_their_bounding_boxes():
    stylizer, reference = (
        create(["udnie", "the-kiss"], mask=create_mask(200))
        for create in (create_fake_stylizer, create_unskipping_stylizer)
    )
    assert cv2.absdiff(stylizer(SCENE), reference(SCENE)).max() <= 2
    assert count_stylized_frames(stylizer) < 1.25


@pytest.mark.parametrize("styles", [["udnie", "the-kiss"], "udnie"])
def test_mask_that_jumps_is_followed_at_once(styles):
    stylizer = create_fake_stylizer(styles)
    stylizer(SCENE, mask=create_mask(100))
    before = stylizer(SCENE, mask=create_mask(100))
    output = stylizer(SCENE, mask=create_mask(220))
    inside = create_fake_stylizer(styles)(SCENE, mask=create_mask(220))
    assert compute_rms(output[:, 110:210], inside[:, 110:210]) < 0.4 * compute_rms(
        before[:, 110:210], inside[:, 110:210]
    )


@pytest.mark.parametrize("seconds", [0, 0.4, 0.44])
def test_fade_ends_on_exactly_the_new_style(seconds):
    stylizer = create_fake_stylizer("udnie")
    stylizer(SCENE)
    stylizer.fade_to("the-kiss", seconds=seconds)
    *_, output = (stylizer(SCENE) for _ in range(round(25 * seconds) + 2))
    assert compute_rms(output, create_fake_stylizer("the-kiss")(SCENE)) < 0.5


def test_frame_after_an_abandoned_one_is_unaffected():
    stylizer = create_fake_stylizer()
    expected = stylizer(SCENE)
    stylizer.begin(SCENE)
    assert np.array_equal(stylizer(SCENE), expected)


@pytest.mark.parametrize("options", [{}, {"match_color": True, "mask": create_mask(320)}])
def test_state_saved_on_any_frame_continues_bit_for_bit(options):
    original = create_fake_stylizer(["udnie", "the-kiss"], **options)
    for index in range(9):
        restored = create_fake_stylizer(["udnie", "the-kiss"], **options)
        restored.state = StreamState.from_bytes(original.state.to_bytes())
        assert np.array_equal(restored(draw_moving_object(index)), original(draw_moving_object(index)))
        assert restored.state.to_bytes() == original.state.to_bytes()


@given(st.integers(330, 1400), st.integers(250, 800), st.integers(0, 1000))
def test_partial_update_fades_out_before_the_edges_of_its_boxes(width, height, seed):
    size = width, height
    cells = np.random.default_rng(seed).random(compute_grid_size(size)[::-1]) < 0.004
    update, is_inside = plan_partial_update(cells, size, 16, False), np.zeros((height, width), np.uint8)
    for box in update.boxes:
        is_inside[box.slices] += 1
    weights = update.apply_to(*(np.full((height, width, 3), level, np.uint8) for level in (0, 100)))[..., 0]
    is_edge = cv2.erode(is_inside, np.ones((3, 3), np.uint8)) < is_inside
    assert is_inside.max() <= 1 and weights[is_edge].max(initial=0) <= 25
    assert (
        weights[cv2.resize(cells.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0].min(initial=100) > 90
    )
