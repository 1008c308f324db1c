import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from fakes import create_fake_stylizer
from helpers import compute_rms, write_frames
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from brushcam import BrushcamError
from brushcam.core.frame import Frame, FramePosition

TOML = (
    'fade = 0\n[[keyframe]]\nat = "0:02"\nstyle = "the-kiss"\n[[keyframe]]\nat = 00:00:04\nstrength = 0.5\nfade = 2\n'
)


def render_at(stylizer, scene, seconds):
    stylizer.reset()
    return stylizer(scene, seconds)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_timeline_file_applies_to_every_stream(scene, encoding, newline):
    Path("timeline.toml").write_text(TOML, encoding, newline=newline)
    stylizer = create_fake_stylizer("udnie")
    stylizer.set_timeline("timeline.toml")
    for seconds, style, alpha in [(9, "the-kiss", 0.5), (1.9, "udnie", 1), (2, "the-kiss", 1), (5, "the-kiss", 0.75)]:
        assert np.array_equal(render_at(stylizer, scene, seconds), create_fake_stylizer(style, alpha=alpha)(scene))


def test_paths_are_relative_to_the_timeline_and_count_as_inputs(scene, half_mask):
    directory = Path("project").resolve()
    directory.mkdir()
    Image.fromarray(scene).save(directory / "style.png")
    Image.fromarray(half_mask).save(directory / "mask.png")
    (directory / "a.toml").write_text(
        '[[keyframe]]\nat = 1\nstyle = ["style.png", "udnie"]\nmask = "mask.png"\n'
        '[[keyframe]]\nat = 2\nstyle = "udnie"\nmask = "none"'
    )
    stylizer = create_fake_stylizer()
    stylizer.set_timeline("project/a.toml")
    assert {file.resolve() for file in stylizer.files} == set(directory.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[keyframe]]\nat = 1\nstlye = 'udnie'", "keyframe 1: unknown key 'stlye'"),
        ("[[keyframes]]\nat = 1", "unknown key 'keyframes'"),
        ("", "no \\[\\[keyframe"),
        ("keyframe = [1]", "no \\[\\[keyframe"),
        ("[[keyframe]\n", "cannot read the timeline"),
        ("[[keyframe]]\nalpha = 1", "'at'"),
        ("[[keyframe]]\nat = 1", "no setting is changed"),
        ("[[keyframe]]\nat = nan\nalpha = 1", "at must be"),
        ("[[keyframe]]\nat = 'soon'\nalpha = 1", "not a time"),
        ("[[keyframe]]\nat = 1\nalpha = nan", "alpha must be"),
        ("[[keyframe]]\nat = 1\nalpha = 1\nstrength = 1", "only one"),
        ("fade = inf\n[[keyframe]]\nat = 1\nalpha = 1", "fade must be"),
        ("[[keyframe]]\nat = 1\nstyle = 'udnei'", "did you mean udnie"),
        ("[[keyframe]]\nat = 1\nstyle = 3", "style must be"),
        ("[[keyframe]]\nat = 1\nmask = 'missing.png'", "missing.png"),
        ("[[keyframe]]\nat = 2\nalpha = 1\n[[keyframe]]\nat = 1\nalpha = 0", "1 s follows 2 s"),
    ],
)
def test_invalid_timeline_is_rejected_and_changes_nothing(text, message):
    Path("bad.toml").write_text(text)
    stylizer = create_fake_stylizer()
    stylizer.fade_to(alpha=0.5, at=1)
    with pytest.raises(BrushcamError, match=message) as error:
        stylizer.set_timeline("bad.toml")
    assert "bad.toml" in str(error.value)
    assert stylizer.timeline.get_settings(9).strength == 0.5


def test_short_fade_of_one_setting_does_not_shorten_another():
    stylizer = create_fake_stylizer("udnie")
    stylizer.fade_to("the-kiss", at=0, seconds=10)
    stylizer.fade_to(alpha=0.5, at=1, seconds=0)
    settings = stylizer.timeline.get_settings(2)
    assert (settings.strength, list(settings.style.components.values())) == (0.5, pytest.approx([0.8, 0.2]))


def test_weights_alone_change_the_previous_blend(scene):
    styles = ["udnie", "the-kiss"]
    stylizer = create_fake_stylizer("great-wave")
    stylizer.set_timeline([{"at": 1, "style": styles, "weights": [1, 0]}, {"at": 2, "weights": [1, 3]}])
    assert np.array_equal(render_at(stylizer, scene, 3), create_fake_stylizer(styles, weights=[1, 3])(scene))


