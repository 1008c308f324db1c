"""Timelines and previews through real codecs, with the fake model."""

import shutil
from fractions import Fraction
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from cli_runner import invoke_cli
from fakes import create_fake_stylizer
from helpers import assert_rejected, compute_rms, create_clip, decode_frames, write_frames
from PIL import Image

from brushcam import BrushcamError, stylize_image, stylize_video
from brushcam.imaging.scene import draw_scene
from brushcam.media.encode.writer import VideoWriter
from brushcam.media.reader import VideoReader
from brushcam.pipeline.preview import read_frame_at

pytestmark = pytest.mark.usefixtures("fake_model")

STYLES = ["udnie", "the-kiss", "great-wave"]
STYLE_OPTIONS = [f"--style={name}" for name in STYLES]


@pytest.fixture(scope="module")
def shared_clip(tmp_path_factory):
    """Four shots of ten frames, at 25 fps."""
    image = draw_scene(1.0, (96, 64))
    images = [np.ascontiguousarray(shot) for shot in [image, image[::-1, ::-1]] * 2 for _ in range(10)]
    return write_frames(tmp_path_factory.mktemp("clip") / "clip.mp4", images, range(0, 1600, 40))


@pytest.fixture
def clip(shared_clip, tmp_path):
    return shared_clip.copy_into(tmp_path)


def run_command(*arguments):
    result = invoke_cli(*arguments)
    assert result.returncode == 0, result.stderr


def render_frames(clip, *options):
    run_command("video", clip, "-o", "out.mkv", "--overwrite", "--quality", 100, "--steady", 0, *options)
    return decode_frames("out.mkv")


def identify_styles(frames, sources):
    """Return the index in `STYLES` of the style that is closest to each frame."""
    stylizers = [create_fake_stylizer(name, steady=0) for name in STYLES]
    return [
        int(np.argmin([compute_rms(frame, stylizer(source)) for stylizer in stylizers]))
        for frame, source in zip(frames, sources, strict=True)
    ]


def test_every_file_of_a_batch_gets_the_whole_timeline(clip):
    shutil.copy(clip, "second.mp4")
    keyframes = ["--at", "0.2", "-s the-kiss", "--at", "0:01", "-s great-wave"]
    run_command("video", clip, "second.mp4", "-s", "udnie", "--fade", 0, *keyframes)
    for name in ("clip-udnie.mp4", "second-udnie.mp4"):
        assert identify_styles(decode_frames(name), decode_frames(clip)) == [0] * 5 + [1] * 20 + [2] * 15


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--cycle", "cuts"], np.repeat([0, 1, 2, 0], 10)), (["--cycle", 0.202, "--fade", 0], np.arange(40) // 5 % 3)],
)
def test_cycle_steps_through_the_styles(clip, options, expected):
    assert identify_styles(render_frames(clip, *STYLE_OPTIONS, *options), decode_frames(clip)) == list(expected)


@pytest.mark.parametrize(
    ("options", "first_index"),
    [
        (["--at", 0.7, "-s udnie --strength 0.5 --fade 0.6", "--at", 1.2, "--preserve-color"], 22),
        (["--cycle", "cuts", "--fade", 0.3, "--at", 1, "--alpha 0.5"], 22),
        (["--cycle", "cuts"], 20),
        (["--cycle", 0.28], 22),
    ],
)
def test_start_renders_the_same_settings_as_a_whole_run(clip, options, first_index, monkeypatch):
    images, write_chunk = [], VideoWriter.write

    def record_chunk(writer, chunk):  # before the codec adds its own error
        images.extend([chunk.frame.image] if chunk.frame else [])
        write_chunk(writer, chunk)

    monkeypatch.setattr(VideoWriter, "write", record_chunk)
    for start in (0, first_index / 25, first_index / 25 + 0.03):
        render_frames(clip, *STYLE_OPTIONS, *options, "--start", start)
    assert np.array_equal(images[40:], 2 * images[first_index:40])


def test_cycle_restores_the_stylizer(clip):
    stylizer = create_fake_stylizer(STYLES)
    blend = stylizer.style
    stylize_video(clip, "out.mp4", stylizer, cycle="cuts")
    assert stylizer.style is blend


