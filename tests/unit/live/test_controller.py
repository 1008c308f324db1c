from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fakes import FakeModel, create_fake_stylizer
from helpers import compute_rms, create_test_pattern, wait_until
from live_fakes import StillSource, YieldingClock, run_script, yield_until
from PIL import Image

from brushcam import BrushcamError
from brushcam.core.cancellation import CancellationToken
from brushcam.live.controller import LiveController

IMAGE = create_test_pattern()


@pytest.fixture
def clock():
    return YieldingClock()


def wait_for_style(controller, name):
    wait_until(lambda: controller.get_status().settings.style.name == name, 10)


def test_stream_ends_after_its_duration(clock):
    controller = LiveController(create_fake_stylizer(), clock=clock)
    summary = controller.run_stream(StillSource(IMAGE, clock), CancellationToken(), duration_seconds=1)
    assert clock.time >= 1
    assert (summary["width"], summary["height"], summary["working_size"]) == (96, 64, 64)


def test_sinks_receive_frames_while_the_view_is_blocked_and_the_view_gets_only_the_latest(clock):
    chunks = []
    controller = LiveController(create_fake_stylizer(), SimpleNamespace(write=chunks.append), clock)

    def block_view():
        displayed_chunk = controller.latest_chunk
        initial_count = len(chunks)
        wait_until(lambda: len(chunks) > initial_count + 5)
        skipped_timestamp = chunks[initial_count + 3].frame.timestamp
        yield from yield_until(lambda: controller.latest_chunk is not displayed_chunk)
        assert controller.latest_chunk.frame.timestamp > skipped_timestamp

    assert run_script(controller, StillSource(IMAGE, clock), block_view())["dropped"] >= 4


@pytest.mark.parametrize(("size", "expected"), [(None, 240), (304, 304)])
def test_slow_stream_lowers_its_size_unless_one_is_set(clock, size, expected):
    class SlowModel(FakeModel):
        def run_step(self, inputs):
            end_time = clock.time + 0.5
            wait_until(lambda: clock.time >= end_time or is_finished)
            return super().run_step(inputs)

    def wait_for_frames():
        nonlocal is_finished
        yield from yield_until(lambda: model.step_count >= 8)
        assert controller.get_status().lowered_short_edge == (None if size else expected)
        is_finished = True

    is_finished = False
    model = SlowModel()
    controller = LiveController(create_fake_stylizer(size=size, model=model, steady=0), clock=clock)
    summary = run_script(controller, StillSource(create_test_pattern(320, 320), clock), wait_for_frames())
    assert summary["working_size"] == expected


def test_size_and_mirror_apply_to_a_running_stream(clock):
    stylizer = create_fake_stylizer()
    controller = LiveController(stylizer, clock=clock)

    def change_settings():
        controller.settings.apply_values({"size": 32})
        controller.set_mirror(True)
        yield from yield_until(lambda: stylizer.working_size == (48, 32))
        yield from yield_until(lambda: np.array_equal(controller.latest_chunk.source_frame.image, IMAGE[:, ::-1]))

    assert run_script(controller, StillSource(IMAGE, clock), change_settings())["working_size"] == 32


def test_strength_steps_stay_in_range():
    controller = LiveController(create_fake_stylizer(alpha=0.95))
    strengths = []
    for step in (1, -1, -20):
        controller.settings.step_value("alpha", step)
        strengths.append(controller.get_status().settings.strength)
    assert strengths == [1, 0.9, 0]


@pytest.mark.parametrize("stylized_index", [0, 1])
def test_stepping_under_a_mask_changes_only_the_stylized_region(stylized_index):
    names = create_fake_stylizer().builtin_style_names
    styles = ["none", "none"]
    styles[stylized_index] = names[0]
    mask = np.zeros((64, 96), np.uint8)
    mask[:, :48] = 255
    stylizer = create_fake_stylizer(styles, mask=mask)
    controller = LiveController(stylizer)
    controller.submit_task(controller.settings.step_style, 1)
    styles[stylized_index] = names[1]
    wait_for_style(controller, "+".join(styles))
    output = stylizer(IMAGE)
    errors = [compute_rms(output[:, columns], IMAGE[:, columns]) for columns in (np.s_[:32], np.s_[64:])]
    assert errors[stylized_index] > 10
    assert errors[1 - stylized_index] == 0


def test_stepping_includes_user_styles_and_opened_files(style_path):
    names = create_fake_stylizer().builtin_style_names
    controller = LiveController(create_fake_stylizer(names[-1]))
    controller.library.add_style(style_path, "custom.png")
    controller.submit_task(controller.settings.select_style, style_path)
    wait_for_style(controller, style_path.stem)
    for step, expected in [(-1, "custom"), (-1, names[-1]), (2, style_path.stem), (1, names[0])]:
        controller.submit_task(controller.settings.step_style, step)
        wait_for_style(controller, expected)


def test_stepping_continues_past_a_damaged_user_style(style_path):
    names = create_fake_stylizer().builtin_style_names
    controller = LiveController(create_fake_stylizer(names[-1]), clock=YieldingClock())
    controller.library.get_source(controller.library.add_style(style_path, "damaged.png")).write_text("text")
    controller.submit_task(controller.settings.step_style, 1)
    assert "not an image" in wait_until(lambda: controller.get_status().message)
    controller.submit_task(controller.settings.step_style, 1)
    wait_for_style(controller, names[0])


def test_start_loads_no_other_style(monkeypatch):
    stylizer = create_fake_stylizer()
    loaded_styles = []
    monkeypatch.setattr(stylizer, "load_style", loaded_styles.append)
    LiveController(stylizer)
    assert loaded_styles == []


def test_snapshot_is_written_before_the_stream_ends(clock):
    controller = LiveController(create_fake_stylizer(), clock=clock)
    expected_images = []

    def save_snapshot():
        expected_images.append(controller.latest_chunk.frame.image)
        controller.save_snapshot()
        yield

    run_script(controller, StillSource(IMAGE, clock), save_snapshot())
    (path,) = Path().glob("brushcam-*.png")
    assert np.array_equal(Image.open(path), expected_images[0])


def test_failed_snapshot_fails_the_run_at_its_end(clock, monkeypatch):
    def fail_write(*_):
        raise BrushcamError("disk full")

    def save_snapshot():
        controller.save_snapshot()
        yield

    monkeypatch.setattr("brushcam.live.controller.write_image", fail_write)
    controller = LiveController(create_fake_stylizer(), clock=clock)
    with pytest.raises(BrushcamError, match="disk full"):
        run_script(controller, StillSource(IMAGE, clock), save_snapshot())


def test_failed_sink_ends_the_run_even_if_errors_are_held(clock):
    def write_chunk(chunk):
        if controller.latest_chunk:
            raise BrushcamError("device removed")

    controller = LiveController(create_fake_stylizer(), SimpleNamespace(write=write_chunk), clock)
    with pytest.raises(BrushcamError, match="device removed"):
        run_script(controller, StillSource(IMAGE, clock), yield_until(lambda: False), hold_on_error=True)
