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

from brushcam.engine.state import StreamState
from brushcam.engine.stylizer import Stylizer
from brushcam.media.encode.journaled_writer import JournaledWriter
from brushcam.pipeline import outputs, video
from brushcam.pipeline.distributed.selection import open_worker_pool

# Everything that a render without checkpoints would not call. None of these calls another.
_CHECKPOINT_CALLS = (
    *((video, "describe_render"), (outputs, "hash_contents"), (outputs.Render, "save_position")),
    *((StreamState, "to_bytes"), (JournaledWriter, "_store_packet"), (JournaledWriter, "_mux_journals")),
)


def measure_checkpoints(clip: Path, output: Path) -> dict[str, float]:
    """Time the calls themselves, as two whole renders differ by more than these cost."""
    cpu_seconds, disk_bytes = [], []

    def time_calls(function: Callable[..., Any]) -> Callable[..., Any]:
        def timed_function(*arguments: Any) -> Any:
            start_time, result = time.thread_time(), function(*arguments)
            cpu_seconds.append(time.thread_time() - start_time)
            return result

        return timed_function

    def measure_disk_use(_: object) -> None:
        disk_bytes.append(sum(path.stat().st_size for path in output.parent.rglob("*") if path.is_file()))

    with ExitStack() as stack:
        for owner, name in _CHECKPOINT_CALLS:
            stack.enter_context(patch.object(owner, name, time_calls(getattr(owner, name))))
        stylizer, start_time = Stylizer(), time.process_time()
        video.stylize_video(clip, output, stylizer, progress=measure_disk_use)
    cpu_share = sum(cpu_seconds) / (time.process_time() - start_time)
    return {"cpu_share": cpu_share, "peak_disk_ratio": max(disk_bytes) / output.stat().st_size}


def measure_workers(clip: Path, output: Path, worker_count: int) -> dict[str, float]:
    """The driver and the tracker are sequential, so the slower of them limits the speed-up on one file."""
    stylizer = Stylizer(threads=1)
    with open_worker_pool(worker_count, None, stylizer) as pool:
        start_time = time.process_time()
        result = video.stylize_video(clip, output, stylizer, workers=pool, overwrite=True)
        driver_seconds = time.process_time() - start_time
        processes = (child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline()))
        tracker, *workers = (sum(child.cpu_times()[:2]) for child in sorted(processes, key=psutil.Process.create_time))
    cpu_seconds = {"driver": driver_seconds, "tracker": tracker, "worker": sum(workers)}
    return {
        "seconds": result.seconds,
        **{f"{name}_cpu_ms_per_frame": 1000 * seconds / result.frames for name, seconds in cpu_seconds.items()},
        "projected_max_speedup": sum(workers) / max(driver_seconds, tracker),
    }


def main() -> None:
    with TemporaryDirectory() as directory:
        paths = Path(sys.argv[1]), Path(directory, "out.mp4")
        print("checkpoints", json.dumps(measure_checkpoints(*paths)), flush=True)
        for worker_count in (2, 1):
            print(f"workers={worker_count}", json.dumps(measure_workers(*paths, worker_count)), flush=True)


if __name__ == "__main__":
    main()
