"""The time from array to array, for several stylizers in one interleaved run."""

import sys
import time
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import numpy as np

from brushcam.benchmarks import Row, StylizeFunction
from brushcam.benchmarks.inputs import generate_frames
from brushcam.core.frame import Size

_ROUND_COUNT = 3


def run_benchmark(
    candidates: Mapping[str, StylizeFunction],
    size: Size,
    seconds: float,
    footage: Path | None,
    max_frame_count: int = sys.maxsize,
) -> dict[str, Row]:
    """Give each candidate one warm-up frame and then about `seconds`, interleaved so that load affects all alike."""
    streams = {name: generate_frames(size, footage) for name in candidates}
    durations: dict[str, list[float]] = {name: [] for name in candidates}
    for name, stylize in candidates.items():
        stylize(next(streams[name]))
    for _ in range(_ROUND_COUNT):
        for name, stylize in candidates.items():
            deadline = time.perf_counter() + seconds / _ROUND_COUNT
            for frame in islice(streams[name], max_frame_count // _ROUND_COUNT):
                start_time = time.perf_counter()
                stylize(frame)
                end_time = time.perf_counter()
                durations[name].append(1000 * (end_time - start_time))
                if end_time > deadline:
                    break
    return {name: _summarize_durations(milliseconds) for name, milliseconds in durations.items()}


def _summarize_durations(milliseconds: list[float]) -> Row:
    median, p95, p99 = np.percentile(milliseconds, [50, 95, 99]).round(1).tolist()
    frame_rate = float(f"{1000 / np.mean(milliseconds):.3g}")  # not the median, which may be a skipped frame
    return {"fps": frame_rate, "median_ms": median, "p95_ms": p95, "p99_ms": p99, "frames": len(milliseconds)}
