"""What release 0.2.0 stored. Its renders of in.mkv, at strength 0, were killed after frame 7, except done.mkv."""

import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke_cli
from helpers import assert_rejected
from long_renders import list_names, read_images, read_manifest

pytestmark = pytest.mark.usefixtures("fake_model")


@pytest.fixture(autouse=True)
def _extract_files(_isolate_environment, tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).parents[1] / "files" / "release-0.2.0-renders.zip") as archive:
        archive.extractall()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def render_again(output, *arguments):
    return invoke_cli("video", "in.mkv", "--alpha", 0, "-o", output, *arguments)


def test_unfinished_video_gives_its_frames_and_keeps_its_checkpoint():
    manifest, expected = read_manifest("out.mkv"), Path("out.partial.mkv").read_bytes()
    assert_rejected(render_again("out.mkv", "--codec", "ffv1", "--resume"), "another version", "out.partial.mkv")
    assert Path("out.partial.mkv").read_bytes() == expected
    Path("out.partial.mkv").write_bytes(b"")  # as a kill during the final mux leaves it
    assert_rejected(render_again("out.mkv", "--codec", "ffv1", "--resume"), "another version", "out.partial.mkv")
    difference = read_images("out.partial.mkv").astype(int) - read_images("in.mkv")[:7]
    assert np.abs(difference).mean() < 2 and read_manifest("out.mkv") == manifest
    assert render_again("out.mkv", "--overwrite").returncode == 0
    assert not list(Path().glob("out.*.*"))


def test_unfinished_sequence_keeps_its_frames():
    expected = list_names("frames")
    assert_rejected(render_again("frames/%02d.png", "--resume"), "another version", "frames/%02d.png")
    assert list_names("frames") == expected
    assert render_again("frames/%02d.png", "--overwrite").returncode == 0
    assert len(list_names("frames")) == 10


def test_output_record_is_kept_and_matches_nothing():
    assert_rejected(render_again("done.mkv", "--resume"), "no record", "--overwrite")
    assert "wrote" in render_again("done.mkv", "--resume", "--overwrite").stderr
    assert "already done" in render_again("done.mkv", "--resume").stderr
    with closing(sqlite3.connect("data/brushcam/outputs.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM outputs").fetchall() == [(1,)]
