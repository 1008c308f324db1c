"""End-to-end measurements of the CLI, each in its own process: frame rates, latency, startup time and memory."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path

import psutil

from brushcam.benchmarks import Row
from brushcam.benchmarks.inputs import generate_frames
from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Frame, Size
from brushcam.media.encode.writer import VideoWriter
from brushcam.media.protocols import Chunk

FRAME_RATE = 25
_POLL_SECONDS = 0.02


def measure_commands(options: Sequence[str], size: Size, seconds: float, footage: Path | None) -> Row:
    """Run `video` on `seconds` of 25 fps H.264, and `live` without a window for twice as long."""
    with create_clip(size, seconds, footage) as clip:
        video = run_script("-m", "brushcam", "video", clip, "--json", *options)
        live_arguments = "-m", "brushcam", "live", "--source", clip, "--no-window", "--json", *options, "--seconds"
        startup, live = run_script(*live_arguments, 0), run_script(*live_arguments, 2 * seconds)
    return {
        "video_fps": video["fps"],
        "live_fps": live["fps"],
        "live_working_size": live["working_size"],
        **{key: live[key] for key in ("dropped", "latency_ms_p50", "latency_ms_p95")},
        "first_frame_s": round(startup["elapsed_seconds"], 2),
        "peak_mb": round(max(video["peak_mb"], live["peak_mb"])),
    }


@contextmanager
def create_clip(size: Size, seconds: float, footage: Path | None, frame_rate: int = FRAME_RATE) -> Iterator[Path]:
    """Yield the path of an H.264 file in a temporary directory."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "clip.mp4")
        with closing(VideoWriter(path, str(path), size, Fraction(frame_rate))) as writer:
            for index, image in enumerate(islice(generate_frames(size, footage), 2 + int(seconds * frame_rate))):
                writer.write(Chunk(Frame(image, Fraction(index, frame_rate), Fraction(1, frame_rate))))
        yield path


def run_script(*arguments: object, python: Path = Path(sys.executable)) -> Row:
    """Return the JSON object that `python` prints, or the first of a list, with `elapsed_seconds` and `peak_mb`."""
    start_time, peak_bytes = time.perf_counter(), 0
    command = [str(python.absolute()), "-P", *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while True:
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(peak_bytes, process.memory_info().rss)
            with suppress(subprocess.TimeoutExpired):
                stdout, stderr = process.communicate(timeout=_POLL_SECONDS)  # a full pipe would block the command
                break
    if process.returncode:
        raise BrushcamError(f"a measurement failed in {python}: {stderr.strip().rpartition('\n')[2]}")
    report = reports[0] if isinstance(reports := json.loads(stdout), list) else reports
    return report | {"elapsed_seconds": time.perf_counter() - start_time, "peak_mb": peak_bytes / 1e6}
