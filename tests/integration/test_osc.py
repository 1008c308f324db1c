"""OSC over real sockets, and the fade of a remote change."""

import json
import socket
import sys
import threading
from pathlib import Path

import pytest
from cli_runner import invoke_cli
from fakes import create_fake_stylizer
from helpers import assert_rejected, start_cli, wait_until
from hypothesis import given
from hypothesis import strategies as st
from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message_builder import build_msg
from pythonosc.udp_client import SimpleUDPClient

from brushcam import save_preset
from brushcam.live.control_commands import COMMANDS
from brushcam.live.control_server import open_listener, serve_control
from brushcam.live.controller import LiveController
from brushcam.live.osc_messages import OscCommand
from brushcam.live.osc_server import append_command, serve_osc


@pytest.fixture
def stylizer(scene):
    stylizer = create_fake_stylizer("udnie")
    stylizer(scene, 0)  # fades start at this time
    return stylizer


@pytest.fixture
def controller(stylizer):
    return LiveController(stylizer)


@pytest.fixture
def client(controller):
    with serve_osc(controller, "127.0.0.1", 0) as port, SimpleUDPClient("127.0.0.1", port) as client:
        client.port = port
        yield client


@pytest.fixture
def send_message(client, controller):
    """Returns once the message has been handled."""

    def send_message(address, *arguments):
        client.send_message(f"/brushcam/{address}", list(arguments))
        bpm = (controller.settings.grid.bpm or 0) + 1
        client.send_message("/brushcam/bpm", bpm)
        wait_until(lambda: controller.settings.grid.bpm == bpm)

    return send_message


def test_messages_change_the_settings(send_message, controller):
    save_preset("1", create_fake_stylizer("great-wave", alpha=0.9))
    for message, key, expected in [
        (("strength", 0.7), "alpha", 0.7),
        (("strength/down", 1.0), "alpha", 0.6),
        (("strength/down", 0.0), "alpha", 0.6),  # the button's release
        (("texture", 0), "texture", 0),
        (("size", 360.0), "size", 360),
        (("match-color", 1.0), "match_color", True),
        (("match-color", 1), "match_color", True),
        (("match-color", False), "match_color", False),
        (("match-color/toggle", True), "match_color", True),
        (("style", "udnie", "the-kiss"), "style", ["udnie", "the-kiss"]),
        (("weights", 0.75, 0.25), "weights", [0.75, 0.25]),
        (("style/the-kiss",), "style", ["the-kiss"]),
        (("next", 0), "style", ["the-kiss"]),
        (("preset", 1.0), "style", ["great-wave"]),
        (("react-band", "bass"), "react_band", "bass"),
    ]:
        send_message(*message)
        assert controller.settings.get_values()[key] == expected, message
    assert controller.get_status().message is None


def test_every_command_has_an_address(send_message, monkeypatch):
    calls = []
    for name in COMMANDS.keys() - {"bpm"}:
        monkeypatch.setitem(COMMANDS, name, lambda controller, values, fade, name=name: calls.append(name))
        send_message(name)
        assert calls.pop() == name


def test_bundle_runs_in_order_and_other_programs_addresses_are_ignored(client, controller):
    bundle = OscBundleBuilder(IMMEDIATELY)
    for address, value in [("/composition/master", 1), ("/brushcam/alpha", 0.5), ("/brushcam/alpha", "up")]:
        bundle.add_content(build_msg(address, value))
    client.send(bundle.build())
    wait_until(lambda: controller.settings.get_values()["alpha"] == 0.6)
    assert controller.get_status().message is None


def test_invalid_messages_change_nothing_and_are_logged_once(send_message, client, controller, style_path, caplog):
    expected = controller.settings.get_values()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for datagram in [b"", b"strength 1", b"/brushcam/strength\0\0,i\0\0\1", b"#bundle\0" + b"\xff" * 12]:
            sender.sendto(datagram, ("127.0.0.1", client.port))
    for message, cause in [
        (("style", str(style_path)), "no built-in or user style"),
        (("mask", str(style_path)), "none/background/person"),
        (("preset", "../studio"), "preset's name"),
        (("save-preset", str(Path("a").absolute())), "preset's name"),
        (("strength", 127), "from 0 to 1"),
        (("strength", float("nan")), "from 0 to 1"),
        (("strength", b"blob"), "a number"),
        (("strength", 0.5, "fade", "soon"), "not a time"),
        (("dance",), "unknown command"),
    ]:
        send_message(*message)
        assert cause in controller.get_status().message
    assert controller.settings.get_values() == expected
    assert sum(message.startswith("/brushcam/strength") for message in caplog.messages) == 1


