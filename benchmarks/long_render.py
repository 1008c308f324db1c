"""The cost of checkpoints, and the speed-up from workers: `python -m brushcam.benchmarks.long_render CLIP`."""

import json
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import psutil

from brushcam.engine.stylizer import Stylizer
from brushcam.media.encode.journaled_writer import JournaledWriter
from brushcam.pipeline import outputs, sequential, video
from brushcam.pipeline.distributed.cluster import open_worker_pool

_PROJECTED_WORKER_COUNTS = (16, 64)
# Everything that a render without checkpoints would not call. None of these calls another.
_CHECKPOINT_CALLS = (
    (video, "describe_render"),
    (sequential._Checkpointer, "prepare_frame"),  # includes waiting for the frames in flight
    (outputs.RenderOutput, "save_position"),
    (JournaledWriter, "_store_packet"),
    (JournaledWriter, "_mux_journals"),
)


def measure_checkpoints(clip: Path, output: Path) -> dict[str, float]:
    """Time the calls themselves, as two whole renders differ by more than these cost."""
    totals = {"wall": 0.0, "cpu": 0.0}
    peak_bytes = 0

    def time_calls(function: Callable[..., Any]) -> Callable[..., Any]:
        def timed_function(*arguments: Any) -> Any:
            wall_start, cpu_start = time.perf_counter(), time.thread_time()
            result = function(*arguments)
            totals["wall"] += time.perf_counter() - wall_start
            totals["cpu"] += time.thread_time() - cpu_start
            return result

        return timed_function

    def measure_disk_use(_: object) -> None:
        nonlocal peak_bytes
        peak_bytes = max(peak_bytes, sum(path.stat().st_size for path in output.parent.rglob("*") if path.is_file()))

    stylizer = Stylizer()
    with ExitStack() as stack:
        for owner, name in _CHECKPOINT_CALLS:
            stack.enter_context(patch.object(owner, name, time_calls(getattr(owner, name))))
        cpu_start = time.process_time()
        result = video.stylize_video(clip, output, stylizer, progress=measure_disk_use)
    return {
        "fps": result.fps,
        "wall_share": totals["wall"] / result.seconds,
        "cpu_share": totals["cpu"] / (time.process_time() - cpu_start),
        "cpu_ms_per_frame": 1000 * (time.process_time() - cpu_start) / result.frames,
        "output_megabytes": output.stat().st_size / 1e6,
        "peak_disk_ratio": peak_bytes / output.stat().st_size,
    }


def measure_workers(clip: Path, output: Path, worker_count: int) -> dict[str, float]:
    """The serial share is the driver's part of the CPU time of the driver and the workers."""
    stylizer = Stylizer(threads=1)
    start_time = time.perf_counter()
    with open_worker_pool(worker_count, None, stylizer.runtime_options) as pool:
        cpu_start = time.process_time()
        result = video.stylize_video(clip, output, stylizer, workers=pool, overwrite=True)
        driver_seconds = time.process_time() - cpu_start
        workers = [child for child in psutil.Process().children(True) if child.name().startswith("ray::IDLE")]
        worker_seconds = sum(worker.cpu_times().user + worker.cpu_times().system for worker in workers)
    serial_share = driver_seconds / (driver_seconds + worker_seconds)
    return {
        "seconds": time.perf_counter() - start_time,  # with starting and stopping Ray
        "render_seconds": result.seconds,
        "driver_cpu_ms_per_frame": 1000 * driver_seconds / result.frames,
        "worker_cpu_ms_per_frame": 1000 * worker_seconds / result.frames,
        "serial_share": serial_share,
        **{f"projected_speedup_{n}": 1 / (serial_share + (1 - serial_share) / n) for n in _PROJECTED_WORKER_COUNTS},
    }


def _print_figures(name: str, figures: dict[str, float]) -> None:
    print(name, json.dumps({key: round(value, 4) for key, value in figures.items()}), flush=True)


def main() -> None:
    clip = Path(sys.argv[1])
    with TemporaryDirectory() as directory:
        output = Path(directory, "out.mp4")
        _print_figures("checkpoints", measure_checkpoints(clip, output))
        results = {}
        for worker_count in (2, 1):
            results[worker_count] = measure_workers(clip, output, worker_count)
            _print_figures(f"workers={worker_count}", results[worker_count])
    _print_figures("speedup", {key: results[1][key] / results[2][key] for key in ("seconds", "render_seconds")})


if __name__ == "__main__":
    main()
