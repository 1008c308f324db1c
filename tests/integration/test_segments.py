"""Segments, rendered by a pool in this process, add up to the whole video. `test_workers.py` runs real workers."""

import pickle
import shutil
from concurrent.futures import Future
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
from cli_runner import invoke_cli
from helpers import assert_rejected, compute_rms, create_clip, run_ffmpeg
from long_renders import OPEN_GOP_OPTIONS, create_film, describe_container, list_names, read_images
from PIL import Image

from brushcam import BrushcamError, Stylizer, stylize_video
from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import CancelledError
from brushcam.media.reader import VideoReader
from brushcam.pipeline.distributed import worker_setup
from brushcam.pipeline.distributed.pool import WorkerPool

VERSION1_TUNED_PATH = Path(__file__).parents[1] / "files" / "version-1.brush"


class InlinePool(WorkerPool):
    """Runs each task at once. Its arguments and its result are pickled, as they are between machines."""

    def __init__(self):
        super().__init__(thread_count=1, uses_gpus=False, encoder_name=None)
        self.build = worker_setup.describe_build()
        self.segments = []

    def count_workers(self):
        return 1

    def submit_task(self, task, *arguments, is_tracking=False):
        if not is_tracking:
            self.segments.append(arguments[1])
        result = worker_setup.run_on_node(self.build, task, *pickle.loads(pickle.dumps(arguments)))
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(result)))
        return future


@pytest.fixture
def pool(monkeypatch):
    for name in ("MIN_SEGMENT_SECONDS", "MAX_SEGMENT_SECONDS"):
        monkeypatch.setattr(f"brushcam.pipeline.distributed.driver.{name}", 1)
    return InlinePool()


def render_both_ways(pool, source, suffix, stylizer, **options):
    stylize_video(source, f"expected{suffix}", stylizer, **options)
    result = stylize_video(source, f"out{suffix}", stylizer, workers=pool, **options)
    actual, expected = read_images(f"out{suffix}"), read_images(f"expected{suffix}")
    assert len(pool.segments) > 1 and result.frames == len(actual) == len(expected)
    return actual, expected


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [(".mp4", "h264"), (".mp4", "hevc"), (".mp4", "av1"), (".webm", "vp9"), (".mov", "prores"), (".mkv", "ffv1")],
)
def test_each_codec_joins_with_every_track(pool, identity_stylizer, suffix, codec):
    source = create_film("in.mkv")
    actual, expected = render_both_ways(pool, source, suffix, identity_stylizer, codec=codec, quality=90)
    assert max(map(compute_rms, actual, expected, strict=True)) < 6
    assert describe_container(f"out{suffix}") == describe_container(f"expected{suffix}")
    assert list_names() == sorted(["in.mkv", f"expected{suffix}", f"out{suffix}"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("open-gop.mp4", f"{OPEN_GOP_OPTIONS} -aspect 2 -metadata:s:v rotate=90"),
        ("hevc.mkv", "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=7:open-gop=1"),
        ("refresh.mkv", "-c:v libx264 -x264-params intra-refresh=1:keyint=6"),
        ("interlaced.ts", "-c:v mpeg2video -bf 2 -g 7 -flags +ilme+ildct -vf setfield=tff"),
        ("untimed.avi", "-c:v mpeg4 -bf 2 -g 7"),
        ("raw.avi", "-c:v rawvideo -pix_fmt bgr24"),
        ("alpha.webm", "-vf format=rgba,colorchannelmixer=aa=0.5 -pix_fmt yuva420p -g 7 -deadline realtime"),
        ("%02d.png", ""),
    ],
)
def test_workers_decode_the_same_frames(pool, identity_stylizer, name, options):
    source = create_clip(Path(name), options, seconds=3)
    options = {"fps": 10} if "%" in name else {}
    actual, expected = render_both_ways(pool, source, ".mkv", identity_stylizer, codec="ffv1", start=0.35, **options)
    assert np.array_equal(actual, expected)


def test_sequence_output_has_the_same_files(pool, identity_stylizer):
    render_both_ways(pool, create_clip(Path("in.mp4"), seconds=3), "/%d.jpg", identity_stylizer, start=0.5)
    assert list_names("out") == list_names("expected")
    assert Path("out/30.jpg").read_bytes() == Path("expected/30.jpg").read_bytes()


@pytest.mark.parametrize("cycle", ["cuts", 0.7])
def test_timelines_masks_and_styles_cross_joins_without_files(pool, style_path, half_mask, cycle):
    source = create_clip(Path("in.mkv"), ["-vf", "negate=enable='lt(mod(t,1.2),0.6)'", "-r", "5"], seconds=3)
    Image.fromarray(half_mask).save("half.png")
    # Without smoothing, a frame depends on its settings alone.
    styles = [style_path, "great-wave", shutil.copy(VERSION1_TUNED_PATH, "tuned.brush")]
    stylizer = Stylizer(styles, mask=create_clip(Path("mask.mkv"), seconds=0.7), steady=0, size=32, threads=1)
    stylizer.set_timeline([{"at": 1, "alpha": 0.5, "fade": 1}, {"at": 2, "mask": "half.png", "fade": 0.6}])
    options = {"cycle": cycle, "fade": 0.3, "start": 0.45, "compare": True, "mirror": True, "codec": "ffv1"}
    stylize_video(source, "expected.mkv", stylizer, **options)

    def submit_without_files(*arguments, **keywords):
        for path in (style_path, Path("half.png"), Path("tuned.brush")):
            path.unlink(missing_ok=True)
        return InlinePool.submit_task(pool, *arguments, **keywords)

    pool.submit_task = submit_without_files
    stylize_video(source, "out.mkv", stylizer, workers=pool, **options)
    assert max(map(compute_rms, read_images("out.mkv"), read_images("expected.mkv"), strict=True)) < 1


