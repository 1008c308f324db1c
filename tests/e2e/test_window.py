"""The preview window on a virtual X display."""

import json
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pygame
import pytest
from fake_streams import FakeClock
from fakes import create_fake_stylizer
from helpers import (
    CORNERS,
    compute_rms,
    create_test_pattern,
    decode_frames,
    run_cli,
    sample_corners,
    start_cli,
    wait_until,
    write_frames,
)
from live_fakes import StillSource, yield_until
from PIL import Image, ImageGrab

from brushcam import Stylizer, save_preset
from brushcam.core.cancellation import CancellationToken
from brushcam.core.clock import SYSTEM_CLOCK
from brushcam.live.controller import LiveController
from brushcam.live.overlay import Overlay, describe_keys
from brushcam.live.sources import DemoSource
from brushcam.live.window import Window

STYLE = "wood-engraving"  # monochrome, so that every corner of the test pattern changes
SUMMARY_KEYS = ["fps", "frames", "dropped", "latency_ms_p50", "latency_ms_p95", "width", "height", "working_size"]
STYLIZED_AREA = np.s_[:400, 330:]  # right of the divider, and above the status bar
HELP_AREA = np.s_[20:150, 20:150]


def press_keys(*keys):
    subprocess.run(["xdotool", "mousemove", "512", "384", "key", *keys], check=True)


def capture_window():
    """Return the 640x480 window in the center of the screen."""
    return np.array(ImageGrab.grab())[144:624, 192:832]


def compute_column_errors(expected_corners):
    return np.abs(sample_corners(capture_window()) - expected_corners).max((0, 2))


def run_window(controller, source, script, **window_options):
    """Advance the generator `script` before each update of the window, and stop when it ends."""

    class ScriptedWindow(Window):
        def update_view(self, controller, has_new_frame):
            if next(script, "end") == "end":
                controller.stop_stream()
            super().update_view(controller, has_new_frame)

    with ScriptedWindow(**window_options) as window:
        controller.run_stream(source, CancellationToken(), window)


@pytest.mark.usefixtures("display")
def test_keys_control_a_real_window(tmp_path):
    write_frames(tmp_path / "pattern.mp4", [create_test_pattern(320, 240)] * 2, [0, 100])
    # Rendered here, because a screenshot could be of a frame that precedes the last key.
    names = Stylizer(STYLE).builtin_style_names
    source = decode_frames("pattern.mp4")[0]
    first_image, next_image = (
        cv2.resize(Stylizer(name)(source), (640, 480))[STYLIZED_AREA]
        for name in (STYLE, names[(names.index(STYLE) + 1) % len(names)])
    )
    assert compute_rms(first_image, next_image) > 20

    def wait_for_image(expected):
        wait_until(lambda: compute_rms(capture_window()[STYLIZED_AREA], expected) < 8)

    process = start_cli("live", "--source", "pattern.mp4", "-s", STYLE, "--alpha", 0, "--json")
    try:
        wait_until(lambda: compute_column_errors(CORNERS).max() < 10)
        press_keys("m")
        wait_until(lambda: compute_column_errors(CORNERS[:, ::-1]).max() < 10)
        press_keys("m", *["Up"] * 10)
        wait_for_image(first_image)
        assert compute_column_errors(CORNERS).min() > 60
        press_keys("v")
        wait_until(lambda: compute_column_errors(CORNERS)[0] < 10 and compute_column_errors(CORNERS)[1] > 60)
        press_keys("Right")
        wait_for_image(next_image)
        press_keys("Left")
        wait_for_image(first_image)
        brightness = capture_window()[HELP_AREA].mean()
        press_keys("h")
        wait_until(lambda: capture_window()[HELP_AREA].mean() < 0.7 * brightness)
        press_keys("s", "r")
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.glob("brushcam-*.mp4")))
        press_keys("r", "f", "f", "q")
        summary = json.loads(process.communicate(timeout=30)[0])
    finally:
        process.kill()
    assert process.returncode == 0
    assert list(summary) == SUMMARY_KEYS
    assert (summary["width"], summary["height"], summary["working_size"]) == (320, 240, 240)
    assert summary["frames"] > 2  # so the two-frame clip looped
    assert Image.open(next(tmp_path.glob("brushcam-*.png"))).size == (320, 240)
    assert len(decode_frames(next(tmp_path.glob("brushcam-*.mp4")))) > 0


@pytest.mark.usefixtures("display")
def test_dropped_image_becomes_the_style_and_an_invalid_one_shows_a_message(style_path):
    controller = LiveController(create_fake_stylizer())
    Path("notes.png").write_text("text")

    def drop_files():
        pygame.event.post(pygame.Event(pygame.DROPFILE, file="notes.png"))
        yield from yield_until(lambda: "not an image" in (controller.get_status().message or ""))
        pygame.event.post(pygame.Event(pygame.DROPFILE, file=str(style_path)))
        yield from yield_until(lambda: controller.get_status().settings.style.name == style_path.stem)
        pygame.event.post(pygame.Event(pygame.QUIT))
        yield from yield_until(lambda: False)

    run_window(controller, DemoSource((160, 96), 30), drop_files())
    assert controller.get_status().settings.style.files == (style_path.resolve(),)


