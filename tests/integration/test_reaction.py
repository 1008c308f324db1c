"""`--react`, with the sound of real files and of an emulated microphone."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from audio_fakes import install_sounddevice
from cli_runner import invoke_cli
from fakes import create_fake_stylizer
from helpers import assert_rejected, create_clip, run_cli, run_ffmpeg
from live_fakes import StillSource, YieldingClock, run_script, yield_until
from long_renders import read_images
from PIL import Image

from brushcam import BrushcamError, Stylizer, save_preset, stylize_video
from brushcam.core.cancellation import CancellationToken
from brushcam.core.errors import CancelledError
from brushcam.engine.processor import FrameProcessor
from brushcam.live.control_commands import run_command
from brushcam.live.controller import LiveController
from brushcam.live.microphone import Microphone
from brushcam.live.sources import ClipSource
from brushcam.pipeline import sequential

# A bass drum at 0.4, 1.4 and 2.4 s and so on, and a cymbal 0.4 s after each.
DRUMS = "0.8*sin(2*PI*60*t)*between(mod(t,1),0.4,0.5)+0.3*sin(2*PI*8000*t)*between(mod(t,1),0.8,0.9)"
# With a soft attack, since a click has energy in every band.
SOFT_DRUMS = f"({DRUMS})*pow(sin(10*PI*t),2)"


def create_song(name="in.mkv", sound=DRUMS, seconds=2, options="-c:a flac", audio_options=""):
    video = f"-f lavfi -i testsrc2=s=64x48:r=25:d={seconds}"
    run_ffmpeg(video, audio_options, f"-f lavfi -i aevalsrc='{sound}':d={seconds}", options, Path(name))
    return Path(name)


@pytest.fixture
def rendered_settings(monkeypatch):
    """Those that each frame is rendered with."""
    settings_list, submit_frame = [], FrameProcessor.submit_frame

    def record_settings(self, frame, settings, *arguments):
        settings_list.append(settings)
        return submit_frame(self, frame, settings, *arguments)

    monkeypatch.setattr(FrameProcessor, "submit_frame", record_settings)
    return settings_list


@pytest.fixture
def render_strengths(rendered_settings, fake_model):
    def render_strengths(source, style="udnie", **options):
        rendered_settings.clear()
        stylize_video(source, "out.mp4", style, **{"react": "strength", "overwrite": True} | options)
        return np.array([settings.strength for settings in rendered_settings])

    return render_strengths


def list_attacks(values):
    """Return the first frame of each rise."""
    is_rising = np.diff(values) > 0.1
    return list(1 + np.flatnonzero(is_rising & ~np.roll(is_rising, 1)))


@pytest.mark.parametrize(
    ("name", "options"),
    [("in.mkv", "-c:a flac"), ("in.mp4", "-ac 6"), ("in.ts", "-c:a mp2 -output_ts_offset 50"), ("in.mov", "-ar 8000")],
)
def test_strength_rises_on_the_frame_of_each_beat(render_strengths, name, options):
    strengths = render_strengths(create_song(name, options=options), react_band="bass", alpha=0.9)
    assert list_attacks(strengths) == [10, 35]
    assert (strengths.min(), strengths.max()) == pytest.approx((0.3, 0.9), abs=0.02)


def test_band_selects_the_sound(render_strengths):
    source = create_song(sound=SOFT_DRUMS)
    for band, expected in [("bass", 11), ("treble", 21)]:  # the frame at the middle of the hit
        strengths = render_strengths(source, react_band=band).reshape(2, 25)
        assert list(strengths.argmax(1)) == pytest.approx([expected, expected], abs=1)
        assert (strengths[:, expected - 3] < 0.4).all()


def test_sound_that_starts_late_stays_in_sync(render_strengths):
    assert list_attacks(render_strengths(create_song(audio_options="-itsoffset 0.8"), react_band="bass")) == [30]


def test_fast_drum_roll_flashes_at_most_three_times_a_second(render_strengths):
    render_strengths(create_song(sound="sin(2*PI*900*t)*lt(mod(t,0.2),0.03)", seconds=3), react_floor=0, codec="h264")
    stylize_video("in.mkv", "none.mp4", "none")
    distances = np.abs(read_images("out.mp4").astype(int) - read_images("none.mp4")).mean((1, 2, 3))
    attacks = np.array(list_attacks(distances / distances.max()))
    assert len(attacks) >= 6 and (attacks[3:] - attacks[:-3]).min() >= 25


def test_floor_hides_the_source_unless_it_is_lowered(render_strengths):
    source = create_song(seconds=0.3)  # silence
    assert set(render_strengths(source, react_floor=0)) == {0}
    assert set(render_strengths(source, alpha=0.2)) == {0.2}
    assert render_strengths(source, ["udnie", "none"], weights=[1, 1]) == pytest.approx(0.6)


def test_texture_reacts_from_a_keyframe(render_strengths, rendered_settings):
    timeline = [{"at": 1, "react": "texture", "react_band": "bass"}]
    assert set(render_strengths(create_song(), react=None, timeline=timeline)) == {1}
    textures = [settings.texture for settings in rendered_settings]
    assert set(textures[:25]) == {1} and list_attacks(textures) == [35]


def test_range_and_preview_have_the_levels_of_the_whole_file(render_strengths, rendered_settings):
    source = create_song("in.mp4", f"({DRUMS})/(1+t)", seconds=14, options="")
    expected = render_strengths(source)
    assert list(render_strengths(source, start="311f", duration="20f")) == list(expected[311:331])
    assert invoke_cli("image", source, "--react", "strength", "--time", "312f").returncode == 0
    assert rendered_settings[-1].strength == expected[312]


def test_resumed_render_is_identical(monkeypatch):
    monkeypatch.setattr(sequential, "CHECKPOINT_INTERVAL_SECONDS", 0)
    source, token, stylizer = create_song(), CancellationToken(), Stylizer("udnie", react="strength")
    stylize_video(source, "whole.mkv", stylizer, codec="ffv1")
    options = {"codec": "ffv1", "resume": True}
    with pytest.raises(CancelledError, match="continue after"):
        stop_rendering = lambda progress: progress.frames == 14 and token.cancel()  # noqa: E731
        stylize_video(source, "out.mkv", stylizer, progress=stop_rendering, token=token, **options)
    stylize_video(source, "out.mkv", stylizer, **options)
    assert np.array_equal(read_images("out.mkv"), read_images("whole.mkv"))


def test_workers_render_the_same_reaction_beats_and_size():
    options = "-s udnie -s the-kiss --cycle 3b --bpm 100 --first-beat 10f --react strength --steady 0 --precision fp32"
    arguments = [create_song(seconds=4), *options.split(), "--output-size", 64, "--at", "5b", "--react-band treble"]
    arguments += ["--threads", 1]  # the rounding depends on the thread count
    for name, extra_options in [("one", []), ("two", ["--workers", 2])]:
        result = run_cli("video", *arguments, "-o", f"{name}/%03d.png", *extra_options)
        assert result.returncode == 0, result.stderr
    actual, expected = read_images("two/%03d.png"), read_images("one/%03d.png")
    assert actual.shape == (100, 64, 86, 3) and np.array_equal(actual, expected)


def test_source_without_sound_is_an_error(fake_model, scene):
    source = create_clip(Path("in.mp4"))
    Image.fromarray(scene).save("in.png")
    for arguments in [
        ("video", source, "--react", "texture"),
        ("video", source, "--at", "0.5", "--react strength"),
        ("image", "in.png", "--react", "strength"),
        ("live", "--source", source, "--no-window", "--react", "strength"),
        ("studio", "--source", "demo", "--port", 0, "--no-browser", "--react", "strength"),
    ]:
        assert_rejected(invoke_cli(*arguments), "no sound")
    assert sorted(path.name for path in Path().iterdir()) == ["in.mp4", "in.png"]
    with pytest.raises(BrushcamError, match="no sound"):
        create_fake_stylizer(react="strength")(scene)
    with create_song().open("rb") as file:
        assert_rejected(run_cli("video", "-", "-o", "out.mp4", "--react", "strength", stdin=file), "pipe")


def test_image_takes_a_reacting_preset_at_full_level(fake_model, scene, rendered_settings):
    save_preset("club", create_fake_stylizer(react="strength", alpha=0.8))
    Image.fromarray(scene).save("in.png")
    assert invoke_cli("image", "in.png", "--preset", "club").returncode == 0
    assert [settings.strength for settings in rendered_settings] == [0.8]


@pytest.mark.parametrize("steady", [0, 0.7])
def test_program_supplies_its_own_loudness(scene, steady):
    stylizer = create_fake_stylizer(react="strength", react_floor=0.5, steady=steady)
    stylizer.loudness = SimpleNamespace(get_level=lambda band, frame: 0.5)
    assert np.array_equal(stylizer(scene), create_fake_stylizer(alpha=0.75)(scene))


def test_live_file_drives_the_strength(rendered_settings):
    def run_commands():
        yield from yield_until(lambda: rendered_settings[-1].strength < 0.5)
        yield from yield_until(lambda: rendered_settings[-1].strength > 0.8)

    controller = LiveController(create_fake_stylizer(react="strength", react_band="bass"))
    run_script(controller, ClipSource(str(create_song())), run_commands())
    assert min(settings.strength for settings in rendered_settings) >= 0.3


def test_microphone_is_open_only_while_needed_and_is_shared_with_a_recording(monkeypatch, scene, rendered_settings):
    streams, clock = install_sounddevice(monkeypatch).streams, YieldingClock()
    controller = LiveController(create_fake_stylizer(), clock=clock, microphone=Microphone(clock=clock))

    def play_until(amplitude, condition):
        for _ in yield_until(lambda: condition(rendered_settings[-1].strength)):
            streams[0].deliver_block(amplitude * np.sin(np.arange(4410)))
            yield

    def run_commands():
        assert not streams
        run_command(controller, "react", ["strength"])
        yield from yield_until(lambda: streams and streams[0].active)
        yield from play_until(0, lambda strength: strength < 0.35)
        yield from play_until(0.5, lambda strength: strength > 0.95)
        controller.start_recording()
        controller.stop_recording().result()
        assert [stream.active for stream in streams] == [True]
        run_command(controller, "react", ["none"])
        yield from yield_until(lambda: streams[0].closed)

    run_script(controller, StillSource(scene[:48, :64].copy(), clock), run_commands())
    assert len(streams) == 1


def test_live_source_without_sound_refuses_the_command_and_reports_a_preset(scene, rendered_settings):
    save_preset("club", create_fake_stylizer(react="strength"))
    clock = YieldingClock()
    controller = LiveController(create_fake_stylizer(), clock=clock)

    def run_commands():
        with pytest.raises(BrushcamError, match="no sound"):
            run_command(controller, "react", ["texture"])
        assert "no sound" in run_command(controller, "preset", ["club"])["message"]
        yield from yield_until(lambda: rendered_settings[-1].react)

    run_script(controller, StillSource(scene, clock), run_commands())
    assert rendered_settings[-1].strength == 1
