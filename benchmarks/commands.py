"""End-to-end measurements of the CLI, each in its own process: frame rates, latency, startup time and memory."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from brushcam.benchmarks import Row
from brushcam.benchmarks.inputs import generate_frames
from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Frame, Size
from brushcam.media.encode.writer import VideoWriter
from brushcam.media.protocols import Chunk

_FRAME_RATE = 25
_POLL_SECONDS = 0.02


class CommandResult(NamedTuple):
    report: Any  # its JSON output
    elapsed_seconds: float
    peak_bytes: int  # resident


def measure_commands(options: Sequence[str], size: Size, seconds: float, footage: Path | None) -> Row:
    """Run `video` on `seconds` of 25 fps H.264, and `live` without a window for twice as long."""
    with tempfile.TemporaryDirectory() as directory:
        clip_path = Path(directory, "clip.mp4")
        write_clip(clip_path, size, 2 + int(seconds * _FRAME_RATE), footage, _FRAME_RATE)
        video = run_command("video", str(clip_path), *options)
        live_arguments = "live", "--source", str(clip_path), "--no-window", *options, "--seconds"
        startup = run_command(*live_arguments, "0")
        live = run_command(*live_arguments, str(2 * seconds))
    return {
        "video_fps": video.report[0]["fps"],
        "live_fps": live.report["fps"],
        "live_working_size": live.report["working_size"],
        **{key: live.report[key] for key in ("dropped", "latency_ms_p50", "latency_ms_p95")},
        "first_frame_s": round(startup.elapsed_seconds, 2),
        "peak_mb": round(max(video.peak_bytes, live.peak_bytes) / 1e6),
    }


def write_clip(path: Path, size: Size, frame_count: int, footage: Path | None, frame_rate: int) -> None:
    with closing(VideoWriter(path, str(path), size, Fraction(frame_rate))) as writer:
        for index, image in enumerate(islice(generate_frames(size, footage), frame_count)):
            writer.write(Chunk(Frame(image, Fraction(index, frame_rate), Fraction(1, frame_rate))))


def run_command(*arguments: str, python: Path = Path(sys.executable)) -> CommandResult:
    start_time, peak_bytes = time.perf_counter(), 0
    command = [str(python.absolute()), "-P", "-m", "brushcam", *arguments, "--json"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(_POLL_SECONDS)
        stdout, stderr = process.communicate()
    if process.returncode:
        raise BrushcamError(f"{arguments[0]} failed: {stderr.strip()}")
    return CommandResult(json.loads(stdout), time.perf_counter() - start_time, peak_bytes)
