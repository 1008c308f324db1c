"""Frames, timecode and beats on real files, and presets in keyframes."""

from fractions import Fraction
from math import floor
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke_cli
from fakes import create_fake_stylizer
from helpers import assert_rejected, create_clip, probe_media, run_cli
from long_renders import read_images

from brushcam import BrushcamError, save_preset, stylize_video

pytestmark = pytest.mark.usefixtures("fake_model")

STYLIZED_AT = "-s udnie --strength 0 --steady 0 --fade 0".split()


def create_gray_clip(name, frame_rate="25", seconds=2, options=""):
    return create_clip(Path(name), options, seconds, video_source=f"color=gray:s=32x32:r={frame_rate}")


def run_video(*arguments):
    result = invoke_cli("video", *arguments)
    assert result.returncode == 0, result.stderr


def list_changes(path):
    """Return the index of each frame whose mean color differs from the previous frame's."""
    colors = read_images(path).mean((1, 2))
    return list(1 + np.flatnonzero(np.abs(np.diff(colors, axis=0)).max(1) > 6))


@pytest.mark.parametrize(
    ("frame_rate", "timecode", "time", "expected"),
    [
        ("25", "01:00:00:00", "38f", 38),
        ("25", "01:00:00:00", "01:00:01:12", 37),
        ("30000/1001", "00:00:59;20", "00:01:00;02", 10),
        ("24000/1001", "10:00:00:00", "3b", 41),
    ],
)
def test_keyframe_range_and_preview_use_the_same_frame(frame_rate, timecode, time, expected):
    create_gray_clip("in.mov", frame_rate, options=f"-timecode {timecode}")
    options = [*STYLIZED_AT, "--bpm", 120, "--first-beat", "5f", "--at", time, "--strength 1"]
    run_video("in.mov", "-o", "out.mp4", *options)
    assert list_changes("out.mp4") == [expected]
    run_video("in.mov", "-o", "part/%03d.png", *options, "--start", time, "--duration", "3f")
    assert sorted(int(path.stem) - 1 for path in Path("part").iterdir())[:3] == [expected, expected + 1, expected + 2]
    assert invoke_cli("image", "in.mov", "-o", "a.png", *options[:4], *options[6:], "--time", time).returncode == 0
    assert np.array_equal(read_images("a.png"), read_images("part/%03d.png")[:1])


def test_each_file_of_a_batch_counts_its_own_frames_and_is_skipped_on_resume():
    arguments = [create_gray_clip("a.mp4", "25"), create_gray_clip("b.mkv", "30000/1001"), "-o", "out", *STYLIZED_AT]
    arguments += ["--at", "10f", "--strength 1", "--at", "1", "--strength 0", "--resume"]
    run_video(*arguments)
    assert [list_changes(path) for path in sorted(Path("out").iterdir())] == [[10, 25], [10, 30]]
    assert invoke_cli("video", *arguments).stderr.count("already done") == 2


def test_adjacent_ranges_in_beats_hold_each_frame_once():
    source = create_gray_clip("in.mkv", "30000/1001")
    for beat in range(4):  # a frame that is written twice is an error
        run_video(source, "-o", "%02d.png", "--strength", 0, "--bpm", 127, "--start", f"{beat}b", "--duration", "1b")
    assert sorted(int(path.stem) for path in Path().glob("*.png")) == list(range(1, 58))


def test_range_in_timecode_works_on_a_pipe():
    with create_gray_clip("in.mkv", options="-timecode 01:00:00:00").open("rb") as source:
        options = "-o out.mov --strength 0 --start 01:00:01:05 --duration 00:00:00:07".split()
        assert run_cli("video", "-", *options, stdin=source).returncode == 0
    stream = probe_media("out.mov")["streams"][0]
    assert (stream["nb_frames"], stream["tags"]["timecode"]) == ("7", "01:00:01:05")


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv"])
def test_cycle_in_beats_is_exact_after_ten_minutes(name):
    create_gray_clip(name, "30000/1001", 606, "-preset ultrafast")
    options = "-s udnie -s the-kiss --steady 0 --cycle 4b --bpm 127.3 --first-beat 0.37 --start 17982f"
    run_video(name, "-o", "out.mp4", *options.split())
    beats = (Fraction("0.37") + 4 * bar * 60 / Fraction("127.3") for bar in range(400))
    indices = (floor(seconds * Fraction(30000, 1001) + Fraction(1, 2)) - 17982 for seconds in beats)
    expected = [index for index in indices if 0 < index < len(read_images("out.mp4"))]
    assert list_changes("out.mp4") == expected and len(expected) == 3


def test_timeline_file_has_a_tempo_that_an_argument_overrides():
    Path("song.toml").write_text('bpm = 120\nfirst_beat = "5f"\nfade = 0\n[[keyframe]]\nat = "2b"\nstrength = 1')
    source, stylizer = create_gray_clip("in.mp4"), create_fake_stylizer(alpha=0, steady=0)
    stylizer.set_timeline("song.toml")
    for bpm, expected in [(200, 20), (None, 30)]:
        stylize_video(source, "out.mp4", stylizer, bpm=bpm, overwrite=True)
        assert list_changes("out.mp4") == [expected]


def test_frames_of_arrays_are_at_25_fps(scene):
    stylizer = create_fake_stylizer(alpha=0)
    stylizer.fade_to(alpha=1, at="2f", seconds="0f")
    assert [np.array_equal(stylizer(scene), scene) for _ in range(3)] == [True, True, False]


def test_keyframe_loads_a_preset_that_its_other_options_override():
    save_preset("drop", create_fake_stylizer(["udnie", "the-kiss"], weights=[3, 1], alpha=0.8, match_color=True))
    stylizer = create_fake_stylizer(texture=0.2)
    stylizer.set_timeline([{"at": 1, "preset": "drop"}, {"at": 2, "preset": "drop", "style": "udnie", "strength": 0.5}])
    first, second = map(stylizer.timeline.get_settings, (1.9, 3))
    assert (first.style.blend_weights, first.strength, first.match_color, first.texture) == ((0.75, 0.25), 0.8, True, 1)
    assert (second.style.name, second.strength, second.match_color) == ("udnie", 0.5, True)
    run_video(create_gray_clip("in.mp4"), "-o", "out.mp4", *STYLIZED_AT, "--bpm", 100, "--at", "2b", "--preset drop")
    assert list_changes("out.mp4")[0] == 30
    with pytest.raises(BrushcamError, match="keyframe 1: there is no preset called verse"):
        stylizer.set_timeline([{"at": 1, "preset": "verse"}])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--at", "4b", "--strength 1"], "--bpm"),
        (["-s", "udnie", "-s", "the-kiss", "--cycle", "4b"], "--bpm"),
        (["-s", "udnie", "-s", "the-kiss", "--cycle", "0f"], "cycle must be"),
        (["--first-beat", "1"], "--bpm"),
        (["--bpm", "90", "--first-beat", "1b"], "cannot be in beats"),
        (["--duration", "0f"], "duration must be"),
        (["--start", "00:00:00:10"], "01:00:00:00"),
        (["--at", "1", "--strength 1", "--at", "10f", "--strength 0"], "time order"),
    ],
)
def test_invalid_time_prints_one_line_and_writes_nothing(arguments, message):
    source = create_gray_clip("in.mov", options="-timecode 01:00:00:00")
    assert_rejected(invoke_cli("video", source, *arguments), message)
    assert list(Path().iterdir()) == [source]
