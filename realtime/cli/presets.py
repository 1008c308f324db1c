"""`--preset`, `--save-preset` and `brushcam presets`."""

import shlex
from collections.abc import Mapping
from typing import Any

import click
from click.core import ParameterSource

from brushcam.cli.console import json_option, print_json, print_status, print_table
from brushcam.cli.declarations import is_given
from brushcam.core.errors import BrushcamError
from brushcam.engine.stylizer import Stylizer
from brushcam.pipeline.command_line import format_arguments
from brushcam.styles.presets import (
    delete_preset,
    get_preset_path,
    list_presets,
    load_preset,
    omit_overridden,
    write_preset,
)
from brushcam.styles.serialization import omit_defaults, serialize_settings

preset_option = click.option("--preset", metavar="NAME", help="Load saved render settings. Other options override it.")
save_preset_option = click.option("--save-preset", metavar="NAME", help="Save the render settings, and then run.")


def apply_preset(name: str | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings`, with the preset's value for each that the command line omits. Raises `BrushcamError`."""
    if name is None:
        return dict(settings)
    preset = omit_overridden(load_preset(name), list(filter(is_given, settings)))
    values = {key: value for key, value in preset.items() if key in settings}
    for key in values:
        click.get_current_context().set_parameter_source(key, ParameterSource.DEFAULT_MAP)
    return {**settings, **values}


def store_preset(settings: Mapping[str, Any]) -> None:
    """With `--save-preset`, save `settings`, which are keywords of `Stylizer`, if they load. Raises `BrushcamError`.

    `--preset` supplies the settings that the command lacks, and may be replaced without `--overwrite`.
    """
    parameters = click.get_current_context().params
    name, loaded_name = parameters["save_preset"], parameters["preset"]
    if name is None:
        return
    if "style" not in settings and (style := parameters.get("style")):  # the command's own -s, which does not blend
        if isinstance(style, tuple) and len(style) > 1:
            raise click.UsageError("in this command, --save-preset takes at most one -s")
        settings = {**settings, "style": style, "weights": None}
    path = get_preset_path(name)
    stylizer = Stylizer(**{**(load_preset(loaded_name) if loaded_name else {}), **settings})
    is_update = loaded_name is not None and get_preset_path(loaded_name) == path
    advice = f"add --preset {shlex.quote(path.stem)} to update it, or choose another name"
    write_preset(name, serialize_settings(stylizer), is_update or parameters.get("overwrite", False), advice)
    print_status(f"saved the preset {path.stem}")


@click.command()
@click.option("--delete", "deleted_name", metavar="NAME", help="Delete this preset.")
@json_option
def presets(deleted_name: str | None, as_json: bool) -> None:
    """List the presets. To create one, add --save-preset NAME to a command."""
    if deleted_name is not None:
        delete_preset(deleted_name)
        print_status(f"deleted the preset {deleted_name}")
    entries = [_describe_preset(name) for name in list_presets()]
    if as_json:
        print_json(entries)
    elif entries and deleted_name is None:
        texts = [row.get("error") or shlex.join(format_arguments(omit_defaults(row["settings"]))) for row in entries]
        print_table(["Name", "Options"], zip(list_presets(), texts, strict=True))
    elif deleted_name is None:
        print_status("There are no presets. To create one, add --save-preset NAME to a command.")


def _describe_preset(name: str) -> dict[str, Any]:
    try:
        return {"name": name, "settings": load_preset(name)}
    except BrushcamError as error:
        return {"name": name, "error": str(error)}
