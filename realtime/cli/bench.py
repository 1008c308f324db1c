"""`brushcam bench`."""

import platform
import shlex
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import cv2
import onnxruntime
from click.core import ParameterSource

from brushcam.benchmarks import StylizerFactory
from brushcam.benchmarks.baseline import BaselineOptions, measure_baseline_table, read_baseline_version
from brushcam.benchmarks.machine import describe_machine
from brushcam.benchmarks.peers import load_peer
from brushcam.benchmarks.scores import measure_scores
from brushcam.benchmarks.timings import REFERENCE_SIZE, TimingOptions, TimingTables
from brushcam.cli.console import json_option, print_json, print_status, print_table
from brushcam.cli.options import PATH, FiniteFloatRange, overwrite_option, parse_size, stylizer_options
from brushcam.core.errors import BrushcamError, require_extra, wrap_errors
from brushcam.core.files import check_output
from brushcam.core.frame import Size
from brushcam.core.validation import check_number
from brushcam.engine.stylizer import Stylizer
from brushcam.media.images.files import check_image_format, list_images, write_image
from brushcam.pipeline.command_line import format_arguments
from brushcam.styles.style import NO_STYLE

_MAX_SECONDS = 3600
_REFERENCE_NAME = "brushcam"
_TIMING_TABLES = {
    "speed": TimingTables.measure_speed,
    "stages": TimingTables.measure_stages,
    "commands": TimingTables.measure_commands,
    "paper": TimingTables.measure_paper_table,
}
_TITLES = {
    "speed": "Array to array",
    "stages": "Time by stage",
    "commands": "The commands",
    "paper": "The paper's Table 1, in seconds per image",
    "baseline": "Against the baseline",
    "scores": "Quality and temporal consistency",
}

_render_options = stylizer_options("style", "weights")
_style_option = click.option(
    "-s", "--style", help="Use this style, such as a tuned file. Scores are still against --paintings."
)


