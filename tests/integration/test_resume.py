"""An interrupted render continues from its checkpoint, and gives what an uninterrupted one gives."""

import json
import zipfile
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke_cli
from fakes import FakeModel, create_fake_stylizer
from helpers import (
    assert_rejected,
    compute_rms,
    create_clip,
    create_test_pattern,
    decode_frames,
    limit_file_size,
    write_frames,
)
from long_renders import OPEN_GOP_OPTIONS, create_film, describe_container, list_names, read_images, read_manifest
from PIL import Image

from brushcam import BrushcamError, Stylizer, stylize_video
from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import CancelledError, OutputExistsError
from brushcam.media.encode.encoder import VideoEncoder
from brushcam.media.reader import VideoReader


@pytest.fixture(autouse=True)
def _checkpoint_every_frame(monkeypatch):
    monkeypatch.setattr("brushcam.pipeline.sequential.CHECKPOINT_INTERVAL_SECONDS", 0)


@pytest.fixture
def encoded_frames(monkeypatch):
    """The checksum of each frame that an encoder was last given, by timestamp."""
    checksums = {}
    encode_frame = VideoEncoder.encode_frame

    def record_frame(encoder, frame):
        checksums[frame.timestamp] = zlib.crc32(frame.to_array())
        return encode_frame(encoder, frame)

    monkeypatch.setattr(VideoEncoder, "encode_frame", record_frame)
    return checksums


def interrupt_render(source, output, stylizer, frame_count=3, **options):
    """Cancel as soon as the checkpoint has `frame_count` frames, and return how many it has."""
    token = CancellationToken()

    def cancel_if_saved(_):
        if read_manifest(output)["frame_count"] >= frame_count:
            token.cancel()

    with pytest.raises(CancelledError) as caught:
        stylize_video(source, output, stylizer, token=token, progress=cancel_if_saved, **options)
    assert "resume=True" in caught.value.__notes__[-1]
    return read_manifest(output)["frame_count"]


def assert_resumes_exactly(encoded_frames, source, suffix, create_stylizer, frame_counts=(3,), **options):
    stylize_video(source, f"expected{suffix}", create_stylizer(), **options)
    expected_frames, expected_names = dict(encoded_frames), list_names()
    encoded_frames.clear()
    for frame_count in frame_counts:
        saved_count = interrupt_render(source, f"out{suffix}", create_stylizer(), frame_count, resume=True, **options)
        assert len(read_images(f"out.partial{suffix}")) >= saved_count
    result = stylize_video(source, f"out{suffix}", create_stylizer(), resume=True, **options)
    assert (result.frames, result.resumed_frames) == (len(expected_frames), saved_count)
    assert encoded_frames == expected_frames
    assert describe_container(f"out{suffix}") == describe_container(f"expected{suffix}")
    errors = map(compute_rms, read_images(f"out{suffix}"), read_images(f"expected{suffix}"), strict=True)
    assert max(errors) < 8  # the second encoder makes other decisions
    assert list_names() == sorted([*expected_names, f"out{suffix}"])


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [(".mp4", "h264"), (".mp4", "hevc"), (".mp4", "av1"), (".webm", "vp9"), (".mov", "prores"), (".mkv", "ffv1")],
)
def test_each_codec_resumes_with_every_track(encoded_frames, suffix, codec):
    source = create_film("in.mkv")
    frame_counts, create_stylizer = (2, 9) if codec == "h264" else (5,), partial(create_fake_stylizer, alpha=0)
    assert_resumes_exactly(encoded_frames, source, suffix, create_stylizer, frame_counts, codec=codec, quality=90)


def test_real_model_resumes_exactly(encoded_frames):
    source = create_clip(Path("in.mkv"), video_source="testsrc2=s=384x256:r=6")  # large enough for partial inference
    stylizer = Stylizer(threads=1)
    assert_resumes_exactly(encoded_frames, source, ".mkv", lambda: stylizer, codec="ffv1")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.ts", "-c:v mpeg2video -bf 2 -flags +ilme+ildct -vf setfield=tff -c:a aac"),
        ("in.avi", "-c:v mpeg4 -bf 2"),
        ("in.webm", "-vf format=rgba,colorchannelmixer=aa=0.5 -pix_fmt yuva420p -deadline realtime -cpu-used 8"),
    ],
)
def test_interlaced_untimed_and_transparent_sources_resume(encoded_frames, name, options):
    source = create_clip(Path(name), options, seconds=2, has_audio=True)
    suffix, codec = (".webm", "vp9") if name == "in.webm" else (".mov", "prores")
    create_stylizer = partial(create_fake_stylizer, alpha=0)
    assert_resumes_exactly(encoded_frames, source, suffix, create_stylizer, (8,), codec=codec, quality=90)


