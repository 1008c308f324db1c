"""Pipes and redirections of standard input and output."""

import os
import subprocess
from pathlib import Path

import pytest
from helpers import (
    COMMAND,
    assert_rejected,
    create_test_pattern,
    run_cli,
    run_ffmpeg,
    write_frames,
)

VIDEO_COMMANDS = ["video {} -o {}", "live --no-window --seconds 0.2 --source {} --record {}"]


@pytest.fixture
def input_path():
    return write_frames(Path("in.mkv"), [create_test_pattern()] * 5, range(0, 200, 40))


@pytest.mark.parametrize("command", VIDEO_COMMANDS)
def test_file_on_standard_input_is_not_replaced(input_path, command):
    expected = input_path.read_bytes()
    with input_path.open("rb") as stdin:
        assert_rejected(run_cli(*command.format("-", input_path).split(), "--overwrite", stdin=stdin), "never replaced")
    assert input_path.read_bytes() == expected


@pytest.mark.parametrize("command", VIDEO_COMMANDS)
def test_input_on_standard_output_is_not_modified(input_path, command):
    expected = input_path.read_bytes()
    with input_path.open("ab") as stdout:
        arguments = [*COMMAND, *command.format(input_path, "-").split()]
        result = subprocess.run(arguments, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=60)
    assert_rejected(result, "never replaced")
    assert input_path.read_bytes() == expected


@pytest.mark.parametrize("command", VIDEO_COMMANDS)
@pytest.mark.parametrize(("descriptor", "files"), [(0, ("-", "out.mp4")), (1, ("in.mkv", "-"))])
def test_closed_standard_stream_is_an_error(input_path, command, descriptor, files):
    assert_rejected(run_cli(*command.format(*files).split(), preexec_fn=lambda: os.close(descriptor)), "is closed")


@pytest.mark.parametrize("command", ["video - -o -", "live --source - --no-window --record -"])
def test_command_runs_in_an_ffmpeg_pipeline(tmp_path, command):
    stream = run_ffmpeg("-f lavfi -i testsrc2=s=96x64:r=10:d=1 -c:v mpeg4 -f nut -")
    stylized = subprocess.run([*COMMAND, *command.split()], input=stream, capture_output=True, check=True).stdout
    decoded = subprocess.run(
        "ffmpeg -i - -vsync 0 -f rawvideo -pix_fmt gray -".split(), input=stylized, capture_output=True
    )
    assert len(decoded.stdout) / (96 * 64) in ([10] if "video" in command else range(2, 11))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always-full device")
def test_full_disk_is_reported(input_path):
    with Path("/dev/full").open("wb") as full:
        result = subprocess.run(
            [*COMMAND, "video", input_path, "-o", "-"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert_rejected(result, "No space left")
