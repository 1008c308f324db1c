"""This installation against another one, at their default settings. The two take turns, in separate processes."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import numpy as np

from brushcam.benchmarks import Row, stream_worker
from brushcam.benchmarks.commands import FRAME_RATE, create_clip, run_script
from brushcam.benchmarks.inputs import TimingOptions, format_size, generate_fixed_frames, generate_frames
from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.imaging.resize import scale_size

_FRAME_COUNT = 50
_TURNS_PER_SECOND = 8  # of `TimingOptions.seconds`


def read_baseline_version(python: Path) -> str:
    """Raises `BrushcamError` unless `python` is an interpreter that has brushcam."""
    code = "import importlib.metadata, json; print(json.dumps({'version': importlib.metadata.version('brushcam')}))"
    with wrap_errors(f"cannot run the baseline {python}", BrushcamError, ValueError):
        return run_script("-c", code, python=python)["version"]


def measure_baseline_table(python: Path, options: TimingOptions, fixed_footage: Path | None) -> Iterator[Row]:
    """Each row's ratio is the figure of this installation over that of the interpreter `python`."""
    size, seconds, footage = options.command_sizes[0], options.seconds, options.footage
    round_count = 1 + int(seconds / 2)
    moving_rates = _compare_stylizers(python, generate_frames(size, footage), seconds)
    yield _create_row("Stylizer, moving camera", "fps", moving_rates)
    fixed_rates = _compare_stylizers(python, generate_fixed_frames(size, fixed_footage), seconds)
    yield _create_row("Stylizer, fixed camera with sensor noise", "fps", fixed_rates)

    for scale, count in ((1, round_count), (1.5, round_count), (3, 1)):
        with create_clip(video_size := scale_size(size, scale), seconds, footage) as clip:
            get_means = _alternate_runs(python, count, "-m", "brushcam", "video", clip, "--overwrite", "--json")
        yield _create_row(f"video, {format_size(video_size)}", "fps", get_means("fps"))
        yield _create_row(f"video, {format_size(video_size)}", "peak MB", get_means("peak_mb"))

    # The source is faster than either installation. Either may lower its inference size.
    frame_rate = min(240, max(FRAME_RATE, round(1.2 * moving_rates.max())))
    with create_clip(size, 2 * seconds + 1, footage, frame_rate) as clip:
        arguments = "live", "--source", clip, "--no-window", "--seconds", 2 * seconds, "--json"
        get_means = _alternate_runs(python, round_count, "-m", "brushcam", *arguments)
    yield _create_row(f"live, from {frame_rate} fps", "fps", get_means("fps"))
    yield _create_row(f"live, from {frame_rate} fps", "p95 latency, ms", get_means("latency_ms_p95"))
    yield _create_row(f"live, from {frame_rate} fps", "inference size", get_means("working_size"))


def _compare_stylizers(python: Path, frames: Iterator[np.ndarray], seconds: float) -> np.ndarray:
    """Return both installations' frame rates. Turns are short, as a shared machine's speed changes within seconds."""
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        np.save(path := Path(directory, "frames.npy"), list(islice(frames, _FRAME_COUNT)))
        programs = sys.executable, python.absolute()
        commands = ([str(program), "-P", stream_worker.__file__, str(path)] for program in programs)
        workers = [stack.enter_context(Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE)) for command in commands]
        for worker in workers:
            _read_frame_rate(worker, b"")  # waits for its warmup
        rates = [list(map(_read_frame_rate, workers)) for _ in range(1 + int(seconds * _TURNS_PER_SECOND))]
    return 1 / np.reciprocal(rates).mean(0)


def _read_frame_rate(worker: Any, request: bytes = b"\n") -> float:
    with wrap_errors(f"a measurement failed in {worker.args[0]}", OSError, ValueError):
        worker.stdin.write(request)
        return float(worker.stdout.readline())


def _alternate_runs(python: Path, round_count: int, *arguments: object) -> Callable[[str], np.ndarray]:
    """Return a function from a key of the script's report to its means in this installation and in `python`."""
    rounds = [[run_script(*arguments), run_script(*arguments, python=python)] for _ in range(round_count)]
    return lambda key: np.mean([[report[key] for report in reports] for reports in rounds], 0)


def _create_row(work: str, unit: str, figures: np.ndarray) -> Row:
    figure, baseline_figure = figures.round(2).tolist()
    ratio = round(float(figures[0] / figures[1]), 2) if baseline_figure else "-"
    return {"work": work, "unit": unit, "brushcam": figure, "baseline": baseline_figure, "ratio": ratio}
