"""The paper's ablations, and two more with EvoNorm: the same samples and steps for each."""

import csv
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from brushcam.media.images.files import write_image
from brushcam.pipeline.contact_sheet import draw_labeled_grid
from brushcam.training.options import ProgressTracker, TrainingOptions
from brushcam.training.trainer import LOG_FILE, Trainer

VARIANTS: dict[str, dict[str, Any]] = {
    "adain": {},
    "concat": {"merge": "concat"},
    **{norm: {"norm": norm} for norm in ("bn", "in", "evonorm-b0", "evonorm-s0")},
}
CHART_FILE, SHEET_FILE = "losses.png", "pictures.jpg"
_LOSS_NAMES = ("style", "content")
_POINT_COUNT = 15

type Curves = dict[str, list[dict[str, float]]]  # each variant's rows of losses.csv


def run_ablations(
    options: TrainingOptions, device: torch.device, track_progress: ProgressTracker
) -> list[dict[str, Any]]:
    """Return each variant's last losses. Its run is a subdirectory of the output, beside the chart and the sheet."""
    directory, log_interval = options.output_directory, max(1, options.step_count // _POINT_COUNT)
    curves: Curves = {}
    rows: dict[str, np.ndarray] = {}
    for name, changes in VARIANTS.items():
        variant = replace(
            options, network="paper", output_directory=directory / name, log_interval=log_interval, **changes
        )
        trainer = Trainer(variant, device)
        trainer.open_run(track_progress)
        trainer.run_steps(lambda steps, _, name=name: track_progress(steps, name))  # type: ignore[misc]
        rows["content"], rows["style"], rows[name] = np.split(trainer.render_sheet(), 3)
        log_rows = csv.DictReader((directory / name / LOG_FILE).read_text().splitlines())
        curves[name] = [{key: float(value) for key, value in row.items()} for row in log_rows]
    write_image(directory / SHEET_FILE, draw_labeled_grid(rows, 1), overwrite=True)
    write_image(directory / CHART_FILE, _draw_chart(curves), overwrite=True)
    return [
        {"variant": name} | {loss: round(curve[-1][loss], 2) for loss in _LOSS_NAMES} for name, curve in curves.items()
    ]


def _draw_chart(curves: Curves) -> np.ndarray:
    figure = Figure((11, 4.5), layout="constrained")
    for loss, axes in zip(_LOSS_NAMES, figure.subplots(1, len(_LOSS_NAMES)), strict=True):
        for name, curve in curves.items():
            axes.plot([row["step"] for row in curve], [row[loss] for row in curve], label=name)
        axes.set(title=f"{loss.capitalize()} loss", xlabel="Step", ylim=(0, None))
        axes.legend()
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
