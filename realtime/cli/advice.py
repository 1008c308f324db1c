"""Adding the CLI's flags to library messages, which name Python parameters."""

import re

import click

from brushcam.core.errors import InvalidArgumentError
from brushcam.pipeline.command_line import format_flag

_BOOLEAN_KEYWORD = re.compile(r"(?<=[ (])([a-z_]+)=True(?= )")
# Messages use these as plain words more often than as parameters.
_GENERIC_WORDS = {"also", "at", "frame", "model", "output", "source", "style"}


def replace_keywords(message: str) -> str:
    """Replace `overwrite=True` with `--overwrite`, and likewise every other boolean keyword."""
    return _BOOLEAN_KEYWORD.sub(lambda match: format_flag(match[1]), message)


def format_with_flags(error: Exception, command: click.Command | None) -> str:
    """Return the message of `error`, followed by the options of `command` that it names."""
    message = replace_keywords(str(error))
    # Other errors have the form 'problem: advice', and only the advice names parameters.
    advice = message if isinstance(error, InvalidArgumentError) else message.rpartition(": ")[2]
    has_advice = isinstance(error, InvalidArgumentError) or ": " in message
    if command is None or not has_advice or "--" in advice:
        return message
    command_flags = {flag for parameter in command.params for flag in parameter.opts}
    words = dict.fromkeys(advice.replace(",", " ").split())
    flags = [format_flag(word) for word in words if word not in _GENERIC_WORDS and format_flag(word) in command_flags]
    return f"{message} (see {', '.join(flags)})" if flags else message
