import numpy as np
import pytest
from fakes import FakeModel, create_fake_stylizer
from helpers import compute_rms
from hypothesis import given
from hypothesis import strategies as st

from brushcam import Stylizer
from brushcam.imaging.scene import draw_scene


def test_frames_are_independent_without_smoothing(scene):
    stylizer = create_fake_stylizer(steady=0)
    stylizer(np.roll(scene, 2, 1))
    assert np.array_equal(stylizer(scene), create_fake_stylizer()(scene))


def test_cut_and_reset_discard_the_previous_scene(scene):
    stylizer, other = create_fake_stylizer(), scene[::-1, ::-1]
    for step in range(3):
        stylizer(np.roll(scene, 2 * step, 1))
    assert np.array_equal(stylizer(other), create_fake_stylizer()(other))
    stylizer.reset()
    assert np.array_equal(stylizer(np.roll(other, 1, 1)), create_fake_stylizer()(np.roll(other, 1, 1)))


def test_drawing_on_an_output_does_not_affect_the_next(scene):
    stylizer = create_fake_stylizer()
    stylizer(scene)[:] = 255
    assert compute_rms(stylizer(scene), create_fake_stylizer()(scene)) < 1


CHANGES = {
    "nothing": lambda stylizer: None,
    "reset": Stylizer.reset,
    "fade": lambda stylizer: stylizer.fade_to("udnie"),
    "mask": lambda stylizer: setattr(stylizer, "mask", np.eye(2)),
    "size": lambda stylizer: setattr(stylizer, "size", 48),
    "steady": lambda stylizer: setattr(stylizer, "steady", float(not stylizer.steady)),
    "alpha": lambda stylizer: setattr(stylizer, "alpha", 1 - stylizer.alpha),
}


@given(st.lists(st.sampled_from(["nothing", "nothing", *CHANGES]), min_size=3, max_size=8))
def test_pipelined_frames_equal_sequential_frames(changes):
    pipelined, sequential, pending_frames, expected = create_fake_stylizer(), create_fake_stylizer(), [], []
    for index, change in enumerate(changes):
        frame = draw_scene(index / 25, (160, 96))
        for stylizer in (pipelined, sequential):
            CHANGES[change](stylizer)
        pending_frames.append(pipelined.begin(frame))
        expected.append(sequential(frame))
    assert all(np.array_equal(get_output(), image) for get_output, image in zip(pending_frames, expected, strict=True))


def test_abandoned_frame_leaves_no_ghost(scene):
    stylizer, other = create_fake_stylizer(), scene[::-1, ::-1]
    stylizer.begin(scene)
    stylizer(scene)
    stylizer.begin(other)
    assert compute_rms(stylizer(other), create_fake_stylizer()(other)) < 1


def test_change_of_style_and_strength_shows_on_the_next_frame(scene):
    stylizer = create_fake_stylizer("udnie")
    stylizer(scene)
    stylizer.style, stylizer.alpha = "the-kiss", 0.8
    assert compute_rms(stylizer(scene), create_fake_stylizer("the-kiss", alpha=0.8)(scene)) < 1


@pytest.mark.parametrize("target_model_id", ["fake", "other"])
def test_fade_keeps_part_of_the_previous_output(scene, target_model_id):
    target = create_fake_stylizer("the-kiss", model=FakeModel(target_model_id)).style

    def run_fade(last_frame):
        stylizer = create_fake_stylizer("udnie")
        stylizer(scene)
        stylizer.fade_to(target)
        for _ in range(4):
            stylizer(scene)
        return stylizer(last_frame), stylizer

    noisy_scene = (scene + np.random.default_rng(0).normal(0, 2, scene.shape)).round().clip(0, 255).astype(np.uint8)
    (clean_output, stylizer), (noisy_output, _) = run_fade(scene), run_fade(noisy_scene)
    unsmoothed = create_fake_stylizer(stylizer.timeline.get_settings(stylizer.state.timestamp).style, steady=0)
    assert compute_rms(noisy_output, clean_output) < 0.75 * compute_rms(unsmoothed(noisy_scene), unsmoothed(scene))


def test_small_change_of_strength_is_complete_on_the_second_frame(scene):
    stylizer = create_fake_stylizer()
    first = stylizer(scene)
    stylizer.alpha = 0.8
    expected = create_fake_stylizer(alpha=0.8)(scene)
    assert compute_rms(stylizer(scene), expected) < 0.6 * compute_rms(first, expected)
    assert compute_rms(stylizer(scene), expected) < 0.1


@pytest.mark.parametrize("timestamps", [[5, 5], [5.1, 0, 5.05], [1, 5.2]])
def test_fade_ends_when_the_clock_stops_or_restarts(scene, timestamps):
    stylizer = create_fake_stylizer("udnie", steady=0)
    stylizer(scene, time=5)
    stylizer.fade_to("the-kiss")
    *_, output = (stylizer(scene, time=timestamp) for timestamp in timestamps)
    assert np.array_equal(output, create_fake_stylizer("the-kiss")(scene))


def test_fade_before_the_first_frame_is_immediate(scene):
    stylizer = create_fake_stylizer("udnie")
    stylizer.fade_to("the-kiss")
    assert np.array_equal(stylizer(scene), create_fake_stylizer("the-kiss")(scene))


def test_unsmoothed_frames_without_times_are_independent(scene):
    darker = (scene * 0.6).astype(np.uint8)
    stylizer = create_fake_stylizer(steady=0)
    stylizer(scene)
    assert np.array_equal(stylizer(darker), create_fake_stylizer(steady=0)(darker))


def test_end_of_a_fade_keeps_the_previous_output_where_things_move(scene):
    noise = np.random.default_rng(0).normal(0, 2, (13, *scene.shape))
    frames = [(np.roll(scene, 2 * index, 1) + noise[index]).clip(0, 255).astype(np.uint8) for index in range(13)]

    def measure_flicker(stylizer):
        """From the last frame of a ten-frame fade to the next."""
        *_, previous, current = map(stylizer, frames)
        return compute_rms(np.roll(previous, 2, 1)[:, 40:-40], current[:, 40:-40])

    fading = create_fake_stylizer("udnie", alpha=0.99)
    fading.fade_to(alpha=1, at=0.04)
    assert measure_flicker(fading) < 1.1 * measure_flicker(create_fake_stylizer("udnie"))
