"""This installation against another one, at their default settings. The two take turns, in separate processes."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from brushcam.benchmarks import Row, stream_worker
from brushcam.benchmarks.commands import CommandResult, run_command, write_clip
from brushcam.benchmarks.inputs import generate_fixed_frames, generate_frames
from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.frame import Size
from brushcam.imaging.resize import scale_size

_STORED_FRAME_COUNT = 50
_WARMUP_FRAME_COUNT = 8
_ROUND_FRAME_COUNT = 18  # a multiple of the period at which whole frames are stylized
_CLIP_FRAME_RATE = 25


@dataclass(frozen=True)
class BaselineOptions:
    python: Path  # the baseline's interpreter
    size: Size  # `video` also runs at 1.5 and 3 times this
    seconds: float
    footage: Path | None = None  # None is the demo scene
    fixed_footage: Path | None = None

    @property
    def round_count(self) -> int:
        return 1 + int(self.seconds / 2)

    @property
    def interpreters(self) -> tuple[Path, Path]:
        return Path(sys.executable), self.python


def read_baseline_version(python: Path) -> str:
    """Raises `BrushcamError` unless `python` is an interpreter that has brushcam."""
    code = "from importlib.metadata import version; print(version('brushcam'))"
    with wrap_errors(f"cannot run the baseline {python}"):
        result = subprocess.run([python.absolute(), "-P", "-c", code], capture_output=True, text=True, check=False)
    if result.returncode:
        raise BrushcamError(f"the baseline {python} is not a Python interpreter with brushcam installed")
    return result.stdout.strip()


def measure_baseline_table(options: BaselineOptions) -> Iterator[Row]:
    """Each row's ratio is the figure of this installation over the baseline's."""
    with tempfile.TemporaryDirectory() as directory:
        frame_rates = _measure_stylizer(options, Path(directory))
        yield _create_row("Stylizer, moving camera", "fps", *frame_rates["moving"])
        yield _create_row("Stylizer, fixed camera with sensor noise", "fps", *frame_rates["fixed"])
        for case, work in (("regions", "Two masked regions"), ("fade", "Cross-fades")):
            yield _create_row(work, "times one style's time", *frame_rates["moving"] / frame_rates[case])
        clip_path = Path(directory, "clip.mp4")
        yield from _measure_video(options, clip_path)
        yield from _measure_live(options, clip_path, frame_rates["moving"].max())


def _measure_stylizer(options: BaselineOptions, directory: Path) -> dict[str, np.ndarray]:
    """Return the two frame rates of each case."""
    moving_path, fixed_path = directory / "moving.npy", directory / "fixed.npy"
    np.save(moving_path, list(islice(generate_frames(options.size, options.footage), _STORED_FRAME_COUNT)))
    np.save(fixed_path, list(islice(generate_fixed_frames(options.size, options.fixed_footage), _STORED_FRAME_COUNT)))
    paths = {"moving": moving_path, "fixed": fixed_path, "regions": moving_path, "fade": moving_path}
    with ExitStack() as stack:
        workers = [stack.enter_context(_start_worker(python)) for python in options.interpreters]

        def run_round(frame_count: int) -> list[list[float]]:
            return [[_time_frames(worker, case, paths[case], frame_count) for worker in workers] for case in paths]

        run_round(_WARMUP_FRAME_COUNT)
        seconds = np.mean([run_round(_ROUND_FRAME_COUNT) for _ in range(options.round_count)], 0)
    return dict(zip(paths, _ROUND_FRAME_COUNT / seconds, strict=True))


def _start_worker(python: Path) -> subprocess.Popen[str]:
    command = [str(python.absolute()), "-P", stream_worker.__file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _time_frames(worker: subprocess.Popen[str], case: str, path: Path, frame_count: int) -> float:
    assert worker.stdout is not None
    with wrap_errors(f"timing Stylizer failed in {worker.args!s:.200}", OSError, ValueError):
        print(json.dumps([case, str(path), frame_count]), file=worker.stdin, flush=True)
        return float(worker.stdout.readline())


def _measure_video(options: BaselineOptions, clip_path: Path) -> Iterator[Row]:
    for scale, round_count in ((1, options.round_count), (1.5, options.round_count), (3, 1)):
        size = scale_size(options.size, scale)
        write_clip(clip_path, size, 2 + int(options.seconds * _CLIP_FRAME_RATE), options.footage, _CLIP_FRAME_RATE)
        results = _alternate_commands(options, round_count, "video", str(clip_path), "--overwrite")
        work = "video, {}x{}".format(*size)
        yield _create_row(work, "fps", *(np.mean([run.report[0]["fps"] for run in runs]) for runs in results))
        yield _create_row(work, "peak MB", *(max(run.peak_bytes for run in runs) / 1e6 for runs in results))


def _measure_live(options: BaselineOptions, clip_path: Path, max_frame_rate: float) -> Iterator[Row]:
    """The source is faster than either installation, and the inference size is fixed."""
    frame_rate = min(240, max(_CLIP_FRAME_RATE, round(1.2 * max_frame_rate)))
    seconds = 2 * options.seconds
    write_clip(clip_path, options.size, 2 + int((seconds + 1) * frame_rate), options.footage, frame_rate)
    arguments = "--source", str(clip_path), "--no-window", "--size", str(min(options.size)), "--seconds", str(seconds)
    results = _alternate_commands(options, options.round_count, "live", *arguments)
    for key, unit in (("fps", "fps"), ("latency_ms_p95", "p95 latency, ms")):
        figures = (np.mean([run.report[key] for run in runs]) for runs in results)
        yield _create_row(f"live, from {frame_rate} fps", unit, *figures)


def _alternate_commands(options: BaselineOptions, round_count: int, *arguments: str) -> list[tuple[CommandResult, ...]]:
    """Return the results of each installation."""
    rounds = [[run_command(*arguments, python=python) for python in options.interpreters] for _ in range(round_count)]
    return list(zip(*rounds, strict=True))


def _create_row(work: str, unit: str, figure: float, baseline_figure: float) -> Row:
    ratio = round(float(figure / baseline_figure), 2) if baseline_figure else "-"
    figures = {"brushcam": round(float(figure), 2), "baseline": round(float(baseline_figure), 2)}
    return {"work": work, "unit": unit, **figures, "ratio": ratio}
