"""`brushcam tune`."""

import logging
import shlex
from pathlib import Path

import click
import numpy as np

from brushcam.backends.devices import MAX_THREADS
from brushcam.backends.selection import describe_model
from brushcam.cli.console import create_progress_bar, json_option, print_json, print_status
from brushcam.cli.declarations import PATH, GroupedCommand, flag_option, path_option
from brushcam.cli.interrupts import defer_interrupt
from brushcam.cli.options import FiniteFloatRange, create_choice, overwrite_option
from brushcam.cli.training_options import (
    COUNT,
    choose_training_device,
    deit_option,
    device_option,
    seed_option,
    vgg_option,
)
from brushcam.core.errors import BrushcamError
from brushcam.core.files import check_output
from brushcam.core.frame import Size
from brushcam.engine.stylizer import Stylizer
from brushcam.imaging.resize import fit_size, get_size, letterbox_image, resize_image
from brushcam.media.images.files import IMAGE_SUFFIXES, read_artwork, write_image
from brushcam.models.archive import TUNED_SUFFIX
from brushcam.models.directory import DEFAULT_MODEL
from brushcam.models.vectors import MAX_STYLE_IMAGE_SIDE
from brushcam.pipeline.contact_sheet import draw_labeled_grid
from brushcam.styles.catalog import WORKS
from brushcam.styles.style import STYLE_IMAGE_SIDE, prepare_style_image
from brushcam.training.data.tuning_images import (
    PORTRAIT_NAME,
    list_tuning_contents,
    read_installed_image,
    read_user_images,
)
from brushcam.training.loss_weights import Emphasis

_PREVIEW_SIZE, _REFINED_PREVIEW_SIZE = (1280, 720), (1920, 1080)
_MIN_TEXTURED_SIDE = STYLE_IMAGE_SIDE // 4

logger = logging.getLogger(__name__)


@click.command(cls=GroupedCommand)
@click.argument("style_path", metavar="PAINTING", type=PATH)
@path_option("-o", "--output", help=f"By default the painting's name with {TUNED_SUFFIX}, here.")
@click.option("--minutes", type=FiniteFloatRange(0.01, 24 * 60), default=5.0, help="Of training.")
@click.option("--steps", "step_count", type=COUNT, help="Train for this many steps instead of for --minutes.")
@click.option(
    "--emphasis",
    type=create_choice(Emphasis),
    default="balanced",
    help="faithful keeps more of the scene and of faces; bolder gives more of the painting.",
)
@path_option("--photos", "content_path", metavar="DIR|VIDEO", help="Also train on these, such as your room.")
@flag_option("--revision", "with_refinement", help="Add a second network, for fine texture at 1080p.")
@seed_option
@vgg_option
@deit_option
@device_option
@click.option("--threads", "thread_count", type=click.IntRange(1, MAX_THREADS), help="By default, one for each core.")
@overwrite_option
@json_option
def tune(
    style_path: Path,
    output: Path | None,
    minutes: float,
    step_count: int | None,
    emphasis: Emphasis,
    content_path: Path | None,
    with_refinement: bool,
    seed: int,
    vgg: str,
    deit: str,
    device: str,
    thread_count: int | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Learn a style from one painting, and write a file to give to -s.

    A before-and-after image goes beside the file. Ctrl-C stops early and keeps the best so far.
    """
    if str(style_path) in WORKS and not style_path.exists():
        raise BrushcamError(f"the built-in styles have no images: to tune {style_path}, give a picture of it")
    output = output or Path(style_path.stem + TUNED_SUFFIX)
    preview_path = output.parent / f"{output.stem}-before-after.jpg"
    for path in (output, preview_path):
        check_output(path, overwrite, [style_path, content_path])
    if output.suffix.lower() in IMAGE_SUFFIXES:
        raise BrushcamError(f"a tuned style is not an image: give -o {output.with_suffix(TUNED_SUFFIX)}")
    style_image = _read_style_image(style_path)
    user_images = read_user_images(content_path) if content_path else []
    torch_device = choose_training_device(device, thread_count)
    from brushcam.export.exporter import export_tuned_style
    from brushcam.training.tuning import StyleTuner, TuningBudget

    tuner = StyleTuner(style_image, list_tuning_contents(user_images), torch_device, emphasis, vgg, deit, seed)
    progress_bar = create_progress_bar()
    task = progress_bar.add_task("Tuning", total=1, detail="")
    budget = TuningBudget(
        60 * minutes,
        step_count,
        lambda stage, fraction: progress_bar.update(task, description=stage, completed=fraction),
    )
    with defer_interrupt(lambda: setattr(budget, "is_stopped", True)):
        length = f"{step_count} steps" if step_count else f"{minutes:g} min"
        print_status(f"tuning for {length} on {torch_device}; Ctrl-C stops early and keeps the best so far")
        with progress_bar:
            vector, atlas_image, gain, refinement = tuner.tune_style(budget, with_refinement)
        if not (gain or refinement) and output.exists():
            raise BrushcamError(f"tuning ended before it improved the style, so {output} is kept: tune for longer")
        if not gain:
            logger.warning("tuning ended before it improved the style: give it more --minutes or --steps")
        if with_refinement and not refinement:
            logger.warning("there was too little time to train a revision network, so the file has none")
        print_status(f"{budget.step_count} steps lowered the style's validation loss by {gain:.1%}")
        result = {"improved": gain > 0, "revision": refinement is not None, "stopped_early": budget.is_stopped}
        export_tuned_style(describe_model(DEFAULT_MODEL), vector, atlas_image, refinement, output, overwrite)
        content = user_images[len(user_images) // 2] if user_images else read_installed_image(PORTRAIT_NAME)
        preview_size = _REFINED_PREVIEW_SIZE if refinement else _PREVIEW_SIZE
        preview = _draw_preview(content, style_image, output, preview_size, thread_count)
        write_image(preview_path, preview, overwrite)
    print_status(f"wrote {output} and {preview_path}; to use it: brushcam live -s {shlex.quote(str(output))}")
    if as_json:
        print_json(
            {
                "output": str(output),
                "preview": str(preview_path),
                **result,
                "steps": budget.step_count,
                "gain": round(gain, 4),
            }
        )


def _read_style_image(path: Path) -> np.ndarray:
    image = read_artwork(path, min_short_edge=MAX_STYLE_IMAGE_SIDE)
    if (image == image[0, 0]).all():
        raise BrushcamError(f"{path} is one color or fully transparent, so it has no style to learn")
    if min(get_size(image)) < _MIN_TEXTURED_SIDE:
        logger.warning("%s is only %dx%d, so its strokes will be blurred", path, *get_size(image))
    return image


def _draw_preview(
    content: np.ndarray, style_image: np.ndarray, tuned_path: Path, max_size: Size, thread_count: int | None
) -> np.ndarray:
    content = resize_image(content, fit_size(get_size(content), max_size))
    tiles = {"photo": content, "painting": letterbox_image(prepare_style_image(style_image), get_size(content))}
    tiles["before"], tiles["after"] = (
        Stylizer(style, device="cpu", threads=thread_count)(content) for style in (style_image, tuned_path)
    )
    return draw_labeled_grid(tiles, 2)
