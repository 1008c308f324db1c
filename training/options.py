"""Everything that decides a training run. Importing this needs no torch, so that `--help` does not either."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from math import cos, pi, sqrt
from pathlib import Path
from typing import Literal

from brushcam.models.directory import DEFAULT_MODEL
from brushcam.networks.paper.variants import Merge, Norm
from brushcam.networks.registry import DEFAULT_DEIT, DEFAULT_VGG

Schedule = Literal["cooldown", "inverse-sqrt", "cosine", "constant"]
type ProgressTracker = Callable[[range, str], Iterable[int]]  # iterates over the steps of a named stage

_COOLDOWN_FRACTION = 0.7


@dataclass(frozen=True)
class TrainingOptions:
    """A field that is None takes the recipe's default for the device."""

    content_directory: Path
    style_directory: Path
    output_directory: Path
    builtin_directory: Path | None = None
    network: str = DEFAULT_MODEL
    merge: Merge = "adain"
    norm: Norm = "none"
    start_from: str | None = None
    styles_only: bool = False
    step_count: int = 20_000
    descriptor_step_count: int = 2_000
    batch_size: int | None = None
    crop_side: int | None = None
    learning_rate: float | None = None
    schedule: Schedule = "cooldown"
    warmup_step_count: int = 100
    seed: int = 0
    vgg: str = DEFAULT_VGG
    deit: str = DEFAULT_DEIT
    save_interval: int = 500
    log_interval: int = 100
    loss_overrides: Mapping[str, float] = field(default_factory=dict)  # by public name


def compute_rate_factor(schedule: Schedule, step: int, step_count: int, warmup_step_count: int) -> float:
    """Return the fraction of the peak learning rate at `step`, counted from 1."""
    warmup_step_count = max(warmup_step_count, 1)
    if schedule == "inverse-sqrt":
        return sqrt(warmup_step_count / max(step, warmup_step_count))
    return compute_decay(schedule, 1 - (step - 1) / step_count) * min(1, step / warmup_step_count)


def compute_decay(schedule: Schedule, remaining_fraction: float) -> float:
    if schedule == "cooldown":
        return min(1, remaining_fraction / _COOLDOWN_FRACTION)
    return (1 - cos(pi * remaining_fraction)) / 2 if schedule == "cosine" else 1
