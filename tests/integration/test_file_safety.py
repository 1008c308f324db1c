"""Inputs, existing outputs and finished work survive errors."""

import json
import os
import socket
import stat
from pathlib import Path

import pytest
from cli_runner import invoke_cli
from helpers import (
    assert_rejected,
    create_clip,
    create_test_pattern,
    decode_frames,
    limit_file_size,
    write_frames,
)

from brushcam import BrushcamError, stylize_video
from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import CancelledError, OutputExistsError
from brushcam.media.images.files import write_image
from brushcam.media.reader import VideoReader
from brushcam.styles.catalog import DEFAULT_STYLE


@pytest.fixture
def clip(tmp_path):
    return create_clip(tmp_path / "in.mp4", has_audio=True)


@pytest.fixture
def input_path():
    return write_frames(Path("in.mkv"), [create_test_pattern()] * 5, range(0, 200, 40))


def list_files(directory):
    return sorted(str(path.relative_to(directory)) for path in Path(directory).rglob("*") if path.is_file())


@pytest.mark.usefixtures("fake_model")
def test_file_is_replaced_only_with_overwrite(clip):
    Path("out.mp4").write_text("existing")
    assert_rejected(invoke_cli("video", clip, "-o", "out.mp4"), "--overwrite")
    with pytest.raises(OutputExistsError, match="overwrite=True"):
        stylize_video(clip, "out.mp4")
    assert Path("out.mp4").read_text() == "existing"
    assert invoke_cli("video", clip, "-o", "out.mp4", "--overwrite").returncode == 0
    assert len(decode_frames("out.mp4")) == 10


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_input_is_never_replaced_under_any_name(clip, link):
    before = clip.read_bytes()
    link(clip, "alias.mp4")
    for output in ("alias.mp4", clip):
        with pytest.raises(BrushcamError, match="never replaced"):
            stylize_video(clip, output, overwrite=True)
    with pytest.raises(BrushcamError, match="never replaced"):
        stylize_video(clip.as_uri(), clip, overwrite=True)
    assert clip.read_bytes() == before


@pytest.mark.usefixtures("fake_model")
def test_resume_skips_outputs_that_a_wildcard_matches(clip, tmp_path):
    for _ in range(2):
        assert invoke_cli("video", *list_files(tmp_path), "--resume").returncode == 0
    assert list_files(tmp_path) == [f"in-{DEFAULT_STYLE}.mp4", "in.mp4"]


def test_output_created_during_the_render_is_kept_with_the_result(clip, identity_stylizer):
    with pytest.raises(BrushcamError, match="already exists"):
        stylize_video(clip, "out.mp4", identity_stylizer, progress=lambda _: Path("out.mp4").write_text("existing"))
    assert Path("out.mp4").read_text() == "existing"
    assert len(decode_frames("out.partial.mp4")) == 10


def test_output_gets_its_name_only_when_complete(clip, identity_stylizer, tmp_path):
    seen = set()
    stylize_video(clip, "out.mp4", identity_stylizer, progress=lambda _: seen.update(list_files(tmp_path)))
    assert {Path(name).parts[0] for name in seen} == {"in.mp4", "out.partial.mp4", "out.mp4.checkpoint"}
    assert list_files(tmp_path) == ["in.mp4", "out.mp4"]


@pytest.mark.usefixtures("fake_model")
def test_batch_keeps_the_tree_continues_after_an_error_and_resumes(tmp_path):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    for name in ("a.AVI", "a.mp4", "deep/b é%d:c.mkv"):
        create_clip(tmp_path / "in" / name)
    for name in ("a-bad.mp4", "._a.mp4", "notes.txt"):
        (tmp_path / "in" / name).write_text("junk")
    first = invoke_cli("video", "in", "-o", "out")
    assert first.returncode == 1 and "a-bad.mp4" in first.stderr and "1 of 4 files failed" in first.stderr
    assert list_files("out") == ["a-AVI.mp4", "a-mp4.mp4", "deep/b é%d:c.mkv"]
    create_clip(tmp_path / "in" / "a-bad.mp4", "-y")
    second = invoke_cli("video", "in", "-o", "out", "--resume", "--json")
    assert second.returncode == 0
    assert [Path(item["input"]).name for item in json.loads(second.stdout) if "skipped" not in item] == ["a-bad.mp4"]