def test_fader_does_not_queue_up_behind_a_slow_command(client, send_message, controller, monkeypatch):
    has_started, has_loaded, applied_values = threading.Event(), threading.Event(), []
    monkeypatch.setitem(COMMANDS, "next", lambda *_: has_started.set() or has_loaded.wait(60))
    monkeypatch.setitem(COMMANDS, "alpha", lambda controller, values, fade: applied_values.append((*values, fade)))
    client.send_message("/brushcam/next", [])
    assert has_started.wait(60)
    for step in range(1, 201):
        client.send_message("/brushcam/strength", step / 200)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:  # its error shows that the positions have been received
        sender.sendto(b"#bundle\0", ("127.0.0.1", client.port))
    wait_until(lambda: controller.get_status().message)
    has_loaded.set()
    send_message("status")
    assert applied_values == [("1", "0")]


@given(st.lists(st.tuples(st.sampled_from(["strength", "texture", "save-preset"]), st.integers(0, 9))))
def test_merging_faders_changes_no_result(messages):
    def simulate_commands(commands):
        settings, saved = {}, []
        for name, values, _ in commands:
            saved.append(dict(settings)) if name == "save-preset" else settings.update({name: values})
        return settings, saved

    commands, merged = [OscCommand(name, [str(value)], None) for name, value in messages], []
    for command in commands:
        append_command(merged, command)
    assert simulate_commands(merged) == simulate_commands(commands)


@pytest.mark.parametrize(
    ("messages", "expected_seconds"),
    [
        ([("strength", 0.0)], 0),
        ([("fade", 2), ("strength", 0.0)], 0),
        ([("strength", 0.0, "fade", 2.0)], 2),
        ([("strength/fade/60f", 0.0)], 2),
        ([("preset", "raw")], 0.4),
        ([("preset/raw/fade/0", 1)], 0),
        ([("fade", "90f"), ("preset/raw", 1)], 3),
    ],
)
def test_fade_of_an_osc_change(send_message, stylizer, messages, expected_seconds):
    save_preset("raw", create_fake_stylizer("udnie", alpha=0))
    for message in messages:
        send_message(*message)
    strengths = [stylizer.timeline.get_settings(fraction * expected_seconds).strength for fraction in (0.5, 1)]
    assert strengths == [0.5 if expected_seconds else 0, 0]


@pytest.mark.parametrize(
    "command", ["strength 0.5", "texture down", "style the-kiss", "style udnie the-kiss", "next", "preset look"]
)
@pytest.mark.parametrize(("fade", "expected_seconds"), [("0", 0), ("3", 3), ("4b", 2)])
def test_fade_of_a_control_command(controller, stylizer, command, fade, expected_seconds):
    save_preset("look", create_fake_stylizer("great-wave"))
    with open_listener(0) as listener, serve_control(controller, listener):
        assert_rejected(invoke_cli("control", *command.split(), "--fade", "4b"), "needs bpm")
        assert json.loads(invoke_cli("control", "bpm", 120, "--json").stdout)["bpm"] == 120
        assert invoke_cli("control", *command.split(), "--fade", fade).returncode == 0
        assert invoke_cli("control", "url", "next", "--fade", fade).stdout.endswith(f"next?fade={fade}\n")
    timeline = stylizer.timeline
    assert timeline.get_settings(expected_seconds) == timeline.final_settings
    assert (timeline.get_settings(0.9 * expected_seconds) == timeline.final_settings) == (not expected_seconds)


@pytest.mark.parametrize("command", ["live --no-window --control-port 0", "studio --no-browser --port 0"])
def test_command_receives_osc_on_loopback(command):
    options = "--source demo --camera-size 64x48 --fps 5 --osc 0 --fade 2b --bpm 90"
    with start_cli(*command.split(), *options.split()) as process:
        try:
            host, port = process.stderr.readline().removeprefix("receiving OSC on ").split(":")
            assert host == "127.0.0.1"
            with SimpleUDPClient(host, int(port)) as client:
                client.send_message("/brushcam/strength", 0.25)
            wait_until(lambda: "alpha: 0.25" in invoke_cli("control", "status").stdout)
            assert "fade: 2b\nbpm: 90" in invoke_cli("control", "status").stdout
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate()[1]


def test_unusable_option_prints_one_line(client, fake_model, monkeypatch):
    command = "live --source demo --no-window --no-control".split()
    for address in ("70000", ":9000", "stage:9000"):
        assert_rejected(invoke_cli(*command, "--osc", address), "not a port")
    assert_rejected(invoke_cli(*command, "--osc", client.port), "in use")
    assert_rejected(invoke_cli(*command, "--fade", "4b"), "--bpm")
    for name in ("brushcam.live.osc_server", "brushcam.live.osc_messages"):
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pythonosc.osc_bundle", None)
    assert_rejected(invoke_cli(*command, "--osc", 0), "[osc]")
