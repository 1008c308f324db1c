"""The time from array to array: for several stylizers in one interleaved run, or for each stage of one."""

import time
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from sys import maxsize

import numpy as np

from brushcam.benchmarks import Row, StylizeFunction
from brushcam.benchmarks.inputs import generate_frames
from brushcam.core.frame import Size
from brushcam.engine.stylizer import Stylizer

_ROUND_COUNT = 3
_STAGES = ("motion", "layer", "network", "blend", "compose")
_WARMUP_FRAME_COUNT = 12  # in which the kernels load, and a backend may open a faster session


def run_benchmark(
    candidates: Mapping[str, StylizeFunction], size: Size, seconds: float, footage: Path | None, limit: int = maxsize
) -> dict[str, Row]:
    """Give each candidate a warm-up, then `seconds` or `limit` frames, interleaved so that load affects all."""
    streams = {name: generate_frames(size, footage) for name in candidates}
    durations: dict[str, list[float]] = {name: [] for name in candidates}
    for name, stylize in candidates.items():
        _time_frames(stylize, islice(streams[name], min(limit, _WARMUP_FRAME_COUNT)), seconds)
    for _ in range(_ROUND_COUNT):
        for name, stylize in candidates.items():
            frames = islice(streams[name], limit // _ROUND_COUNT)
            durations[name] += _time_frames(stylize, frames, seconds / _ROUND_COUNT)
    return {name: _summarize_durations(milliseconds) for name, milliseconds in durations.items()}


def measure_stages(stylizer: Stylizer, size: Size, seconds: float, footage: Path | None) -> Row:
    """Return the mean milliseconds for each frame."""
    frames, stage_seconds = generate_frames(size, footage), stylizer.processor.stage_seconds
    for frame in islice(frames, _WARMUP_FRAME_COUNT):
        stylizer(frame)
    stage_seconds.clear()
    durations = _time_frames(stylizer, frames, seconds)
    totals = {f"{stage}_ms": 1000 * stage_seconds[stage] for stage in _STAGES}
    totals["other_ms"] = sum(durations) - sum(totals.values())
    return {column: round(total / len(durations), 1) for column, total in totals.items()}


def _time_frames(stylize: StylizeFunction, frames: Iterable[np.ndarray], seconds: float) -> list[float]:
    """Return the milliseconds of each frame, for at least one frame and until `seconds` have passed."""
    deadline, durations = time.perf_counter() + seconds, []
    for frame in frames:
        start_time = time.perf_counter()
        stylize(frame)
        durations.append(1000 * (time.perf_counter() - start_time))
        if time.perf_counter() > deadline:
            break
    return durations


def _summarize_durations(milliseconds: list[float]) -> Row:
    median, p95, p99 = np.percentile(milliseconds, [50, 95, 99]).round(1).tolist()
    frame_rate = float(f"{1000 / np.mean(milliseconds):.3g}")  # not the median, which may be a skipped frame
    return {"fps": frame_rate, "median_ms": median, "p95_ms": p95, "p99_ms": p99, "frames": len(milliseconds)}