def test_timeline_keyword_takes_dicts(clip):
    stylize_video(clip, "out.mp4", "udnie", timeline=[{"at": 1, "style": "the-kiss"}], fade=0)
    assert identify_styles(decode_frames("out.mp4"), decode_frames(clip)) == [0] * 25 + [1] * 15
    with pytest.raises(BrushcamError, match="set_timeline"):
        stylize_video(clip, "other.mp4", create_fake_stylizer(), timeline=[])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--at", 1, "--codec vp9"], "--codec"),
        (["--at", 1, "--alpha nan"], "nan"),
        (["--at", 1, "-s 'udnie"], "quotation"),
        (["--at", 1, ""], "no setting"),
        (["--at", 0.5, "-s", "great-wave"], "quote OPTIONS"),
        (["--at", "nan", "--alpha 1"], "not a time"),
        (["--at", 1, "-s udnei"], "udnei"),
        (["--at", 2, "--alpha 1", "--at", 1, "--alpha 0"], "time order"),
        (["--at", 1, "--alpha 1", "--timeline", "a.toml"], "cannot be combined"),
        (["--timeline", "missing.toml"], "missing.toml"),
        (["--cycle", "cuts"], "two or more styles"),
        (["--cycle", "beats"], "beats"),
        ([*STYLE_OPTIONS, "--cycle", 0], "cycle must be"),
        ([*STYLE_OPTIONS, "--cycle", 1, "--at", 1, "-s udnie"], "no keyframe"),
    ],
)
def test_invalid_options_give_one_line_for_a_batch(clip, options, message):
    shutil.copy(clip, "second.mp4")
    assert_rejected(invoke_cli("video", clip, "second.mp4", "-o", "results/", *options), message)
    assert not Path("results").exists()


def test_counting_cuts_before_the_start_rejects_a_pipe():
    assert_rejected(invoke_cli("video", "-", "-o", "out.mp4", *STYLE_OPTIONS, "--cycle=cuts", "--start=1"), "pipe")


def test_no_output_replaces_a_mask_or_a_style_that_is_an_input(clip, style_path):
    mask_path = Path(shutil.copy(clip, "mask.mp4"))
    contents = [path.read_bytes() for path in (mask_path, style_path)]
    for arguments in (
        ["video", clip, "-o", mask_path, "--at", 1, "--mask mask.mp4", "--at", 2, "--mask none"],
        ["image", clip, "-o", style_path, "--time", 0, "--at", 1, f"-s {style_path.name}"],
        ["styles", clip, "-o", style_path, "-s", style_path],
    ):
        assert_rejected(invoke_cli(*arguments, "--overwrite"), "is an input")
    assert [path.read_bytes() for path in (mask_path, style_path)] == contents


def test_compare_writes_the_source_and_the_result(clip):
    source_halves, result_halves = np.split(render_frames(clip, "--compare"), 2, axis=2)
    assert compute_rms(source_halves, decode_frames(clip)) < 3
    assert compute_rms(result_halves, render_frames(clip)) < 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", "-g 20"),
        ("a.mp4", "-g 20 -movflags frag_keyframe+empty_moov"),
        ("a.mkv", "-g 20 -x264-params open-gop=1"),
        ("a.mkv", "-g 20 -live 1"),
        ("a.ts", "-g 20"),
        ("a.avi", "-g 20 -bf 2"),
    ],
)
def test_frame_at_a_time_is_the_one_that_is_shown_then(tmp_path, name, options):
    with VideoReader(path := create_clip(tmp_path / name, options, seconds=13)) as reader:
        frames = list(reader.read_frames())
    for index in (0, 19, 20, 117, 119, 127):
        assert np.array_equal(read_frame_at(path, float(frames[index].timestamp) + 0.05).image, frames[index].image)


@pytest.mark.parametrize(
    ("name", "options", "cut_bytes"),
    [
        ("a.ts", "-c:v libx264 -g 20", 0),
        ("a.ts", "-c:v libx264 -g 500 -sc_threshold 0", 0),
        ("a.ts", "-c:v libx264 -g 20 -output_ts_offset 95420", 0),  # the 33-bit clock wraps
        ("a.ts", "-c:v mpeg2video -bf 2", 1001),  # which also breaks the packet alignment
        ("a.m2ts", "-c:v libx264 -g 20", 0),
        ("a.mpg", "-c:v mpeg2video -bf 2", 0),
    ],
)
def test_frame_at_a_time_follows_a_clock_that_jumps(tmp_path, name, options, cut_bytes):
    part = create_clip(tmp_path / name, options, 32, True, "testsrc2=s=48x32:r=10").read_bytes()
    (path := tmp_path / f"joined-{name}").write_bytes(part[: len(part) - cut_bytes] + part * 2)
    with VideoReader(path) as reader:
        frames = list(islice(reader.read_frames(), 950))
    for index in (125, 300, 322, 600, 949):
        frame = read_frame_at(path, float(frames[index].timestamp) + 0.05)
        assert frame.timestamp == frames[index].timestamp and np.array_equal(frame.image, frames[index].image)
    with VideoReader(path, float(frames[900].timestamp)) as reader:
        assert np.array_equal(next(reader.read_frames()).image, frames[900].image)