def test_mask_fades_in_and_is_removed(scene, half_mask):
    stylizer = create_fake_stylizer("udnie")
    stylizer.set_timeline([{"at": 1, "mask": half_mask}, {"at": 5, "mask": None}], fade=2)
    unmasked, masked = (create_fake_stylizer("udnie", mask=mask)(scene) for mask in (None, half_mask))
    distances = [compute_rms(render_at(stylizer, scene, seconds), unmasked) for seconds in (1, 1.5, 2, 2.5, 3)]
    assert distances[0] < 1 and np.diff(distances).min() > 0
    assert np.array_equal(render_at(stylizer, scene, 4), masked)
    assert np.array_equal(render_at(stylizer, scene, 7), unmasked)


def test_fade_takes_the_given_seconds(scene):
    stylizer = create_fake_stylizer("udnie", steady=0)
    stylizer(scene, 1)
    stylizer.fade_to("the-kiss", seconds=4, alpha=0.6)
    expected = create_fake_stylizer(["udnie", "the-kiss"], weights=[3, 1], alpha=0.9)(scene)
    assert compute_rms(stylizer(scene, 2), expected) < 0.1


def test_fade_overrides_an_earlier_keyframe_for_the_rest_of_the_stream(scene):
    stylizer = create_fake_stylizer("udnie", steady=0)
    stylizer.fade_to("the-kiss", at=1)
    stylizer(scene, 2)
    stylizer.fade_to("great-wave", seconds=0)
    assert np.array_equal(stylizer(scene, 3), create_fake_stylizer("great-wave")(scene))
    assert np.array_equal(render_at(stylizer, scene, 3), create_fake_stylizer("the-kiss")(scene))


@given(st.sampled_from([Fraction(24000, 1001), Fraction(10)]), st.integers(1, 9999), st.floats(-0.5, 0.49))
@example(Fraction(24000, 1001), 38, 0.002)
def test_keyframe_starts_at_the_nearest_frame(frame_rate, index, offset):
    stylizer = create_fake_stylizer()
    stylizer.fade_to(alpha=0, preserve_color=True, at=float((index + offset) / frame_rate), seconds=1)
    times = [(index + step) / frame_rate for step in (-1, 0, 1)]
    frames = [Frame(np.zeros((2, 2, 3), np.uint8), time, position=FramePosition(time, frame_rate)) for time in times]
    actual = [stylizer.timeline.get_frame_settings(frame) for frame in frames]
    assert [settings.preserve_color for settings in actual] == [False, True, True]
    assert [settings.strength for settings in actual] == pytest.approx([1, 1, 1 - 1 / frame_rate])


def test_keyframe_snaps_to_frames_that_a_program_times(scene):
    stylizer = create_fake_stylizer()
    stylizer.fade_to("none", at=1.585, seconds=0)
    assert [np.array_equal(stylizer(scene, index / 23.976), scene) for index in (37, 38)] == [False, True]


def test_size_of_a_later_keyframe_is_checked_at_the_first_frame():
    stylizer = create_fake_stylizer()
    stylizer.fade_to(size=4320, at=60)
    with pytest.raises(BrushcamError, match="size 4320"):
        stylizer(np.zeros((20, 60, 3), np.uint8))


def test_keyframes_share_a_mask_until_its_file_changes(half_mask):
    Image.fromarray(half_mask).save("mask.png")
    stylizer = create_fake_stylizer()
    stylizer.set_timeline([{"at": index, "mask": "mask.png"} for index in range(3)])
    stylizer.fade_to(mask="mask.png", at=3)
    Image.fromarray(half_mask[:9]).save("mask.png")
    stylizer.fade_to(mask="mask.png", at=4)
    assert len({keyframe.changes["mask"] for keyframe in stylizer.timeline.schedule}) == 2


def test_only_recent_video_masks_are_open(tmp_path):
    image = np.full((32, 32, 3), 255, np.uint8)
    path = write_frames(tmp_path / "mask.mp4", [image] * 30, range(0, 1200, 40))
    stylizer = create_fake_stylizer()
    stylizer.set_timeline([{"at": index / 25, "mask": shutil.copy(path, f"{index}.mp4")} for index in range(6)], 0)
    for _ in range(6):
        stylizer(image)
    assert sum(link.resolve().suffix == ".mp4" for link in Path("/proc/self/fd").iterdir()) == 4


def test_timeline_of_release_0_2_0_opens_whole(style_path, cached_segmenter):
    stylizer = create_fake_stylizer()
    stylizer.set_timeline(shutil.copy(Path(__file__).parents[2] / "files/release-0.2.0-timeline.toml", "."))
    assert [keyframe[:2] for keyframe in stylizer.timeline.schedule] == [(12, 1), (20, 4)]
    first, last = map(stylizer.timeline.get_settings, (13, 24))
    assert (first.style.name, first.style.blend_weights, first.strength) == ("great-wave+painting", (0.75, 0.25), 0.3)
    expected = {"alpha": 0.5, "person_alpha": 0.2, "mask": "background", "size": 320, "steady": 0.25}
    assert last.to_values().items() >= (expected | {"preserve_color": True, "match_color": True}).items()
