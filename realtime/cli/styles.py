"""`brushcam styles`."""

from pathlib import Path
from typing import Any

import click

from brushcam.cli.console import json_option, print_json, print_status, print_table
from brushcam.cli.declarations import PATH, GroupedCommand, path_option
from brushcam.cli.options import bpm_option, first_beat_option, frame_time_option, overwrite_option, stylizer_options
from brushcam.core.errors import BrushcamError
from brushcam.core.files import check_input, check_not_inputs, check_output
from brushcam.core.times import DEFAULT_GRID, Time
from brushcam.engine.stylizer import Stylizer
from brushcam.media.images.files import check_image_format, write_image
from brushcam.pipeline.contact_sheet import draw_contact_sheet, read_sample_frame
from brushcam.pipeline.preview import locate_time
from brushcam.pipeline.style_names import list_builtin_styles
from brushcam.styles.catalog import WORKS, Work
from brushcam.styles.library import list_user_styles
from brushcam.styles.settings import SOUND_SETTINGS
from brushcam.styles.style import NO_STYLE


@click.command(cls=GroupedCommand)
@click.argument("sample", type=PATH, required=False, metavar="[IMAGE|VIDEO]")
@path_option("-o", "--output", help="The contact sheet. By default NAME-styles.jpg next to the input.")
@click.option("-s", "--style", multiple=True, help="Draw this style instead of the built-in ones. Repeatable.")
@frame_time_option
@bpm_option
@first_beat_option
@stylizer_options("style", "weights", "steady", *SOUND_SETTINGS)
@overwrite_option
@json_option
def styles(sample: Path | None, output: Path | None, style: tuple[str, ...], time: Time | None, **options: Any) -> None:
    """List the styles, or draw an image or video in each built-in one."""
    settings, overwrite, as_json = options["settings"], options["overwrite"], options["as_json"]
    if sample is None:
        if output or style or time is not None:
            raise BrushcamError("a contact sheet needs an image or a video as input")
        _print_styles(settings["model"], as_json)
        return
    check_input(sample)
    output = output or sample.with_name(f"{sample.stem}-styles.jpg")
    check_image_format(output)
    check_output(output, overwrite, [sample, settings["mask"]])
    stylizer = Stylizer(NO_STYLE, **settings)
    loaded_styles = [stylizer.load_style(source) for source in style or stylizer.builtin_style_names]
    check_not_inputs([output], (file for loaded_style in loaded_styles for file in loaded_style.files))
    if not loaded_styles:
        raise BrushcamError(f"the model at {settings['model']} has no built-in styles to draw")
    grid = DEFAULT_GRID.replace_tempo(options["bpm"], options["first_beat"])
    seconds = None if time is None else locate_time(sample, time, None, grid)[0]
    write_image(output, draw_contact_sheet(read_sample_frame(sample, seconds), stylizer, loaded_styles), overwrite)
    print_status(f"wrote {output}")
    if as_json:
        print_json({"input": str(sample), "output": str(output)})


def _print_styles(model: str, as_json: bool) -> None:
    works = {name: WORKS.get(name, Work("", "", "")) for name in list_builtin_styles(model)}
    for name, path in list_user_styles().items():
        works.setdefault(name, Work(str(path), "", ""))
    if as_json:
        print_json([{"name": name, **work._asdict()} for name, work in works.items()])
    else:
        print_table(["Name", "Title", "Artist", "Year"], ([name, *work] for name, work in works.items()))
