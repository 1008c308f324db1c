"""The commands, run in this process on a fake model."""

from pathlib import Path

import pytest
from cli_runner import invoke_cli
from helpers import (
    assert_rejected,
    create_test_pattern,
)
from PIL import Image

from brushcam.media.images.files import write_image

pytestmark = pytest.mark.usefixtures("fake_model")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["video", "missing.mp4"], "No such file"),
        (["video", "line\nbreak\x1b[2J.mp4"], "line?break?[2J.mp4"),
        (["image", "painting.png", "-s", "junk.jpg"], "junk.jpg is not an image"),
        (["image", "painting.png", "-s", "stary-night"], "did you mean starry-night"),
        (["image", "painting.png", "--alpha", "2"], "--alpha"),
        (["video", "a.mp4", "b.mp4", "-o", "one.mp4"], "need a directory"),
        (["video", "a.mp4", "--start", "soon"], "is not a time"),
        (["video", "a.mp4", "--start", "1e300"], "--start"),
        (["video", "a.mp4", "--start", "nan"], "--start"),
        (["video", "painting.png", "-o", "b.mp4", "--duration", "0"], "--duration"),
        (["video", "a.mp4", "--alpha", "nan"], "--alpha"),
        (["video", "a.mp4", "--precision", "int8", "--backend", "torch"], "--backend"),
        (["unknown"], "No such command"),
    ],
)
def test_invalid_input_prints_one_line(style_path, arguments, cause):
    Path("junk.jpg").write_text("junk")
    assert_rejected(invoke_cli(*arguments), cause)


@pytest.mark.parametrize(("arguments", "status"), [("image missing.png", 1), ("image", 2), ("--version", 0)])
def test_exit_status(arguments, status):
    assert invoke_cli(*arguments.split()).returncode == status


def test_unexpected_exception_prints_one_line_unless_debugging(style_path, fake_model, monkeypatch):
    monkeypatch.setattr(fake_model, "run_step", lambda inputs: 1 / 0)
    assert_rejected(invoke_cli("image", style_path), "ZeroDivisionError", "while stylizing", "BRUSHCAM_DEBUG")
    monkeypatch.setenv("BRUSHCAM_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        invoke_cli("image", style_path)


def test_style_image_is_never_replaced(style_path, tmp_path):
    (tmp_path / "photo.png").write_bytes(style_path.read_bytes())
    assert_rejected(
        invoke_cli("image", "photo.png", "-s", style_path, "-o", style_path, "--overwrite"), "never replaced"
    )


def test_output_of_a_different_input_is_not_finished():
    write_image(Path("first.png"), create_test_pattern())
    write_image(Path("second.png"), create_test_pattern()[::-1].copy())
    assert invoke_cli("image", "first.png", "-o", "out.png").returncode == 0
    first_output = Path("out.png").read_bytes()
    assert_rejected(invoke_cli("image", "second.png", "-o", "out.png", "--resume"), "the source differs", "--overwrite")
    assert Path("out.png").read_bytes() == first_output
    assert invoke_cli("image", "second.png", "-o", "out.png", "--resume", "--overwrite").returncode == 0
    assert Path("out.png").read_bytes() != first_output


def test_directory_output_is_a_sibling_and_has_no_exif(scene):
    Path("in/deep").mkdir(parents=True)
    (exif := Image.Exif())[0x8825] = {1: "N", 2: (48.0, 51.0, 0.0)}
    Image.fromarray(scene).save("in/deep/a.JPG", exif=exif)
    assert invoke_cli("image", "in", "-s", "udnie").returncode == 0
    result = Image.open("in-udnie/deep/a.jpg")
    assert result.size == (320, 192) and not result.getexif()


def test_video_command_suggests_image_command_for_an_image(style_path):
    result = invoke_cli("video", style_path, "-o", "out.mp4")
    assert result.returncode == 0 and "brushcam image" in result.stderr
