"""`video --matte`, with the real segmentation model."""

from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke_cli
from helpers import assert_rejected, list_streams, read_timestamps, run_cli, run_ffmpeg, write_frames
from long_renders import list_names, read_images

from brushcam import stylize_video
from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import CancelledError
from brushcam.pipeline import sequential

pytestmark = pytest.mark.usefixtures("cached_segmenter", "fake_model")

MILLISECONDS = [0, 40, 80, 200, 240, 280, 320, 360]


@pytest.fixture
def source(portrait):
    """A person who moves to the right, at a variable frame rate, with sound and a timecode."""
    padded = np.pad(portrait, ((0, 0), (96, 0), (0, 0)), "edge")
    images = [np.ascontiguousarray(padded[:, 96 - 8 * index :][:, :256]) for index in range(len(MILLISECONDS))]
    write_frames(silent := Path("silent.mp4"), images, MILLISECONDS)
    run_ffmpeg("-i", silent, "-f lavfi -i sine=d=0.4 -c:v copy -timecode 01:00:00:00 in.mov")
    silent.unlink()
    return Path("in.mov")


def run_video(*arguments):
    result = invoke_cli("video", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_matte_is_the_mask_of_each_frame(source):
    options = ["--mirror", "--output-size", 128, "--start", "1f"]
    run_video(source, "-o", "raw/%d.png", "--strength", 0, *options)
    run_video(source, "-o", "out/%d.png", "--matte", "matte/%d.png", "--mask", "person", *options)
    assert list_names("matte") == list_names("out") == [f"{number}.png" for number in range(2, 9)]
    mattes, is_stylized = read_images("matte/%d.png"), (read_images("out/%d.png") != read_images("raw/%d.png")).any(3)
    assert np.ptp(mattes, 3).max() == 0
    for matte, region in zip(mattes[..., 0], is_stylized, strict=True):
        assert 0.2 < (matte == 255).mean() < 0.8 and region[matte == 255].mean() > 0.99
        assert region[matte == 0].mean() < 0.05


def test_matte_video_has_the_timestamps_and_the_timecode_and_no_sound(source):
    run_video(source, "-o", "out.mov", "--matte", "matte.mov", "--start", "2f", "--compare")
    assert list(read_timestamps("matte.mov")) == list(read_timestamps("out.mov"))
    (matte,), (video,) = list_streams("matte.mov", "video"), list_streams("out.mov", "video")
    assert matte["tags"]["timecode"] == video["tags"]["timecode"] == "01:00:00:02"
    assert matte["width"] == 256 and not list_streams("matte.mov", "audio") and list_streams("out.mov", "audio")
    assert np.percentile(read_images("matte.mov"), [10, 90]).tolist() == [0, 255]


def test_matte_has_the_outputs_codec_if_it_has_its_extension(source):
    run_video(source, "-o", "out.mov", "--matte", "matte.mov", "--codec", "prores", "--duration", "2f")
    assert [stream["codec_name"] for stream in list_streams("matte.mov", "video")] == ["prores"]


def test_resume_keeps_a_finished_matte(source, monkeypatch):
    monkeypatch.setattr(sequential, "CHECKPOINT_INTERVAL_SECONDS", 0)
    token, options = CancellationToken(), {"matte": "matte.mp4", "codec": "ffv1", "resume": True}
    with pytest.raises(CancelledError):
        stylize_video(source, "out.mkv", progress=lambda progress: token.cancel(), token=token, **options)
    expected = Path("matte.mp4").stat().st_mtime_ns
    stylize_video(source, "out.mkv", **options)
    assert Path("matte.mp4").stat().st_mtime_ns == expected
    assert len(read_images("matte.mp4")) == len(read_images("out.mkv")) == 8


def test_finished_output_gets_its_missing_matte(source):
    run_video(source, "-o", "out.mp4")
    for expected_count in (1, 0):
        messages = run_video(source, "-o", "out.mp4", "--matte", "matte.mp4", "--resume")
        assert "already done" in messages and messages.count("writing the matte") == expected_count
    assert len(read_images("matte.mp4")) == 8


def test_workers_give_the_same_matte(source):
    run_video(source, "-o", "a.mp4", "--matte", "a/%d.png")
    assert run_cli("video", source, "-o", "b.mp4", "--matte", "b/%d.png", "--workers", 1).returncode == 0
    assert np.array_equal(read_images("a/%d.png"), read_images("b/%d.png"))


def test_damaged_source_gives_both_partial_files(source):
    run_ffmpeg("-i", source, "-an -c:v ffv1 whole.mkv")
    data = Path("whole.mkv").read_bytes()
    Path("cut.mkv").write_bytes(data[: len(data) // 2])
    assert invoke_cli("video", "cut.mkv", "-o", "out.mp4", "--matte", "matte.mp4").returncode == 1
    assert len(read_images("matte.partial.mp4")) == len(read_images("out.partial.mp4")) < 8


def test_unusable_matte_prints_one_line_and_writes_nothing(source):
    Path("old.mp4").write_bytes(data := source.read_bytes())
    for arguments, message in [
        (["old.mp4"], "already exists"),
        (["old.mp4", "--resume"], "already exists"),
        ([source, "--overwrite"], "is an input"),
        (["./out.mp4", "--overwrite"], "other than the output"),
        (["-"], "other than the output"),
        (["matte.png"], "%04d.png"),
    ]:
        assert_rejected(invoke_cli("video", source, "-o", "out.mp4", "--matte", *arguments), message)
    assert_rejected(invoke_cli("video", source, "old.mp4", "--matte", "matte.mp4"), "one input")
    assert_rejected(invoke_cli("video", "-", "-o", "out.mp4", "--matte", "matte.mp4"), "pipe")
    assert list_names() == ["in.mov", "old.mp4"] and Path("old.mp4").read_bytes() == source.read_bytes() == data
