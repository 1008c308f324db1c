"""`brushcam control` and the HTTP interface, against a server in this process."""

import asyncio
import json
import signal
import socket
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from aiohttp import web
from cli_runner import invoke_cli
from fakes import create_fake_stylizer
from helpers import assert_rejected

from brushcam.core.directories import get_data_directory
from brushcam.live.access import AccessTokens
from brushcam.live.control_commands import COMMANDS
from brushcam.live.control_server import SHUTDOWN_TIMEOUT_SECONDS, open_listener, serve_application, serve_control
from brushcam.live.controller import LiveController
from brushcam.live.instances import find_instance, register_instance

STYLE_NAMES = create_fake_stylizer().builtin_style_names


@pytest.fixture
def controller():
    controller = LiveController(create_fake_stylizer(STYLE_NAMES[0]))
    with open_listener(0) as listener, serve_control(controller, listener):
        yield controller


def run_control(command):
    result = invoke_cli("control", *command.split(), "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def send_request(path, method="GET", token=None, **options):
    instance = find_instance()
    with closing(HTTPConnection("127.0.0.1", instance.port)) as connection:
        connection.request(method, f"/{token or instance.token}/api/{path}", **options)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_commands_change_the_settings(controller, cached_segmenter):
    for command, key, expected in [
        ("next", "style", [STYLE_NAMES[1]]),
        ("previous", "style", [STYLE_NAMES[0]]),
        ("style udnie", "style", ["udnie"]),
        ("alpha 0.5", "alpha", 0.5),
        ("strength up", "alpha", 0.6),
        ("save-preset look", "alpha", 0.6),
        ("person-alpha down", "person_alpha", 0.5),
        ("person-alpha auto", "person_alpha", None),
        ("preserve-color", "preserve_color", True),
        ("preserve-color 0.4", "preserve_color", 0.4),
        ("preserve-color off", "preserve_color", False),
        ("size 240", "size", 240),
        ("style none udnie", "style", ["none", "udnie"]),
        ("mask person", "mask", "person"),
        ("style the-kiss", "style", ["none", "the-kiss"]),  # the protected region stays
        ("mask none", "mask", None),
        ("weights 3,1", "weights", [0.75, 0.25]),
        ("preset look", "style", ["udnie"]),
        ("save-preset look overwrite", "size", None),
    ]:
        assert run_control(command)["settings"][key] == controller.settings.get_values()[key] == expected, command
    assert [run_control(command)["mirror"] for command in ("mirror", "mirror on", "mirror")] == [True, True, False]
    assert "style: udnie\nalpha: 0.6\n" in invoke_cli("control", "status").stdout


def test_invalid_command_prints_one_line_and_changes_nothing(controller, style_path):
    run_control("save-preset look")
    expected = run_control("alpha 0.9")
    for command, cause in [
        ("dance", "the commands are status/style"),
        ("style", "takes a name"),
        ("style udine", "did you mean udnie?"),
        (f"style {style_path}", "save it in a preset"),
        (f"mask {style_path}", "none/background/person"),
        ("alpha", "one value"),
        ("alpha -1", "from 0 to 1"),
        ("alpha nan", "from 0 to 1"),
        ("size 1.5", "whole number"),
        ("weights 1,2", "one weight for each style"),
        ("mirror maybe", "on/off"),
        ("next 2", "no value"),
        ("preset other", "no preset called other"),
        ("preset ../studio", "preset's name"),
        ("save-preset look", "'overwrite'"),
        ("snapshot", "no video"),
        ("record start", "no video"),
    ]:
        assert_rejected(invoke_cli("control", *command.split()), cause)
    assert run_control("status") == expected


def test_mask_whose_model_cannot_be_downloaded_changes_nothing(controller, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    status, body = send_request("mask?value=background")
    assert status == 400 and "cannot download" in body
    assert controller.settings.get_values()["mask"] is None


def test_printed_url_runs_the_command_by_get_or_post(controller):
    path = invoke_cli("control", "url", "style", "udnie", "the-kiss").stdout.strip().removeprefix(find_instance().url)
    assert path == "style?value=udnie&value=the-kiss"
    for method in ("GET", "POST"):
        status, body = send_request(path, method)
        assert (status, json.loads(body)["settings"]["style"]) == (200, ["udnie", "the-kiss"])


def test_only_the_control_token_from_the_loopback_origin_is_accepted(controller):
    instance = find_instance()
    for path, options, expected_status in [
        ("mirror", {"token": "0" * 32}, 403),
        ("mirror", {"token": AccessTokens(instance.token).view}, 403),
        ("mirror", {"headers": {"Origin": "https://example.com"}}, 403),
        ("mirror", {"headers": {"Origin": "null"}}, 403),
        ("mirror", {"headers": {"Host": f"example.com:{instance.port}"}}, 403),
        ("mirror", {"method": "HEAD"}, 405),
        ("mirror?state=off", {}, 400),
        ("mirror", {"method": "POST", "body": "value=off"}, 400),
        ("mirror?value=maybe", {}, 400),
        ("dance", {}, 404),
    ]:
        assert send_request(path, **options)[0] == expected_status, options
    assert not controller.get_status().is_mirrored
    (file,) = (get_data_directory() / "instances").iterdir()
    assert file.stat().st_mode & 0o077 == 0


def test_proxy_in_the_environment_is_not_used(controller, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert run_control("mirror on")["mirror"]


def test_port_selects_one_of_several_instances(controller):
    first_port = find_instance().port
    other_controller = LiveController(create_fake_stylizer())
    with open_listener(0) as listener, serve_control(other_controller, listener):
        port = listener.getsockname()[1]
        assert_rejected(invoke_cli("control", "mirror"), "--port", str(first_port), str(port))
        run_control(f"mirror --port {port}")
    assert (controller.get_status().is_mirrored, other_controller.get_status().is_mirrored) == (False, True)
    assert_rejected(invoke_cli("control", "mirror", "--port", port), f"no instance listens on {port}")


def test_registration_of_a_process_that_no_longer_listens_is_ignored():
    with open_listener(0) as listener:
        port = listener.getsockname()[1]
    with register_instance("live", port, "0" * 32):
        (get_data_directory() / "instances" / "1.json").write_text("{")
        assert_rejected(invoke_cli("control", "status"), "is running")


def test_busy_control_port_is_an_error_if_it_was_named(fake_model):
    with open_listener(0) as listener:
        result = invoke_cli("live", "--source", "demo", "--no-window", "--control-port", listener.getsockname()[1])
    assert_rejected(result, "in use", "--control-port")


def test_server_keeps_the_signal_wakeup_descriptor(monkeypatch):
    def create_proactor_loop():
        """Windows' default event loop does this on the main thread."""
        signal.set_wakeup_fd(-1)
        return asyncio.SelectorEventLoop()

    monkeypatch.setattr(asyncio, "new_event_loop", create_proactor_loop)
    reader, writer = socket.socketpair()
    with reader, writer, open_listener(0) as listener:
        writer.setblocking(False)
        previous_descriptor = signal.set_wakeup_fd(writer.fileno())
        with serve_application(web.Application(), listener):
            assert signal.set_wakeup_fd(previous_descriptor) == writer.fileno()


def test_manual_lists_every_command():
    manual = (Path(__file__).parents[2] / "docs" / "control.md").read_text(encoding="utf-8")
    assert [name for name in COMMANDS if f"`{name}" not in manual] == []


def test_request_that_ends_as_the_shutdown_timeout_expires_logs_no_error(caplog):
    has_started, is_stopping = threading.Event(), asyncio.Event()

    async def handle_request(request):
        has_started.set()
        await is_stopping.wait()
        # A busy machine: this timer and the timeout both expire before the loop runs again.
        asyncio.get_running_loop().call_later(SHUTDOWN_TIMEOUT_SECONDS / 4, time.sleep, SHUTDOWN_TIMEOUT_SECONDS)
        await asyncio.sleep(SHUTDOWN_TIMEOUT_SECONDS / 2)
        return web.Response()

    async def report_stopping(app):
        is_stopping.set()

    app = web.Application()
    app.router.add_get("/", handle_request)
    app.on_shutdown.append(report_stopping)
    with open_listener(0) as listener, closing(HTTPConnection(*listener.getsockname())) as connection:
        with serve_application(app, listener):
            connection.request("GET", "/")
            assert has_started.wait(60)
        assert [record.exc_info for record in caplog.records] == []
        assert connection.getresponse().status == 200


def test_request_that_never_ends_is_cancelled_at_shutdown(caplog):
    has_started, has_ended = threading.Event(), threading.Event()

    async def handle_request(request):
        has_started.set()
        try:
            await asyncio.Event().wait()
        finally:
            has_ended.set()

    app = web.Application()
    app.router.add_get("/", handle_request)
    with open_listener(0) as listener, closing(HTTPConnection(*listener.getsockname())) as connection:
        with serve_application(app, listener):
            connection.request("GET", "/")
            assert has_started.wait(60)
        assert has_ended.is_set() and not caplog.records