@pytest.mark.parametrize("cycle", ["cuts", 0.7])
def test_range_timeline_cycle_and_video_mask_resume(encoded_frames, cycle):
    source = create_clip(
        Path("in.mkv"), ["-vf", "negate=enable='lt(mod(t,1),0.5)'", "-r", "5"], seconds=4, has_audio=True
    )
    mask = create_clip(Path("mask.mkv"), seconds=0.7)

    def create_stylizer():
        stylizer = create_fake_stylizer(["udnie", "great-wave", "the-kiss"], mask=mask, size=32)
        stylizer.set_timeline([{"at": 1.5, "alpha": 0.5, "fade": 1}])
        return stylizer

    options = {"cycle": cycle, "fade": 0.3, "start": 0.75, "duration": 2.5, "compare": True, "mirror": True}
    assert_resumes_exactly(encoded_frames, source, ".mkv", create_stylizer, (2, 6), codec="ffv1", **options)


def test_finished_groups_of_pictures_are_not_decoded_again():
    source = create_film("in.mkv", seconds=40, audio_seconds=40, frame_rate=4)

    def read_source(timestamp):
        with VideoReader(source) as reader:
            reader.skip_to(timestamp, is_regular=True)
            chunks = list(reader.read_chunks())
        frames = [(c.frame.timestamp, c.frame.image.tobytes()) for c in chunks if c.frame and c.frame.timestamp >= 34]
        return len(chunks), frames, [(packet.pts, bytes(packet)) for chunk in chunks for packet in chunk.packets]

    (all_chunk_count, *expected), (chunk_count, *actual) = read_source(0), read_source(34)
    assert actual == expected and expected[0]
    assert chunk_count < 0.6 * all_chunk_count


class TestInterruptedSequence:
    @pytest.fixture(autouse=True)
    def _interrupt(self, _checkpoint_every_frame):
        Path("in").mkdir()
        for number in range(7, 14):
            Image.fromarray(np.roll(create_test_pattern(32, 32), number, 1)).save(f"in/{number:02}.png")
        stylize_video("in/%02d.png", "expected/%d.png", create_fake_stylizer())
        interrupt_render("in/%02d.png", "out/%d.png", create_fake_stylizer())

    def assert_finishes(self, **options):
        result = stylize_video("in/%02d.png", "out/%d.png", create_fake_stylizer(), resume=True, **options)
        assert list_names("out") == list_names("expected")
        assert np.array_equal(read_images("out/%d.png"), read_images("expected/%d.png"))
        return result.resumed_frames

    def test_resumes_and_removes_an_incomplete_file(self):
        Path("out/12.partial.png").touch()
        assert self.assert_finishes() >= 3

    @pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"")])
    def test_missing_or_empty_frame_is_rendered_again(self, damage, caplog):
        damage(Path("out/8.png"))
        assert self.assert_finishes() == 0 and "8.png is missing or has changed" in caplog.text

    @pytest.mark.parametrize("name", ["out/8.png", "out/13.png"])
    def test_users_file_is_replaced_only_with_overwrite(self, name):
        Path(name).write_text("the user's")
        expected = read_manifest("out/%d.png")
        with pytest.raises(OutputExistsError, match=name):
            self.assert_finishes()
        assert Path(name).read_text() == "the user's" and read_manifest("out/%d.png") == expected
        self.assert_finishes(overwrite=True)