@pytest.mark.usefixtures("display")
def test_status_bar_hides_when_idle_and_returns_only_on_input():
    image = create_test_pattern(640, 480)
    controller = LiveController(create_fake_stylizer(alpha=0))
    clock = FakeClock()

    def has_status_bar():
        window = capture_window()
        return np.array_equal(window[:400], image[:400]) and not np.array_equal(window, image)

    def wait_for_changes():
        yield from yield_until(has_status_bar)
        clock.time += 4
        yield from yield_until(lambda: np.array_equal(capture_window(), image))
        controller.set_mirror(True)  # as remote control does
        yield from yield_until(lambda: np.array_equal(capture_window(), image[:, ::-1]))
        press_keys("m")
        yield from yield_until(has_status_bar)

    run_window(controller, StillSource(image, SYSTEM_CLOCK), wait_for_changes(), clock=clock)


@pytest.mark.parametrize(("has_overlay", "key"), [(True, "ctrl+v"), (True, "alt+v"), (True, "super+v"), (False, "v")])
@pytest.mark.usefixtures("display")
def test_raw_source_is_not_shown_by_a_hotkey_or_in_a_window_with_no_overlay(has_overlay, key):
    image = create_test_pattern(640, 480)
    controller = LiveController(create_fake_stylizer(size=48))
    left_area = np.s_[:400, :310]

    def is_stylized_frame_shown():
        chunk = controller.latest_chunk
        return compute_rms(capture_window()[left_area], chunk.frame.image[left_area]) < 1

    def press_key():
        yield from yield_until(lambda: controller.latest_chunk and is_stylized_frame_shown())
        assert compute_rms(capture_window()[left_area], image[left_area]) > 5
        press_keys(key, "m")  # events are handled in order, so a mirrored frame follows `key`
        yield from yield_until(lambda: np.array_equal(controller.latest_chunk.source_frame.image, image[:, ::-1]))
        yield from yield_until(is_stylized_frame_shown)

    run_window(controller, StillSource(image, SYSTEM_CLOCK), press_key(), has_overlay=has_overlay)


@pytest.mark.parametrize("size", [(270, 480), (640, 200), (8, 8)])
def test_help_fits_in_a_small_window(size):
    screen = pygame.Surface(size, pygame.SRCALPHA)
    Overlay().draw_help(screen, describe_keys({}))
    drawn_area = screen.get_bounding_rect()
    assert drawn_area.right < size[0]
    assert drawn_area.bottom < size[1]
    assert bool(drawn_area) == (size != (8, 8))


@pytest.mark.usefixtures("display")
def test_number_keys_load_presets_and_styles_into_a_window_with_no_overlay(portrait, cached_segmenter):
    Image.fromarray(portrait).resize((320, 240)).save("portrait.png")
    write_frames(Path("portrait.mp4"), [np.array(Image.open("portrait.png"))] * 2, [0, 100])
    source = cv2.resize(decode_frames("portrait.mp4")[0][:, ::-1], (640, 480))
    save_preset("backdrop", Stylizer(STYLE, mask="background"))
    save_preset("9", Stylizer(alpha=0))
    face, wall = np.s_[90:150, 330:390], np.s_[20:200, 560:630]

    def compute_errors():
        window = capture_window()
        return [compute_rms(window[area], source[area]) for area in (face, wall)]

    def is_source_shown():
        return np.abs(capture_window() - source.astype(int)).max() < 30

    options = "--source portrait.mp4 --preset 9 --mirror --no-overlay --no-control --output-directory takes"
    with start_cli("live", *options.split()) as process:
        try:
            wait_until(is_source_shown)
            press_keys("1")
            wait_until(lambda: (errors := compute_errors())[0] < 5 and errors[1] > 25)
            press_keys("h", "r", "s", "KP_9")
            wait_until(lambda: len(list(Path("takes").iterdir())) == 2)
            wait_until(is_source_shown)  # with no help, timer, message or status bar
            press_keys("2", *["Up"] * 10)
            wait_until(lambda: min(compute_errors()) > 15)
            press_keys("q")
            assert process.wait(30) == 0
        finally:
            process.kill()


@pytest.mark.usefixtures("display")
def test_demo_opens_a_window_if_there_is_a_display(tmp_path):
    result = run_cli("demo", "--seconds", 0.3, "--size", 96, "--json")
    assert json.loads(result.stdout)["width"] == 1280
    assert not list(tmp_path.iterdir())
