"""`brushcam train` and `brushcam ablate`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from brushcam.cli.console import create_progress_bar, json_option, print_json, print_rows, print_status
from brushcam.cli.declarations import GroupedCommand, flag_option, path_option
from brushcam.cli.interrupts import defer_interrupt
from brushcam.cli.options import create_choice
from brushcam.cli.training_options import COUNT, add_run_options, choose_training_device, deit_option, parse_loss
from brushcam.networks.paper.variants import Merge, Norm
from brushcam.networks.registry import ARCHITECTURES
from brushcam.training.options import ProgressTracker, TrainingOptions


@contextmanager
def _show_progress() -> Iterator[ProgressTracker]:
    with create_progress_bar() as progress_bar:

        def track_progress(steps: range, stage: str) -> Iterator[int]:
            task = progress_bar.add_task(stage, total=steps.stop - 1, completed=steps.start - 1, detail="")
            for step in steps:
                yield step
                progress_bar.update(task, advance=1, detail=f"step {step}")
            progress_bar.remove_task(task)

        yield track_progress


@click.command(cls=GroupedCommand)
@add_run_options("runs/model", TrainingOptions.step_count, None, TrainingOptions.warmup_step_count)
@deit_option
@click.option("--network", type=click.Choice(list(ARCHITECTURES)), default=TrainingOptions.network)
@path_option("--builtin", "builtin_directory", help="A directory of style images to keep as named styles.")
@click.option("--start-from", metavar="NAME|DIR", help="Continue from a model's weights instead of random ones.")
@flag_option("--styles-only", help="Learn only the vectors of the --builtin styles.")
@click.option("--loss", "losses", type=parse_loss, multiple=True, metavar="NAME=WEIGHT", help="Change a loss weight.")
@click.option(
    "--reader-steps",
    "descriptor_step_count",
    type=COUNT,
    default=TrainingOptions.descriptor_step_count,
    help="Steps that distill the style descriptor, without --start-from.",
)
@click.option("--merge", type=create_choice(Merge), default=TrainingOptions.merge, help="Ablates the paper's AdaIN.")
@click.option("--norm", type=create_choice(Norm), default=TrainingOptions.norm, help="Ablates the paper's decoder.")
@click.option(
    "--save-every", "save_interval", type=COUNT, default=TrainingOptions.save_interval, help="Steps per checkpoint."
)
def train(losses: tuple[tuple[str, float], ...], device: str, **fields: Any) -> None:
    """Train a model on directories of content and style images."""
    options, torch_device = TrainingOptions(loss_overrides=dict(losses), **fields), choose_training_device(device)
    from brushcam.training.trainer import Trainer

    trainer = Trainer(options, torch_device)
    with _show_progress() as track_progress:
        trainer.open_run(track_progress)
        with defer_interrupt(lambda: setattr(trainer, "is_stop_requested", True), "repeat the command to continue"):
            trainer.run_steps(track_progress)
    command = f"brushcam export --model {options.output_directory} -o DIR"
    print_status(f"trained to step {trainer.step}; to run it without torch: {command}")


@click.command(cls=GroupedCommand)
@add_run_options("runs/ablations", step_count=300, crop_side="64", warmup_steps=20)
@json_option
def ablate(device: str, as_json: bool, **fields: Any) -> None:
    """Compare the paper's ablations.

    Trains each on an equal budget, and draws their losses and outputs.
    """
    options, torch_device = TrainingOptions(**fields), choose_training_device(device)
    from brushcam.training.ablations import CHART_FILE, SHEET_FILE, run_ablations

    with _show_progress() as track_progress:
        rows = run_ablations(options, torch_device, track_progress)
    if as_json:
        print_json(rows)
    else:
        print_rows(rows)
    print_status(f"wrote {options.output_directory / CHART_FILE} and {options.output_directory / SHEET_FILE}")