@pytest.mark.parametrize(("first", "added"), [("b.mp4", "b.avi"), ("b.avi", "b.mp4")])
@pytest.mark.usefixtures("fake_model")
def test_resume_distinguishes_inputs_that_differ_in_suffix(tmp_path, first, added):
    (tmp_path / "in").mkdir()
    for name in (first, added):
        create_clip(tmp_path / "in" / name)
        results = json.loads(invoke_cli("video", "in", "-o", "out", "--resume", "--json").stdout)
        assert next(item for item in results if item["input"].endswith(name))["frames"] == 10


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"style": "missing.jpg"}, "no style"),
        ({"output": "nowhere/out.mp4"}, "no directory"),
        ({"output": "out.xyz"}, "must end in"),
        ({"output": "out.webm", "codec": "h264"}, "cannot hold"),
        ({"codec": "hevc"}, "does not support 2x2"),
    ],
)
def test_invalid_request_fails_before_the_first_frame(tmp_path, options, cause):
    source = create_clip(tmp_path / "in.mp4", video_source="color=s=2x2")
    with pytest.raises(BrushcamError, match=cause):
        stylize_video(source, **{"output": "out.mp4", **options}, progress=pytest.fail)
    assert list_files(tmp_path) == ["in.mp4"]


def test_source_without_its_index_is_rejected(clip, tmp_path):
    clip.write_bytes(clip.read_bytes()[:5000])
    assert_rejected(invoke_cli("video", clip), "truncated")
    assert list_files(tmp_path) == ["in.mp4"]


def test_inference_thread_error_reaches_the_caller(clip, fake_model, monkeypatch):
    def raise_error(inputs):
        raise BrushcamError("inference failed")

    def break_model(progress):
        monkeypatch.setattr(fake_model, "run_step", raise_error)

    with pytest.raises(BrushcamError, match="inference failed") as caught:
        stylize_video(clip, "out.mp4", progress=break_model)
    assert caught.value.__notes__ == ["the finished part is in out.partial.mp4"]


def test_cancellation_keeps_the_frames_already_written(clip, identity_stylizer):
    token = CancellationToken()
    with pytest.raises(CancelledError):
        stylize_video(clip, "out.mp4", identity_stylizer, token=token, progress=lambda _: token.cancel())
    assert len(decode_frames("out.partial.mp4")) == 1 and not Path("out.mp4").exists()


def test_playlist_on_disk_cannot_reach_the_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        Path("list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n")
        with pytest.raises(BrushcamError):
            VideoReader("list.m3u8")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm", ".gif"])
def test_short_video_write_keeps_the_old_file(input_path, render_video, suffix):
    path = render_video(input_path, "out" + suffix)
    expected = path.read_bytes()
    with pytest.raises(BrushcamError, match="File too large"), limit_file_size(len(expected) - 10):
        render_video(input_path, path.name, overwrite=True)
    assert path.read_bytes() == expected


@pytest.mark.parametrize("mode", [0o400, 0o600, 0o664])
def test_overwriting_keeps_the_permissions(input_path, identity_stylizer, mode):
    partial_modes = set()
    for name in ("out.png", "out.mp4"):
        Path(name).touch()
        Path(name).chmod(mode)
    write_image(Path("out.png"), create_test_pattern(), overwrite=True)

    def record_partial_mode(_):
        partial_modes.add(stat.S_IMODE(Path("out.partial.mp4").stat().st_mode))
        assert stat.S_IMODE(Path("out.mp4.checkpoint").stat().st_mode) == 0o700

    stylize_video(input_path, "out.mp4", identity_stylizer, overwrite=True, progress=record_partial_mode)
    assert [stat.S_IMODE(path.stat().st_mode) for path in Path().glob("out.*")] == [mode, mode]
    assert partial_modes == {mode | 0o600}