def test_full_disk_keeps_a_playable_file_and_the_checkpoint(encoded_frames, identity_stylizer):
    source = create_clip(Path("in.mkv"), f"-vf noise=alls=60:allf=t {OPEN_GOP_OPTIONS}", seconds=10, has_audio=True)
    stylize_video(source, "expected.mp4", identity_stylizer, quality=100)
    expected_frames = dict(encoded_frames)
    with pytest.raises(BrushcamError, match="too large"), limit_file_size(Path("expected.mp4").stat().st_size * 2 // 3):
        stylize_video(source, "out.mp4", identity_stylizer, quality=100)
    assert len(decode_frames("out.partial.mp4")) > 30
    assert stylize_video(source, "out.mp4", identity_stylizer, quality=100, resume=True).resumed_frames > 30
    assert encoded_frames == expected_frames
    assert describe_container("out.mp4") == describe_container("expected.mp4")


class TestInterruptedRender:
    @pytest.fixture(autouse=True)
    def _interrupt(self, fake_model):
        write_frames(
            Path("in.mp4"), [np.roll(create_test_pattern(32, 32), i, 1) for i in range(10)], range(0, 1000, 100)
        )
        interrupt_render("in.mp4", "out.mkv", Stylizer(), codec="ffv1")

    def run_again(self, *arguments):
        return invoke_cli("video", "in.mp4", "-o", "out.mkv", "--codec", "ffv1", *arguments)

    def read_progress(self):
        return {path: path.read_bytes() for path in Path().glob("out*/*") if path.name != "lock"}

    def test_is_kept_without_resume_or_overwrite(self):
        expected = self.read_progress()
        assert_rejected(self.run_again(), "--resume", "--overwrite")
        with pytest.raises(OutputExistsError):
            stylize_video("in.mp4", "out.mkv")
        assert self.read_progress() == expected
        assert "resuming after" in self.run_again("--resume").stderr
        assert "already done" in self.run_again("--resume").stderr

    def test_is_replaced_with_overwrite(self):
        result = self.run_again("--overwrite", "-s", "udnie")
        assert result.returncode == 0 and "resuming" not in result.stderr
        assert list_names() == ["in.mp4", "out.mkv"]

    def test_continues_although_an_older_output_exists(self):
        create_clip(Path("out.mkv"))
        assert_rejected(self.run_again(), "holds an interrupted render", "--resume")
        assert_rejected(self.run_again("--resume"), "already exists")
        assert "resuming after" in self.run_again("--resume", "--overwrite").stderr

    def test_names_each_difference_and_changes_nothing(self, fake_model):
        expected = self.read_progress()
        for arguments, message in [
            ("-s udnie", "the style differs"),
            ("--alpha 0.5 --overwrite", "alpha was 1 and is 0.5"),
            ("--start 0.2 --quality 9", "quality was 70 and is 9, start was 0 and is 0.2"),
            ("--mask in.mp4", "the mask differs"),
            ("--at 0.5 --alpha=0", "the timeline differs"),
        ]:
            assert_rejected(self.run_again("--resume", *arguments.split()), message, "--overwrite")
        fake_model.manifest = FakeModel("other").manifest
        assert_rejected(self.run_again("--resume"), "the model differs")
        create_clip(Path("in.mp4"), "-y -vf hflip")
        assert_rejected(self.run_again("--resume"), "the source differs")
        assert self.read_progress() == expected

    def test_rejects_a_newer_format(self):
        fields = read_manifest("out.mkv") | {"version": 3}
        with zipfile.ZipFile("out.mkv.checkpoint/checkpoint.zip", "w") as archive:
            archive.writestr("checkpoint.json", json.dumps(fields))
        assert_rejected(self.run_again("--resume"), "newer brushcam")

    @pytest.mark.parametrize("name", ["checkpoint.zip", "video.packets"])
    @pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:99] + b"damage" + data[105:]])
    def test_reports_damage(self, name, damage):
        path = Path("out.mkv.checkpoint", name)
        path.write_bytes(damage(path.read_bytes()))
        result = self.run_again("--resume")
        assert result.returncode == 1 and f"{name} is damaged" in result.stderr
        assert self.run_again("--overwrite").returncode == 0
        assert not Path("out.mkv.checkpoint").exists()

    def test_ignores_what_a_power_cut_leaves_after_the_checkpoint(self):
        with Path("out.mkv.checkpoint/video.packets").open("ab") as file:
            file.write(bytes(5000))
        Path("out.partial.mkv").write_bytes(b"")
        assert self.run_again("--resume").returncode == 0
        assert len(read_images("out.mkv")) == 10

    def test_is_locked_while_it_runs(self):
        results = []
        options = {"codec": "ffv1", "resume": True}
        stylize_video("in.mp4", "out.mkv", progress=lambda _: results.append(self.run_again("--overwrite")), **options)
        assert_rejected(results[0], "another process")


def test_animation_says_that_it_starts_again(fake_model):
    result = invoke_cli("video", create_clip(Path("in.mp4")), "-o", "out.gif", "--resume")
    assert result.returncode == 0 and "has no checkpoints" in result.stderr
