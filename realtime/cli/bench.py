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

from brushcam.benchmarks import StylizerFactory
from brushcam.benchmarks.baseline import measure_baseline_table, read_baseline_version
from brushcam.benchmarks.inputs import TimingOptions
from brushcam.benchmarks.machine import describe_machine
from brushcam.benchmarks.peers import load_peer
from brushcam.benchmarks.scores import measure_scores
from brushcam.benchmarks.timings import TimingTables
from brushcam.cli.console import json_option, print_json, print_rows, print_status
from brushcam.cli.declarations import GroupedCommand, flag_option, is_given, path_option
from brushcam.cli.options import FiniteFloatRange, overwrite_option, parse_size, stylizer_options
from brushcam.core.errors import BrushcamError, require_extra, wrap_errors
from brushcam.core.files import check_output
from brushcam.engine.stylizer import Stylizer
from brushcam.media.images.files import check_image_format, list_images, write_image
from brushcam.pipeline.command_line import format_arguments
from brushcam.styles.settings import SOUND_SETTINGS
from brushcam.styles.style import NO_STYLE

_SIZES = ["256x256", "512x512", "854x480", "1280x720", "1920x1080", "3840x2160"]
_TIMING_TITLES = {
    "speed": "Array to array",
    "stages": "Time by stage",
    "commands": "The commands",
    "features": "Features",
    "paper": "The paper's Table 1, in seconds per image",
}
_TITLES = {**_TIMING_TITLES, "baseline": "Against the baseline", "scores": "Quality and temporal consistency"}

_render_options = stylizer_options("style", "weights", *SOUND_SETTINGS)
_style_option = click.option("-s", "--style", help="Such as a tuned file. Scores are still against --paintings.")


@click.command(cls=GroupedCommand)
@click.option("--table", "tables", type=click.Choice(_TIMING_TITLES), multiple=True, help="By default, all.")
@click.option("--frame", "sizes", type=parse_size, multiple=True, metavar="WxH", default=_SIZES, help="Repeatable.")
@click.option("--seconds", type=FiniteFloatRange(0, 3600), default=2.0, help="For each stylizer at each size.")
@path_option("--footage", help="Time on this clip instead of the demo scene.")
@path_option("--baseline", metavar="PYTHON", help="Only compare with the brushcam that this interpreter has.")
@path_option("--fixed-footage", help="For --baseline, a clip from a fixed camera.")
@click.option("--also", multiple=True, metavar="OPTIONS", help='Also measure with these, such as "--precision fp32".')
@flag_option("--paper", "with_paper", help="Also time the paper's own network, up to 720p. Needs torch.")
@click.option("--peer", "peers", multiple=True, metavar="MODULE:FACTORY", help="Also measure another stylizer.")
@path_option("--paintings", "style_directory", help="Score quality and flicker with this directory of style images.")
@path_option("--photos", "content_directory", help="A directory of content images, paired with --paintings by order.")
@path_option("--clip", "clip_paths", multiple=True, help="A clip to measure flicker on. Repeatable.")
@path_option("--plot", "plot_path", help="Chart the frame rates in this image file. Needs the [plot] extra.")
@_style_option
@_render_options
@overwrite_option
@json_option
def bench(baseline: Path | None, plot_path: Path | None, settings: dict[str, Any], **options: Any) -> None:
    """Measure speed, or quality and temporal consistency. Prints Markdown tables."""
    _check_combination(click.get_current_context())
    if plot_path:
        check_image_format(plot_path)
        check_output(plot_path, options["overwrite"], [settings["mask"], options["footage"]])
        with require_extra("plot", "--plot"):
            from brushcam.benchmarks.plot import plot_frame_rates

    setup = _describe_setup(Stylizer(options["style"] or NO_STYLE, **settings))
    setup |= {"baseline": read_baseline_version(baseline)} if baseline else {}
    arguments = format_arguments({"style": options["style"], **settings})
    factories = {f"brushcam {extra}".strip(): _create_factory(arguments, extra) for extra in ("", *options["also"])}
    factories |= {name: load_peer(name) for name in options["peers"]}
    caption = "{machine}, {system}; brushcam {brushcam} on {backend}".format(**setup)
    print_status(caption + "; ONNX Runtime {onnxruntime}, OpenCV {opencv}".format(**setup))
    timing_options = TimingOptions(options["sizes"], options["seconds"], options["footage"])
    if baseline:
        print_status(f"the baseline is brushcam {setup['baseline']}")
        pending_tables = {"baseline": measure_baseline_table(baseline, timing_options, options["fixed_footage"])}
    elif options["style_directory"]:
        style_paths = list_images(options["style_directory"])
        content_paths = list_images(options["content_directory"]) if options["content_directory"] else []
        pending_tables = {"scores": measure_scores(factories, style_paths, content_paths, options["clip_paths"])}
    else:
        timing_tables = TimingTables(factories, timing_options, options["with_paper"])
        pending_tables = {
            "speed": timing_tables.measure_speed(),
            "stages": timing_tables.measure_stages(),
            "commands": timing_tables.measure_commands(arguments),
            "features": timing_tables.measure_features(arguments),
            "paper": timing_tables.measure_paper_table(setup["machine"]),
        }

    results = {}
    for name in dict.fromkeys(options["tables"] or pending_tables):
        results[name] = list(pending_tables[name])
        if not options["as_json"]:
            click.echo(f"\n### {_TITLES[name]}")
            print_rows(results[name])
    if plot_path:
        write_image(plot_path, plot_frame_rates(results["speed"], caption), options["overwrite"])
    if options["as_json"]:
        print_json({"setup": setup | ({"torch": version("torch")} if "torch" in sys.modules else {}), **results})


def _check_combination(context: click.Context) -> None:
    if is_given("style_directory") != (is_given("content_directory") or is_given("clip_paths")):
        raise BrushcamError("scoring needs --paintings, with --photos or --clip or both")
    if is_given("style_directory") and is_given("tables"):
        raise BrushcamError("--table is for speed, and --paintings for scores: give one or the other")
    if is_given("fixed_footage") and not is_given("baseline"):
        raise BrushcamError("--fixed-footage needs --baseline")
    baseline_names = "baseline", "sizes", "seconds", "footage", "fixed_footage", "as_json"
    for option in context.command.params:
        if is_given("baseline") and is_given(option.name) and option.name not in baseline_names:
            raise BrushcamError(f"--baseline compares the defaults, so it does not take {option.opts[-1]}")
    if is_given("plot_path") and (is_given("style_directory") or "speed" not in (context.params["tables"] or _TITLES)):
        raise BrushcamError("--plot draws the speed table, which these options leave out")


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
    parser = click.command("--also", cls=GroupedCommand)(
        _style_option(_render_options(lambda style, settings: (style, settings)))
    )
    with wrap_errors(f"--also {extra_options}", ValueError):
        style, settings = parser.main([*arguments, *shlex.split(extra_options)], standalone_mode=False)
    return lambda style_path: Stylizer(style or style_path, **settings)
