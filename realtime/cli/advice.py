"""Adding the CLI's flags to library messages, which name Python parameters."""

import re

import click

from brushcam.core.errors import BrushcamError
from brushcam.pipeline.command_line import format_flag

_BOOLEAN_KEYWORD = re.compile(r"(?<=[ (])(overwrite|resume|keep_location)=True(?= )")


def replace_keywords(message: str) -> str:
    """Replace `overwrite=True` with `--overwrite`, and likewise `resume` and `keep_location`."""
    return _BOOLEAN_KEYWORD.sub(lambda match: format_flag(match[1]), message)


def format_with_flags(error: BrushcamError, command: click.Command | None) -> str:
    """Return the message of `error`, followed by the options of `command` that are among its parameters."""
    message = replace_keywords(str(error))
    command_flags = {flag for parameter in command.params for flag in parameter.opts} if command else set()
    flags = [flag for flag in map(format_flag, error.parameters) if flag in command_flags]
    return f"{message} (see {', '.join(flags)})" if flags else message