def test_person_mask_uses_the_drivers_segmenter(pool, portrait, segmenter_path):
    Image.fromarray(portrait).save("person.png")
    run_ffmpeg("-loop 1 -r 3 -i person.png -t 2 -s 128x128 -c:v ffv1 in.mkv")
    stylizer = Stylizer(mask="background", segmenter=segmenter_path, steady=0, threads=1)
    actual, expected = render_both_ways(pool, "in.mkv", ".mkv", stylizer, codec="ffv1")
    assert compute_rms(actual, expected) < 1


def test_joins_under_a_moving_camera_are_like_their_neighbors(pool, scene):
    step, width = 3, 160
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 60, scene.shape[:2]), (0, 0), 2)
    Image.fromarray((scene + texture[..., None]).clip(0, 255).astype(np.uint8)).save("scene.png")
    run_ffmpeg("-loop 1 -r 16 -i scene.png -t 3", ["-vf", f"crop={width}:96:n*{step}:48"], "-c:v ffv1 in.mkv")
    frames, expected = render_both_ways(pool, "in.mkv", ".mkv", Stylizer(threads=1), codec="ffv1")

    def measure_changes(images):
        return np.array([compute_rms(b[:, 16:-32], a[:, 16 + step : step - 32]) for a, b in pairwise(images)])

    changes = measure_changes(frames)
    for join in (16, 32):
        assert changes[join - 1] <= 1.3 * np.median(changes[join - 6 : join + 5])
    assert changes[8:].max() <= 1.3 * measure_changes(expected)[8:].max()  # nor is the dissolve before a join visible
    assert compute_rms(frames[-8:], expected[-8:]) < 6  # the strokes are where a continuous render has them


@pytest.mark.parametrize(("starts_on_workers", "ends_on_workers"), [(True, True), (True, False), (False, True)])
def test_resumes_with_or_without_workers(pool, monkeypatch, starts_on_workers, ends_on_workers):
    monkeypatch.setattr("brushcam.pipeline.sequential.CHECKPOINT_INTERVAL_SECONDS", 0)
    source, stylizer, token = create_film("in.mkv"), Stylizer(size=32, threads=1), CancellationToken()
    stylize_video(source, "expected.mkv", stylizer, codec="ffv1")
    options = {"codec": "ffv1", "token": token, "progress": lambda progress: progress.frames > 12 and token.cancel()}
    with pytest.raises(CancelledError):
        stylize_video(source, "out.mkv", stylizer, workers=pool if starts_on_workers else None, **options)
    workers = pool if ends_on_workers else None
    assert stylize_video(source, "out.mkv", stylizer, codec="ffv1", resume=True, workers=workers).resumed_frames >= 8
    assert describe_container("out.mkv") == describe_container("expected.mkv")
    assert compute_rms(read_images("out.mkv"), read_images("expected.mkv")) < 8


def test_driver_holds_a_bounded_number_of_packets(pool, identity_stylizer):
    source = create_clip(Path("in.mp4"), "-g 5", seconds=20, video_source="testsrc2=s=32x32:r=5")
    stylize_video(source, "out.mp4", identity_stylizer, workers=pool)
    assert len(pool.segments) == 20
    assert max(len(segment.excerpt.packets) for segment in pool.segments) < 40


def test_truncated_source_keeps_its_decodable_part(pool, identity_stylizer):
    source = create_clip(Path("in.mkv"), "-vf noise=alls=60:allf=t", seconds=4)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 3 // 4])
    with pytest.raises(BrushcamError, match="truncated"):
        stylize_video(source, "out.mp4", identity_stylizer, workers=pool)
    frames = []
    with pytest.raises(BrushcamError), VideoReader(source) as reader:
        frames.extend(reader.read_frames())
    assert len(read_images("out.partial.mp4")) == len(frames) > 10


def test_worker_with_another_version_or_model_is_refused(pool, identity_stylizer, monkeypatch):
    source = create_clip(Path("in.mp4"))
    build, pool.build = pool.build, "0.0.1"
    with pytest.raises(BrushcamError, match=r"a worker on .* the driver has 0\.0\.1"):
        stylize_video(source, "out.mp4", identity_stylizer, workers=pool)
    pool.build = build
    digests = iter(["the driver's", "the worker's"])
    monkeypatch.setattr(worker_setup, "describe_value", lambda model: next(digests))
    with pytest.raises(BrushcamError, match="model fast differs"):
        stylize_video(source, "out.mp4", identity_stylizer, workers=pool)
    assert list_names() == ["in.mp4"]


def test_unsupported_output_is_rendered_here_with_a_warning(pool, identity_stylizer, caplog):
    assert stylize_video(create_clip(Path("in.mp4")), "out.gif", identity_stylizer, workers=pool).frames == 10
    assert "workers do not support a GIF" in caplog.text and not pool.segments


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--workers 0", "--workers"), ("--cluster head", "HOST:PORT"), ("--workers 2 --cluster 127.0.0.1:1", "not both")],
)
def test_invalid_options_are_rejected(arguments, message):
    assert_rejected(invoke_cli("video", "in.mp4", *arguments.split()), message)