@click.command()
@click.option(
    "--table", "tables", type=click.Choice(list(_TIMING_TABLES)), multiple=True, help="Only these. By default, all."
)
@click.option(
    "--frame",
    "sizes",
    type=parse_size,
    multiple=True,
    metavar="WxH",
    default=["256x256", "512x512", "854x480", "1280x720", "1920x1080", "3840x2160"],
    help="A frame size to time. Repeat it for several.",
)
@click.option("--seconds", type=FiniteFloatRange(0, _MAX_SECONDS), default=2.0, help="For each stylizer at each size.")
@click.option("--footage", type=PATH, help="Time on this clip instead of the demo scene.")
@click.option(
    "--baseline", type=PATH, metavar="PYTHON", help="Only compare with the brushcam that this interpreter has."
)
@click.option("--fixed-footage", type=PATH, help="For --baseline, a clip from a fixed camera.")
@click.option(
    "--also",
    "extra_options",
    multiple=True,
    metavar="OPTIONS",
    help='Also measure with these, such as "--precision fp32".',
)
@click.option(
    "--paper", "include_baselines", is_flag=True, help="Also time the paper's own network, up to 720p. Needs torch."
)
@click.option("--peer", "peers", multiple=True, metavar="MODULE:FACTORY", help="Also measure another stylizer.")
@click.option(
    "--paintings",
    "style_directory",
    type=PATH,
    help="A directory of style images. Scores quality and flicker instead of speed.",
)
@click.option(
    "--photos",
    "content_directory",
    type=PATH,
    help="A directory of content images, paired with --paintings in order of name.",
)
@click.option(
    "--clip", "clip_paths", type=PATH, multiple=True, help="A clip to measure flicker on. Repeat it for several."
)
@click.option(
    "--plot", "plot_path", type=PATH, help="Chart the frame rates in this image file. Needs the [plot] extra."
)
@_style_option
@_render_options
@overwrite_option
@json_option
def bench(
    tables: tuple[str, ...],
    sizes: tuple[Size, ...],
    seconds: float,
    footage: Path | None,
    baseline: Path | None,
    fixed_footage: Path | None,
    extra_options: tuple[str, ...],
    include_baselines: bool,
    peers: tuple[str, ...],
    style_directory: Path | None,
    content_directory: Path | None,
    clip_paths: tuple[Path, ...],
    plot_path: Path | None,
    style: str | None,
    settings: dict[str, Any],
    overwrite: bool,
    as_json: bool,
) -> None:
    """Measure speed, or quality and temporal consistency. Prints Markdown tables."""
    check_number("--seconds", seconds, 0, _MAX_SECONDS)  # Click's range accepts NaN
    if bool(style_directory) != bool(content_directory or clip_paths):
        raise BrushcamError("scoring needs --paintings, with --photos or --clip or both")
    if style_directory and tables:
        raise BrushcamError("--table is for speed, and --paintings for scores: give one or the other")
    if baseline:
        _check_baseline_options()
    if fixed_footage and not baseline:
        raise BrushcamError("--fixed-footage needs --baseline")
    tables = tables or tuple(_TIMING_TABLES)
    if plot_path:
        if style_directory or "speed" not in tables:
            raise BrushcamError("--plot draws the speed table, which these options leave out")
        check_image_format(plot_path)
        check_output(plot_path, overwrite, [settings["mask"], footage])
        with require_extra("plot", "--plot"):
            from brushcam.benchmarks.plot import plot_frame_rates

    setup = _describe_setup(Stylizer(style or NO_STYLE, **settings))
    if baseline:
        setup["baseline"] = read_baseline_version(baseline)
    arguments = format_arguments({"style": style, **settings})
    factories = {_REFERENCE_NAME: _create_factory(arguments, "")}
    factories |= {f"{_REFERENCE_NAME} {options}": _create_factory(arguments, options) for options in extra_options}
    factories |= {name: load_peer(name) for name in peers}
    caption = "{machine}, {system}; brushcam {brushcam} on {backend}".format(**setup)
    print_status(caption + "; ONNX Runtime {onnxruntime}, OpenCV {opencv}".format(**setup))
    if baseline:
        print_status(f"the baseline is brushcam {setup['baseline']}")
        size = REFERENCE_SIZE if REFERENCE_SIZE in sizes else sizes[0]
        baseline_options = BaselineOptions(baseline, size, seconds, footage, fixed_footage)
        pending_tables = {"baseline": measure_baseline_table(baseline_options)}
    elif style_directory:
        content_paths = list_images(content_directory) if content_directory else []
        pending_tables = {"scores": measure_scores(factories, list_images(style_directory), content_paths, clip_paths)}
    else:
        options = TimingOptions(sizes, seconds, footage, include_baselines, settings["threads"], arguments)
        timing_tables = TimingTables(factories, setup["machine"], options)
        pending_tables = {name: _TIMING_TABLES[name](timing_tables) for name in tables}

    results = {}
    for name, pending_rows in pending_tables.items():
        rows = results[name] = list(pending_rows)
        if not as_json:
            click.echo(f"\n### {_TITLES[name]}")
            print_table(list(rows[0]), (list(row.values()) for row in rows), markdown=True)
    if plot_path:
        write_image(plot_path, plot_frame_rates(results["speed"], caption), overwrite)
    if as_json:
        print_json({"setup": setup | ({"torch": version("torch")} if "torch" in sys.modules else {}), **results})


def _check_baseline_options() -> None:
    context = click.get_current_context()
    for parameter in context.command.params:
        is_given = context.get_parameter_source(parameter.name or "") is ParameterSource.COMMANDLINE
        if is_given and parameter.name not in ("baseline", "sizes", "seconds", "footage", "fixed_footage", "as_json"):
            raise BrushcamError(f"--baseline compares the defaults, so it does not take {parameter.opts[-1]}")


def _describe_setup(stylizer: Stylizer) -> dict[str, str]:
    return {
        "machine": describe_machine(stylizer.model.runtime.device),
        "system": platform.system(),
        "brushcam": version("brushcam"),
        "backend": stylizer.running_on,
        "onnxruntime": onnxruntime.__version__,
        "opencv": cv2.__version__,
    }


def _create_factory(arguments: list[str], extra_options: str) -> StylizerFactory:
    """`extra_options` is parsed after `arguments`, and so overrides them."""
    parser = click.command("--also")(_style_option(_render_options(lambda style, settings: (style, settings))))
    with wrap_errors(f"--also {extra_options}", ValueError):
        style, settings = parser.main([*arguments, *shlex.split(extra_options)], standalone_mode=False)
    return lambda style_path: Stylizer(style or style_path, **settings)