@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_frame_in_a_timestamp_gap_is_the_previous_one(name):
    options = ["-vf", "select='not(between(n,11,59))'", "-fps_mode", "vfr", "-c:v", "libx264", "-bf", "0"]
    assert read_frame_at(create_clip(Path(name), options, seconds=8), 3).timestamp == 1


def test_image_previews_the_timeline_at_a_time(clip):
    run_command("image", clip, "--time", 0.5, "-s", "udnie", "--at", 0, "--strength 0 --fade 1")
    expected = create_fake_stylizer("udnie", alpha=0.5)(decode_frames(clip)[12])
    assert compute_rms(np.asarray(Image.open("clip-udnie.png")), expected) < 3
    assert_rejected(invoke_cli("image", clip, "--time", "1:30"), "no frames after 90 s")


def test_contact_sheet_takes_a_time_and_styles(clip):
    run_command("styles", clip, "--time", 0.5, "-s", "the-kiss", "-s", "udnie", "-o", "sheet.png")
    cells = np.split(np.asarray(Image.open("sheet.png"))[6:-46, 6:], 3, axis=1)
    original, *tiles = (cv2.resize(cell[:, :-6], (96, 64), interpolation=cv2.INTER_AREA) for cell in cells)
    assert compute_rms(original, decode_frames(clip)[12]) < 8  # resized twice
    assert identify_styles(tiles, [original] * 2) == [1, 0]


def test_held_frame_is_clipped_but_keeps_its_source_timestamp():
    source = create_clip(
        Path("held.mp4"), ["-vf", "select='not(between(n,11,59))'", "-fps_mode", "vfr", "-bf", "0"], seconds=8
    )
    with VideoReader(source, 3, 0.5) as reader:
        assert [(frame.timestamp, frame.duration) for frame in reader.read_frames()] == [(0, 0.5)]
    stylizer = create_fake_stylizer()
    stylize_video(source, "out/%d.png", stylizer, start=3, duration=0.5)
    assert stylizer.state.timestamp == read_frame_at(source, 3).timestamp == 1
    assert [path.name for path in Path("out").iterdir()] == ["11.png"]


def test_preview_is_the_nearest_frame_with_its_own_timestamp(clip):
    timestamps = [read_frame_at(clip, seconds).timestamp for seconds in (0.49, 0.5, 0.51, 1.59)]
    assert timestamps == [Fraction(index, 25) for index in (12, 12, 13, 39)]


def test_keyframe_after_the_end_is_reported(clip, caplog):
    stylize_video(clip, "out.mp4", timeline=[{"at": 1, "alpha": 0}, {"at": 12, "alpha": 1}], duration=0.1)
    assert "ends at 1.6 s, so keyframes at 12 s have no effect" in caplog.text


def test_wrong_media_type_gets_advice(clip):
    with pytest.raises(BrushcamError, match="is a video: give time"):
        stylize_image(clip, "out.png")
    assert_rejected(invoke_cli("video", clip, "-o", "out.png"), "%04d.png")


def test_image_previews_a_sequence_at_its_frame_rate():
    source = create_clip(Path("shot.%04d.png"), seconds=0.6)
    run_command("image", source, "--time", 0.7, "--fps", 5, "-s", "none")
    assert np.array_equal(Image.open("shot.0004-none.png"), Image.open("shot.0004.png"))
    assert read_frame_at(source, 0.1).timestamp == Fraction(2, 24)
    assert_rejected(invoke_cli("image", source, "--time", 0, "-o", "shot.0002.png", "--overwrite"), "is an input")
    assert_rejected(invoke_cli("image", source, "--time", 1), "no frames after 1 s")
    assert_rejected(invoke_cli("image", "shot.0001.png", "--fps", 5), "fps needs time")
