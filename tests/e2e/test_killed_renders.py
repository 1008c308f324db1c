"""SIGKILL at each step of a render: the same command with --resume gives the uninterrupted result."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
from cli_runner import invoke_cli
from helpers import compute_rms, decode_frames, list_streams
from long_renders import create_film, describe_container, list_names, read_images

# Runs the CLI, and kills it just before a method's Nth call.
_PROGRAM = """
import itertools, os, pkgutil, signal, sys
from brushcam.cli import main
from brushcam.pipeline import sequential

sequential.CHECKPOINT_INTERVAL_SECONDS = 0
owner, name, call_number = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), int(sys.argv.pop(1))
function, call_numbers = getattr(owner, name), itertools.count(1)

def call_or_kill(*arguments, **options):
    if next(call_numbers) == call_number:
        os.kill(os.getpid(), signal.SIGKILL)
    return function(*arguments, **options)

setattr(owner, name, call_or_kill)
main()
"""
_WRITTEN_FRAME = "brushcam.pipeline.progress:ProgressSink", "add_frames"
_MUXED_PACKET = "brushcam.media.encode.journaled_writer:_Interleaver", "_write_packet"


def run_until_killed(owner, name, call_number, arguments):
    command = [sys.executable, "-c", _PROGRAM, owner, name, str(call_number), *arguments, "--resume"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == -signal.SIGKILL, result.stderr


def measure_disk_use():
    return sum(path.stat().st_size for path in Path().rglob("*") if path.is_file() and path.parts[0].startswith("out."))


def test_mp4_survives_a_kill_at_every_step():
    create_film("in.mkv", seconds=24, audio_seconds=60)
    arguments = ["video", "in.mkv", "--quality", "100", "--alpha", "0", "-o"]
    assert invoke_cli(*arguments, "expected.mp4").returncode == 0
    arguments.append("out.mp4")
    packets, _ = describe_container("expected.mp4")
    packet_count = sum(map(len, packets.values()))

    run_until_killed(*_WRITTEN_FRAME, 150, arguments)
    assert len(decode_frames("out.partial.mp4")) > 50 and len(list_streams("out.partial.mp4", "audio")) == 2
    run_until_killed(
        "brushcam.pipeline.checkpoint.directory", "commit_file", 10, arguments
    )  # between a write and its rename
    run_until_killed(*_MUXED_PACKET, packet_count * 19 // 10, arguments)  # the preview takes each packet first
    assert Path("out.mp4.checkpoint/result.partial.mp4").stat().st_size > 100_000
    assert measure_disk_use() < 2.2 * Path("expected.mp4").stat().st_size
    run_until_killed("brushcam.pipeline.checkpoint.directory:Checkpoint", "discard", 1, arguments)  # after the rename

    assert invoke_cli(*arguments, "--resume").returncode == 0
    assert list_names() == ["expected.mp4", "in.mkv", "out.mp4"]
    assert describe_container("out.mp4") == describe_container("expected.mp4")
    assert max(map(compute_rms, read_images("out.mp4"), read_images("expected.mp4"), strict=True)) < 5


def test_lossless_result_is_identical_after_a_kill():
    create_film("in.mkv", frame_rate=3)
    arguments = ["video", "in.mkv", "--codec", "ffv1", "--threads", "1", "-o"]
    assert invoke_cli(*arguments, "expected.mkv").returncode == 0
    for frame_count in (1, 6):
        run_until_killed(*_WRITTEN_FRAME, frame_count, [*arguments, "out.mkv"])
    assert "resuming after" in invoke_cli(*arguments, "out.mkv", "--resume").stderr
    assert np.array_equal(read_images("out.mkv"), read_images("expected.mkv"))
    assert list_names() == ["expected.mkv", "in.mkv", "out.mkv"]
