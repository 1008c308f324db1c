"""The options that change the render settings over time."""

import functools
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from brushcam.cli.declarations import combine_options, is_given, path_option
from brushcam.cli.options import create_stylizer_option
from brushcam.core.clock import parse_seconds
from brushcam.pipeline.cycle import CUTS
from brushcam.styles.keyframes import CHANGE_KEYS
from brushcam.styles.timeline import DEFAULT_FADE_SECONDS

_fade_option = click.option(
    "--fade",
    type=parse_seconds,
    metavar="TIME",
    help=f"How long each change takes. By default {DEFAULT_FADE_SECONDS} seconds, and 0 with --cycle cuts.",
)


def parse_cycle(text: str) -> str | float:
    """Raises `ValueError`."""
    try:
        return CUTS if text == CUTS else parse_seconds(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither '{CUTS}' nor a time such as 4 or 0:30") from None


def _parse_keyframe(timestamp: float, options: str) -> dict[str, Any]:
    lexer = shlex.shlex(options, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # a backslash separates Windows paths
    parser = click.Command("--at", add_help_option=False)
    combine_options(_fade_option, *map(create_stylizer_option, CHANGE_KEYS))(parser)
    try:
        context = parser.make_context("--at", list(lexer))
    except (click.UsageError, ValueError) as error:
        message = error.format_message() if isinstance(error, click.UsageError) else error
        if isinstance(error, click.BadOptionUsage) and options == error.option_name:
            message = f'quote OPTIONS as one argument, such as --at {timestamp:g} "{options} VALUE"'
        raise click.UsageError(f"--at {timestamp:g} {options!r}: {message}") from None
    with context:
        return {"at": timestamp} | {name: value for name, value in context.params.items() if is_given(name)}


def timeline_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--at`, `--timeline` and `--fade`. The command receives `timeline` and `fade`, for `set_timeline`."""

    @click.option(
        "--at",
        type=(parse_seconds, str),
        multiple=True,
        metavar="TIME OPTIONS",
        help='Change settings from that time of the source, such as --at 0:12 "-s udnie --strength 0.5". Repeatable.',
    )
    @path_option("--timeline", metavar="FILE", help="A TOML file of such changes.")
    @_fade_option
    @functools.wraps(command)
    def run_command(at: tuple[tuple[float, str], ...], timeline: Path | None, **arguments: Any) -> Any:
        if at and timeline:
            raise click.UsageError("--at and --timeline cannot be combined: put every keyframe in one of them")
        return command(timeline=timeline or [_parse_keyframe(*keyframe) for keyframe in at], **arguments)

    return run_command
