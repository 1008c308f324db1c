"""`--resume` skips an output only if its record matches the whole input and every setting."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke_cli
from fakes import create_fake_stylizer
from helpers import assert_rejected, create_test_pattern, write_frames
from PIL import Image

from brushcam.pipeline.checkpoint import fingerprint
from brushcam.pipeline.checkpoint.fingerprint import describe_render, describe_value, hash_contents
from brushcam.styles.settings import SETTINGS, RenderSettings
from brushcam.styles.timeline import StyleTimeline

pytestmark = pytest.mark.usefixtures("fake_model")

IMAGE = create_test_pattern(32, 32)
COMMANDS = {
    "video": "video in.mkv -o out.mkv",
    "image": "image 1.bmp -o out.png",
    "sequence": "video %d.bmp -o o/%d.png",
}


@pytest.fixture(autouse=True)
def _create_inputs(_isolate_environment):
    write_frames(Path("in.mkv"), [IMAGE] * 3, range(0, 120, 40))
    for number in (1, 2, 3):
        Image.fromarray(IMAGE).save(f"{number}.bmp")


def resume_command(command, *arguments):
    return invoke_cli(*command.split(), "--resume", *arguments)


@pytest.mark.parametrize("kind", COMMANDS)
def test_other_options_are_an_error_or_are_rendered_again(kind):
    command = COMMANDS[kind]
    assert resume_command(command).returncode == 0
    assert "already done" in resume_command(command, "--overwrite", "--threads", 1).stderr
    changes = {"-s udnie": "the style differs", "--mirror": "mirror was False", "--mask 2.bmp": "the mask differs"}
    if kind != "image":
        changes |= {"--duration 0.05": "duration was None", "--at 0.1 --alpha=0": "the timeline differs"}
    for arguments, message in changes.items():
        assert_rejected(resume_command(command, *arguments.split()), message, "--overwrite")
    assert "wrote" in resume_command(command, "-s", "udnie", "--overwrite").stderr
    assert "already done" in resume_command(command, "-s", "udnie").stderr
    assert_rejected(resume_command(command), "the style differs")


def test_copy_of_the_source_and_edited_output_are_not_finished():
    shutil.copy("in.mkv", "out.mkv")
    assert_rejected(resume_command(COMMANDS["video"]), "no record", "--overwrite")
    assert "wrote" in resume_command(COMMANDS["video"], "--overwrite").stderr
    Path("out.mkv").write_bytes(Path("out.mkv").read_bytes()[:-1])
    assert_rejected(resume_command(COMMANDS["video"]), "no record")


def test_record_survives_renaming():
    assert resume_command(COMMANDS["image"]).returncode == 0
    Path("out.png").rename("moved.png")
    assert "already done" in resume_command(f"image {Path('1.bmp').rename('moved.bmp')} -o moved.png").stderr


def test_edit_of_one_frame_of_a_sequence_is_a_different_source():
    assert resume_command(COMMANDS["sequence"]).returncode == 0
    Image.fromarray(255 - IMAGE).save("2.bmp")
    assert_rejected(resume_command(COMMANDS["sequence"]), "the source differs")


@pytest.mark.parametrize(
    ("command", "edited_name"),
    [
        ("video in.mkv -o out.mkv --duration 0.05", "in.mkv"),
        ("video %d.bmp -o out.mkv --start 0.05", "1.bmp"),
        ("image in.mkv -o out.png --time 0", "in.mkv"),
    ],
)
def test_partial_render_of_a_large_source_does_not_hash_it(monkeypatch, command, edited_name):
    hashed_names, hash_file = set(), fingerprint._hash_file
    monkeypatch.setattr(fingerprint, "_MAX_HASHED_BYTES", 100)
    monkeypatch.setattr(
        fingerprint, "_hash_file", lambda path, key: hashed_names.add(path.name) or hash_file(path, key)
    )
    assert resume_command(command).returncode == 0
    assert "already done" in resume_command(command).stderr
    assert hashed_names and edited_name not in hashed_names
    os.utime(edited_name, (1e9, 1e9))
    assert_rejected(resume_command(command), "the source differs")


def test_every_byte_of_a_large_file_is_hashed():
    hashes = set()
    with Path("large.mkv").open("wb", buffering=0) as file:
        file.truncate(6_000_000)
        for offset in np.random.default_rng(0).integers(6_000_000, size=10):
            file.seek(offset)
            file.write(b"x")
            hashes.add(hash_contents("large.mkv"))
    assert len(hashes) == 10


@pytest.mark.parametrize("source", ["-", "http://127.0.0.1/in.mkv"])
def test_source_that_cannot_be_read_twice_matches_nothing(source):
    assert hash_contents(source) != hash_contents(source)


def test_every_setting_and_the_style_image_are_in_the_fingerprint():
    @dataclass(frozen=True)
    class ExtendedSettings(RenderSettings):
        new_setting: float = 0.5

    stylizer = create_fake_stylizer()
    stylizer.timeline = StyleTimeline(ExtendedSettings(stylizer.style))
    assert describe_render("in.mkv", stylizer, {}).keys() >= {*SETTINGS, "new_setting"}
    (embedding,) = stylizer.style.components
    assert describe_value(replace(embedding, style_image=IMAGE)) != describe_value(
        replace(embedding, style_image=~IMAGE)
    )
