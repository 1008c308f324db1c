"""The commands, run in this process with the bundled weights."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke_cli
from helpers import (
    CORNERS,
    assert_rejected,
    compute_rms,
    create_clip,
    create_test_pattern,
    decode_frames,
    sample_corners,
    write_frames,
)

from brushcam import Stylizer
from brushcam.imaging.resize import resize_image
from brushcam.media.images.files import read_image
from brushcam.media.reader import VideoReader


def test_help_lists_the_everyday_commands_first():
    names = re.findall(r"^  (\w+)  ", invoke_cli().stdout, re.MULTILINE)
    assert set(names[:-3]) >= set("demo live studio video image styles presets control doctor export tune".split())
    assert names[-3:] == ["train", "ablate", "bench"]


@pytest.mark.parametrize("command", ["video", "image", "live", "studio"])
def test_help_leads_with_strength_and_ends_with_the_advanced_options(command):
    sections = dict(re.findall(r"^(\w[\w ]*):\n((?:  .*\n)+)", invoke_cli(command, "--help").stdout, re.MULTILINE))
    assert [*list(sections)[:2], list(sections)[-1]] == ["Options", "Style", "Advanced"]
    assert "  --strength, --alpha " in sections["Style"]
    assert all(f"  {flag} " in sections["Advanced"] for flag in ("--size", "--precision", "--threads"))


def test_output_is_named_after_the_input_and_style(tmp_path, style_path):
    create_clip(tmp_path / "my clip [red].avi")
    result = invoke_cli("video", "my clip [red].avi", "-s", style_path)
    assert "wrote my clip [red]-painting.mp4: 10 frames" in result.stderr
    assert len(decode_frames("my clip [red]-painting.mp4")) == 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train --photos nowhere --paintings .", "no images in nowhere, which is not a directory"),
        ("export --model nowhere", "no weights.safetensors in nowhere"),
    ],
)
def test_missing_directory_prints_one_line(style_path, arguments, cause):
    assert_rejected(invoke_cli(*arguments.split()), cause)


def test_styles_lists_every_builtin_style_with_its_credits():
    styles = {style.pop("name"): style for style in json.loads(invoke_cli("styles", "--json").stdout)}
    assert list(styles) == Stylizer().builtin_style_names
    assert styles["starry-night"] == {"title": "The Starry Night", "artist": "Vincent van Gogh", "year": "1889"}
    assert all(style["title"] and style["artist"] for style in styles.values())


def test_contact_sheet_shows_the_middle_frame_in_every_style():
    images = [np.zeros((32, 160, 3), np.uint8)] * 2 + [create_test_pattern(160, 32)] * 8
    write_frames(Path("in.mp4"), images, range(0, 400, 40))
    assert invoke_cli("styles", "in.mp4", "--size", 64).returncode == 0
    sheet = read_image(Path("in-styles.jpg"))
    # Four columns of 640x128 tiles, item with a 40-pixel label and a 6-pixel gap.
    tiles = [
        sheet[top : top + 128, left : left + 640]
        for top in range(6, len(sheet), 174)
        for left in range(6, sheet.shape[1], 646)
    ]
    stylizer = Stylizer(size=64)
    assert len(tiles) == 4 * (len(stylizer.builtin_style_names) // 4 + 1)
    assert np.abs(sample_corners(tiles[0]) - CORNERS).max() < 10
    with VideoReader("in.mp4", start=0.2) as reader:
        original = resize_image(next(reader.read_frames()).image, (640, 128))
    for index, name in enumerate(stylizer.builtin_style_names, start=1):
        stylizer.set_style(name)
        stylizer.reset()
        expected = stylizer(original)
        assert np.argmin([compute_rms(tile, expected) for tile in tiles]) == index


def test_doctor_passes_a_valid_installation_and_detects_conflicting_builds(tmp_path, monkeypatch):
    healthy = invoke_cli("doctor")
    assert healthy.returncode == 0 and "libx264" in healthy.stdout
    for name in ("opencv-contrib-python", "onnxruntime-directml"):
        (directory := tmp_path / f"{name.replace('-', '_')}-1.dist-info").mkdir()
        (directory / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    result = invoke_cli("doctor", "--json")
    problems = {item["subject"]: item["fix"] for item in json.loads(result.stdout) if item["broken"]}
    assert result.returncode == 1 and set(problems) == {"OpenCV", "ONNX Runtime"}
    assert "pip uninstall" in problems["OpenCV"]
