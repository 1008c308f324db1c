"""Signals leave decodable files and the documented exit status."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import (
    create_clip,
    decode_frames,
    list_streams,
    start_cli,
    wait_until,
)

NOISE_OPTIONS = "-vf noise=alls=60:allf=t"


def test_interrupt_ends_a_run_that_is_blocked_on_a_pipe():
    process = start_cli("video", "-", "-o", "out.mp4", stdin=subprocess.PIPE)
    process.stdin.write(" " * 100_000)  # more than a pipe holds, so this returns once FFmpeg is reading
    process.stdin.flush()
    process.terminate()
    assert process.wait(timeout=30) == 128 + signal.SIGTERM
    assert process.communicate()[1] == "brushcam: stopped\n"


def test_exit_handlers_run_and_the_status_is_kept_while_a_thread_is_blocked():
    program = """
import atexit, sys, threading
from brushcam.cli.interrupts import exit_on_interrupt
with exit_on_interrupt():
    atexit.register(print, "cleaned up")
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    sys.exit(3)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (3, "cleaned up\n", "")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_interrupt_leaves_the_finished_part_playable(tmp_path, signal_number):
    create_clip(tmp_path / "in.mp4", f"{NOISE_OPTIONS} -preset ultrafast", seconds=60, has_audio=True)
    Path("out.partial.mp4").write_text("an earlier one")
    process = start_cli("video", "in.mp4", "-o", "out.mp4", "--size", 320, "--quality", 100)
    partial = Path("out.partial-2.mp4")
    wait_until(lambda: partial.exists() and partial.stat().st_size > 1000)
    process.send_signal(signal_number)
    expected = rf"brushcam: stopped; the finished part is in {partial}(; add --resume to continue after frame \d+)?\n"
    assert re.fullmatch(expected, process.communicate(timeout=30)[1])
    assert process.returncode == 128 + signal_number
    assert 0 < len(decode_frames(partial)) < 600 and list_streams(partial, "audio")
    assert not Path("out.mp4").exists() and Path("out.partial.mp4").read_text() == "an earlier one"


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_live_recording_survives_a_kill(name):
    process = start_cli("live", "--source", "demo", "--camera-size", "320x180", "--no-window", "--record", name)
    wait_until(lambda: Path(name).exists() and Path(name).stat().st_size > 50_000)
    process.kill()
    process.communicate()
    assert len(decode_frames(name)) >= 2
