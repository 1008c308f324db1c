"""Options that several commands share."""

import functools
from collections.abc import Callable
from math import isfinite
from pathlib import Path
from typing import Any, get_args

import click

from brushcam.backends.devices import MAX_THREADS, BackendName, Device, Precision
from brushcam.cli.declarations import PATH, AmountOption, Decorator, combine_options, flag_option
from brushcam.cli.presets import apply_preset, preset_option, save_preset_option, store_preset
from brushcam.core.allocator import keep_freed_memory
from brushcam.core.frame import Size
from brushcam.core.times import MAX_BPM, MIN_BPM, parse_time
from brushcam.masks.modes import MASK_MODES, MASK_NAMES, load_mask
from brushcam.models.directory import DEFAULT_MODEL, list_bundled_models
from brushcam.pipeline.command_line import format_flag
from brushcam.styles.catalog import DEFAULT_STYLE
from brushcam.styles.settings import SETTING_ALIASES, SETTINGS, Setting

_MAX_EDGE = 8192


class FiniteFloatRange(click.FloatRange):
    """`click.FloatRange` accepts NaN, and infinity where it has no bound."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def create_choice(literal: Any) -> click.Choice:
    return click.Choice(get_args(literal), case_sensitive=False)


def parse_size(text: str) -> Size:
    """Parse WIDTHxHEIGHT. Raises `ValueError`."""
    edges = text.lower().split("x")
    if len(edges) != 2 or not all(edge.isdecimal() and 0 < int(edge) <= _MAX_EDGE for edge in edges):
        raise ValueError(f"{text!r} is not a size such as 1280x720, with edges up to {_MAX_EDGE}")
    return int(edges[0]), int(edges[1])


def parse_weights(text: str) -> list[float]:
    """Parse comma-separated numbers. Raises `ValueError`."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{text!r} is not a list of numbers such as 3,1") from None


def parse_mask(text: str) -> Any:
    """Return a `MaskMode`, None or a `Path`. `./person` is a file."""
    return load_mask(text) if text in MASK_NAMES else Path(text)


overwrite_option = flag_option("--overwrite", help="Replace an output that already exists.")
time_option = functools.partial(click.option, type=parse_time, metavar="TIME")
frame_time_option = time_option("--time", help="Use the frame of a video at this time.")
bpm_option = click.option("--bpm", type=FiniteFloatRange(MIN_BPM, MAX_BPM), help="The tempo, for times such as 16b.")
first_beat_option = time_option("--first-beat", help="The time of 0b. By default 0.")


def _describe_setting(setting: Setting) -> dict[str, Any]:
    """Return the keywords of `click.option`."""
    if setting.value_type is bool:
        return {"is_flag": True, "help": setting.description}
    if setting.choices:
        return {"type": click.Choice(setting.choices), "default": setting.default, "help": setting.description}
    if setting.is_switch:
        keywords = {"cls": AmountOption, "metavar": "[AMOUNT]", "default": 0, "help": setting.description}
        return keywords | {"type": FiniteFloatRange(0, 1)}
    range_type: Any = click.IntRange if setting.value_type is int else FiniteFloatRange
    value_type = range_type(setting.minimum, setting.maximum)
    return {"type": value_type, "default": setting.default, "help": setting.description}


_STYLE_HELP = "A name, an image, a tuned file or none. Repeat to blend."
_STYLIZER_OPTIONS: dict[str, dict[str, Any]] = {
    "style": {"multiple": True, "default": [DEFAULT_STYLE], "help": _STYLE_HELP},
    "weights": {"type": parse_weights, "metavar": "3,1", "help": "The weight of each style in a blend."},
    **{name: _describe_setting(setting) for name, setting in SETTINGS.items()},
    "mask": {  # the setting, which here may also be a file
        "type": parse_mask,
        "metavar": "|".join([*MASK_MODES, "FILE"]),
        "help": "The first style applies to that part, or where an image or video is white, and the last to the rest.",
    },
    "segmenter": {"type": PATH, "help": "A local copy of the person segmentation model, instead of its download."},
    "model": {
        "default": DEFAULT_MODEL,
        "metavar": "|".join([*list_bundled_models(), "DIR"]),
        "help": "A model without ONNX graphs needs the [torch] extra.",
    },
    "device": {"type": create_choice(Device), "default": "auto", "help": "auto is a working GPU, or else the CPU."},
    "backend": {"type": create_choice(BackendName), "default": "auto", "help": "auto prefers ONNX Runtime."},
    "precision": {"type": create_choice(Precision), "default": "auto", "help": "auto is the device's fastest."},
    "threads": {"type": click.IntRange(1, MAX_THREADS), "help": "By default, one for each core."},
}


def create_stylizer_option(name: str, **changes: Any) -> Decorator:
    """Return the option for one keyword of `Stylizer`. `changes` are keywords of `click.option`."""
    aliases = [format_flag(alias) for alias, public_name in SETTING_ALIASES.items() if public_name == name]
    flags = [*(["-s"] if name == "style" else aliases), format_flag(name)]
    if name in SETTINGS and SETTINGS[name].value_type is bool:  # the negative form overrides a preset or a keyframe
        flags = [f"{format_flag(name)}/{format_flag(f'no_{name}')}"]
    return click.option(*flags, name, **_STYLIZER_OPTIONS[name] | changes)


def stylizer_options(*excluded_names: str, stores_preset: bool = True) -> Decorator:
    """Add the options of `Stylizer` to a command, which receives them as one dict of keywords, `settings`.

    It also gets `--preset` and `--save-preset`. Without `stores_preset`, it calls `store_preset` itself.
    """
    names = [name for name in _STYLIZER_OPTIONS if name not in excluded_names]

    def add_options(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run_command(preset: str | None, save_preset: str | None, **arguments: Any) -> Any:
            if arguments["model"] != DEFAULT_MODEL or arguments["backend"] == "torch":
                keep_freed_memory()
            settings = apply_preset(preset, {name: arguments.pop(name) for name in names})
            if stores_preset:
                store_preset(settings)
            return command(settings=settings, **arguments)

        return combine_options(*map(create_stylizer_option, names), preset_option, save_preset_option)(run_command)

    return add_options
