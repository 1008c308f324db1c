"""OpenCV's real V4L2 capture, against an emulated device that can be unplugged, held busy or stalled."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    CORNERS,
    assert_rejected,
    create_test_pattern,
    decode_frames,
    require_program,
    run_cli,
    sample_corners,
    start_cli,
    wait_until,
)
from PIL import Image

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="V4L2 exists only on Linux")

LIVE_ARGUMENTS = ["live", "--source", "63", "--camera-size", "320x240", "--fps", "15", "--alpha", "0"]


def set_state(state):
    Path("next").write_text(state)
    Path("next").replace("state")


def set_image(image):
    Image.fromarray(image).save("next.jpg", quality=95)
    Path("next.jpg").replace("frame.jpg")


@pytest.fixture(scope="module")
def library_path(tmp_path_factory):
    require_program("cc")
    path, source = tmp_path_factory.mktemp("camera") / "camera.so", Path(__file__).with_name("fake_camera.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-w", "-o", path, source, "-ldl"], check=True)
    return path


@pytest.fixture(autouse=True)
def _install_fake_camera(library_path, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(library_path))
    monkeypatch.setenv("FAKE_CAMERA", str(tmp_path))
    set_state("on")
    set_image(create_test_pattern(320, 240))


@pytest.mark.parametrize("state", ["busy", "unplugged"])
def test_camera_that_never_opens_prints_one_line(state):
    set_state(state)
    assert_rejected(run_cli(*LIVE_ARGUMENTS, "--no-window"), "cannot open camera 63")


def test_camera_skips_empty_buffers_and_is_reopened_after_each_kind_of_failure():
    process = start_cli(*LIVE_ARGUMENTS, "--no-window", "--json", "--record", "out.mkv")
    wait_until(Path("out.mkv").exists)
    assert Path("request").read_text() == "MJPG 320x240 15"
    for _ in range(2):  # the second is read only if capture continues after the first
        Path("empty").touch()
        wait_until(lambda: not Path("empty").exists() or process.poll() is not None)
    for states, width in [(["unplugged"], 160), (["unplugged", "busy"], 200), (["stalled"], 240)]:
        set_state(states[0])
        assert "camera 63" in process.stderr.readline()
        set_image(create_test_pattern(width, 120))
        set_state(states[-1])
        if states[-1] == "busy":
            wait_until(Path("rejected").exists)
        set_state("on")
        assert "has recovered" in process.stderr.readline()
        assert f"changed size to {width}x120" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate(timeout=30)
    assert (process.returncode, stderr) == (0, "saved out.mkv\n") and json.loads(stdout)["frames"] > 0
    frames = decode_frames("out.mkv")
    assert frames.shape[1:3] == (240, 320)
    assert np.abs(sample_corners(frames[0]) - CORNERS).max() < 8


def test_window_responds_while_the_camera_is_stalled(display):
    process = start_cli(*LIVE_ARGUMENTS, "--record", "out.mkv")
    wait_until(Path("out.mkv").exists)
    set_state("stalled")
    assert "camera 63" in process.stderr.readline()
    subprocess.run(["xdotool", "mousemove", "512", "384", "key", "q"], check=True)
    process.communicate(timeout=30)
    assert process.returncode == 0
