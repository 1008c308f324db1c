"""The shell command that the page offers to copy."""

import shlex
from collections.abc import Mapping
from typing import Any

from brushcam.pipeline.command_line import format_arguments
from brushcam.studio.media_file import MediaFile
from brushcam.styles.serialization import omit_defaults
from brushcam.styles.settings import SOUND_SETTINGS

_PLACEHOLDER_INPUT = "IN.mp4"
_WEIGHT_DIGITS = 3


def format_command(values: Mapping[str, Any], file: MediaFile | None = None) -> str:
    """Return the POSIX command that applies `values`, which are keywords of `stylize_video`, to `file`.

    Settings at their defaults are omitted.
    """
    options = omit_defaults(values)
    if weights := options.get("weights"):
        options["weights"] = [round(weight, _WEIGHT_DIGITS) for weight in weights]
    is_image = file is not None and file.is_image
    if is_image:
        options = {name: value for name, value in options.items() if name not in ("steady", *SOUND_SETTINGS)}
    name = file.name if file else _PLACEHOLDER_INPUT
    input_argument = f"./{name}" if name.startswith("-") else name
    return shlex.join(["brushcam", "image" if is_image else "video", input_argument, *format_arguments(options)])
