import sys

import numpy as np
import pytest
from audio_fakes import install_sounddevice
from cli_runner import invoke_cli
from fake_streams import FakeClock
from fakes import create_fake_stylizer
from helpers import assert_rejected, create_test_pattern
from live_fakes import StillSource, YieldingClock, run_script

from brushcam import BrushcamError
from brushcam.live.controller import LiveController
from brushcam.live.microphone import Microphone, MicrophoneCapture

LIVE_ARGUMENTS = ["live", "--source", "demo", "--no-window", "--no-control", "--record", "out.mp4"]


@pytest.fixture
def sounddevice(monkeypatch):
    return install_sounddevice(monkeypatch)


@pytest.mark.parametrize(("name", "expected_index"), [("default", 1), ("headset", 2), ("3", 3)])
def test_device_is_selected_by_name_or_index(sounddevice, name, expected_index):
    MicrophoneCapture(Microphone(name), print).close()
    assert [stream.device for stream in sounddevice.streams] == [expected_index]


@pytest.mark.parametrize("name", ["Speakers", "0", "17", ""])
def test_unknown_name_lists_the_microphones(sounddevice, name):
    assert_rejected(invoke_cli(*LIVE_ARGUMENTS, f"--mic={name}"), "1 (Microphone Array), 2 (USB Headset)")


def test_machine_without_a_microphone_is_reported(monkeypatch):
    install_sounddevice(monkeypatch, ["Speakers"])
    assert_rejected(invoke_cli(*LIVE_ARGUMENTS, "--mic"), "no microphone is connected")


@pytest.mark.parametrize(("option", "cause"), [("--record=out.gif", "cannot hold sound"), ("--no-audio", "combined")])
def test_option_that_would_discard_the_sound_is_rejected(sounddevice, fake_model, option, cause):
    assert_rejected(invoke_cli(*LIVE_ARGUMENTS, "--mic", option), cause)


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    assert_rejected(invoke_cli(*LIVE_ARGUMENTS, "--mic"), "[mic]")


def test_missing_portaudio_is_named(monkeypatch, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    with pytest.raises(BrushcamError, match="libportaudio2"):
        Microphone()


def test_busy_microphone_ends_a_command_before_any_file_is_written(sounddevice, fake_model, tmp_path):
    sounddevice.is_busy = True
    assert_rejected(invoke_cli(*LIVE_ARGUMENTS, "--mic"), "Microphone Array", "Device unavailable")
    assert not list(tmp_path.iterdir())


def test_busy_microphone_fails_the_record_key_but_not_the_stream(sounddevice):
    def start_recording():
        controller.toggle_recording()
        assert "Device unavailable" in controller.get_status().message
        assert not controller.get_status().is_recording
        yield

    sounddevice.is_busy = True
    clock = YieldingClock()
    controller = LiveController(create_fake_stylizer(), clock=clock, microphone=Microphone())
    assert run_script(controller, StillSource(create_test_pattern(), clock), start_recording())["frames"] > 0


@pytest.mark.parametrize(("level", "is_reported"), [(0, True), (0.001, False)])
def test_digital_silence_is_reported(sounddevice, level, is_reported):
    """macOS delivers zeros to a program that has no permission."""
    clock = FakeClock()
    capture = MicrophoneCapture(Microphone(clock=clock), lambda packet: None)
    clock.time = 3
    sounddevice.streams[0].deliver_block(np.full(882, level))
    capture.close()
    assert ("privacy settings" in (capture.get_status() or "")) == is_reported
