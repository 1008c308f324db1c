"""The options that `train`, `ablate` and `tune` share."""

from math import isfinite
from typing import TYPE_CHECKING

import click

from brushcam.cli.declarations import Decorator, combine_options, path_option
from brushcam.cli.options import FiniteFloatRange, create_choice
from brushcam.core.allocator import keep_freed_memory
from brushcam.core.errors import require_extra
from brushcam.models.spec import ModelSpec
from brushcam.training.options import Schedule, TrainingOptions

if TYPE_CHECKING:
    import torch

COUNT = click.IntRange(1)
_MIN_CROP_SIDE, _MAX_CROP_SIDE = 64, 1024
_DEVICE_DEFAULT = "The default depends on the network and the device."

seed_option = click.option("--seed", type=click.IntRange(0, 2**32), default=TrainingOptions.seed)
vgg_option = click.option("--vgg", default=TrainingOptions.vgg, help="VGG-16: a Hugging Face name, or a directory.")
deit_option = click.option("--deit", default=TrainingOptions.deit, help="DeiT-S: a Hugging Face name, or a directory.")
device_option = click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")


def choose_training_device(name: str, thread_count: int | None = None) -> torch.device:
    keep_freed_memory()
    with require_extra("torch", "this command"):
        import torch

        from brushcam.backends.torch_devices import choose_device
    if thread_count:
        torch.set_num_threads(thread_count)
    device = choose_device(name)
    return device if device.type == "cuda" else choose_device("cpu")


def parse_loss(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    if not isfinite(float(value)):
        raise ValueError(f"the weight of {name} must be finite, not {value}")
    return name, float(value)


def _parse_crop(text: str) -> int:
    if int(text) % ModelSpec.stride or not _MIN_CROP_SIDE <= int(text) <= _MAX_CROP_SIDE:
        raise ValueError(f"{text} is not a multiple of {ModelSpec.stride} from {_MIN_CROP_SIDE} to {_MAX_CROP_SIDE}")
    return int(text)


def add_run_options(output: str, step_count: int, crop_side: str | None, warmup_steps: int) -> Decorator:
    rate_range = FiniteFloatRange(0, 1, min_open=True)
    warmup_help = "Steps; the flat part of inverse-sqrt."
    return combine_options(
        path_option("--photos", "content_directory", required=True, help="A directory of content images."),
        path_option("--paintings", "style_directory", required=True, help="A directory of style images."),
        path_option("-o", "--output", "output_directory", default=output, help="A run there is resumed."),
        click.option("--steps", "step_count", type=COUNT, default=step_count),
        click.option("--batch", "batch_size", type=COUNT, help=f"Styles in each step. {_DEVICE_DEFAULT}"),
        click.option("--crop", "crop_side", type=_parse_crop, default=crop_side, metavar="SIDE", help=_DEVICE_DEFAULT),
        click.option("--rate", "learning_rate", type=rate_range, help=f"The peak learning rate. {_DEVICE_DEFAULT}"),
        click.option("--schedule", type=create_choice(Schedule), default=TrainingOptions.schedule),
        click.option("--warmup", "warmup_step_count", type=click.IntRange(0), default=warmup_steps, help=warmup_help),
        seed_option,
        vgg_option,
        device_option,
    )
