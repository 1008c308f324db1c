"""`brushcam live` and `brushcam demo` without a display."""

import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from cli_runner import invoke_cli
from helpers import assert_rejected, create_clip, decode_frames, find_beep_time, run_cli, run_ffmpeg, start_cli


def test_demo_writes_a_new_file_if_there_is_no_display():
    Path("brushcam-demo.mp4").write_text("an earlier demo")
    assert run_cli("demo", "--seconds", 0.2, "--size", 96).returncode == 0
    assert decode_frames("brushcam-demo-2.mp4").shape == (5, 720, 1280, 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--source demo", "no display"),
        ("--source 62 --no-window", "camera 62"),
        ("--source missing.mp4 --no-window", "missing.mp4"),
    ],
)
def test_startup_error_prints_one_line(arguments, cause):
    assert_rejected(run_cli("live", *arguments.split()), cause)


@pytest.mark.skipif(Path("/sys/module/v4l2loopback").exists(), reason="the driver is installed")
@pytest.mark.parametrize("command", ["live --source demo --no-window", "studio --port 0 --no-browser"])
def test_missing_virtual_camera_driver_prints_install_advice(command):
    assert_rejected(invoke_cli(*command.split(), "--virtual-cam"), "virtual camera", "install")


def test_recording_of_a_network_stream_has_its_sound():
    inputs = "-f lavfi -i testsrc2=s=96x64:r=10:d=3 -f lavfi -i sine=d=2,volume=6,adelay=1000"
    stream = run_ffmpeg(inputs, "-c:v libx264 -c:a aac -f mpegts -")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        process = start_cli("live", "--source", url, "--no-window", "--alpha", 0, "--record", "out.mp4")
        with server.accept()[0] as connection:
            connection.sendall(stream)
        assert "has disconnected" in process.stderr.readline()
        for _ in range(3):  # the burst is read long before it is stylized, and each retry comes 0.5 s after the last
            server.accept()[0].close()
        process.terminate()
        process.communicate(timeout=30)
    assert process.returncode == 0
    # The stream arrives in a burst, so the recording may start at a later frame.
    Path("in.ts").write_bytes(stream)
    first_frame = decode_frames("out.mp4")[0].astype(int)
    first_time = abs(decode_frames("in.ts") - first_frame).mean((1, 2, 3)).argmin() / 10
    assert find_beep_time(Path("out.mp4")) == pytest.approx(max(0, 1 - first_time), abs=0.04)


def test_disconnected_stream_is_reopened(tmp_path):
    stream = run_ffmpeg("-i", create_clip(tmp_path / "in.mp4"), "-c copy -f mpegts -")
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve_forever():
            with suppress(ConnectionError), server.accept()[0] as connection:
                while True:
                    connection.sendall(stream)
                    time.sleep(0.05)

        process = start_cli("live", "--source", f"tcp://127.0.0.1:{server.getsockname()[1]}", "--no-window")
        with server.accept()[0] as connection:
            connection.sendall(stream)
        assert "has disconnected" in process.stderr.readline()
        for _ in range(3):  # the burst is read long before it is stylized, and each retry comes 0.5 s after the last
            server.accept()[0].close()
        threading.Thread(target=serve_forever, daemon=True).start()
        assert "has recovered" in process.stderr.readline()
        process.terminate()
        process.communicate(timeout=30)
    assert process.returncode == 0
