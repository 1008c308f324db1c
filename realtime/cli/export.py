"""`brushcam export`."""

from pathlib import Path
from typing import Any

import click

from brushcam.cli.console import json_option, print_json, print_status
from brushcam.cli.declarations import GroupedCommand, is_given, path_option
from brushcam.cli.options import FiniteFloatRange, create_stylizer_option, overwrite_option, parse_size
from brushcam.cli.presets import preset_option, save_preset_option, store_preset
from brushcam.core.errors import BrushcamError, require_extra
from brushcam.core.files import check_output
from brushcam.core.frame import Size
from brushcam.core.validation import check_number
from brushcam.engine.stylizer import Stylizer
from brushcam.models.directory import DEFAULT_MODEL
from brushcam.models.manifest import STEP_GRAPHS
from brushcam.styles.presets import load_preset
from brushcam.styles.serialization import omit_defaults

_MIN_STRENGTH = 0.15


@click.command(cls=GroupedCommand)
@click.option("--model", default=DEFAULT_MODEL, metavar="NAME|DIR", help="DIR is a model directory or a training run.")
@path_option("-o", "--output", help="By default the directory brushcam-model, or with -s STYLE.onnx.")
@click.option("-s", "--style", "styles", multiple=True, help="Export only this style, as one file. Repeat to blend.")
@create_stylizer_option("weights", help="With -s: the weight of each style in a blend.")
@create_stylizer_option("alpha", type=FiniteFloatRange(_MIN_STRENGTH, 1), default=None, help="With -s: the strength.")
@create_stylizer_option("texture", default=None, help="With -s: the amount of the texture layer.")
@click.option("--precision", type=click.Choice(list(STEP_GRAPHS)), help="With -s. By default fp32.")
@create_stylizer_option("size", help="With -s: the short edge that the network runs at.")
@click.option(
    "--frame", "frame_size", type=parse_size, metavar="WxH", help="With -s: take only this size, instead of any."
)
@preset_option
@save_preset_option
@overwrite_option
@json_option
def export(model: str, output: Path | None, styles: tuple[str, ...], frame_size: Size | None, **options: Any) -> None:
    """Write a model, or one style, as ONNX.

    Without -s: a directory with the style encoder and the frame step in each precision, checked against torch.
    With -s: one file that takes an image and returns an image.
    """
    given_options = {
        name: options[name] for name in ("weights", "alpha", "texture", "precision", "size") if is_given(name)
    }
    if options["preset"] is not None:
        preset_options = _load_exportable_preset(options["preset"])
        if styles:
            del preset_options["weights"]
        preset_styles = preset_options.pop("style")
        styles, given_options = styles or preset_styles, preset_options | given_options
    if styles:
        store_preset({"style": styles, "weights": None, "model": model, "device": "cpu", **given_options})
        with require_extra("torch", "export"):
            from brushcam.export.single_style import export_single_style
        precision = given_options.setdefault("precision", "fp32")
        stylizer = Stylizer(styles, model=model, device="cpu", **given_options)
        output = output or Path(f"{stylizer.style.name}.onnx")
        check_output(output, options["overwrite"], stylizer.files)
        psnr_by_precision = {precision: export_single_style(stylizer, frame_size, output, options["overwrite"])}
    elif given_options or frame_size or is_given("save_preset"):
        option_name = next(iter(given_options), "frame" if frame_size else "save-preset")
        raise click.UsageError(f"--{option_name} is for exporting one style: add -s STYLE")
    else:
        with require_extra("torch", "export"):
            from brushcam.export.exporter import export_model
        output = output or Path("brushcam-model")
        psnr_by_precision = export_model(model, output, options["overwrite"])
    checks = ", ".join(f"{psnr:.0f} dB in {precision}" for precision, psnr in psnr_by_precision.items())
    print_status(f"wrote {output}; checked at {checks}")
    if options["as_json"]:
        print_json({"output": str(output), "psnr_db": psnr_by_precision})


def _load_exportable_preset(name: str) -> dict[str, Any]:
    """Temporal smoothing is up to the program that runs the graph. Any other setting would be lost."""
    values = {key: value for key, value in omit_defaults(load_preset(name)).items() if key != "steady"}
    if lost_keys := values.keys() - {"style", "weights", "alpha", "texture", "size"}:
        raise BrushcamError(f"the preset {name} sets {min(lost_keys)}, which an exported style cannot hold")
    check_number(f"the alpha of the preset {name}", values.get("alpha", 1), _MIN_STRENGTH, 1)
    return values
