"""The options that change the render settings over time."""

import functools
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from brushcam.cli.declarations import GroupedCommand, combine_options, is_given, path_option
from brushcam.cli.options import bpm_option, create_stylizer_option, first_beat_option, time_option
from brushcam.cli.presets import preset_option
from brushcam.core.errors import InvalidArgumentError
from brushcam.core.times import Time, parse_time
from brushcam.pipeline.cycle import CUTS, Cycle, parse_cycle
from brushcam.styles.settings import CHANGE_KEYS
from brushcam.styles.timeline import DEFAULT_FADE_SECONDS

_fade_option = time_option(
    "--fade",
    help=f"How long each change takes. By default {DEFAULT_FADE_SECONDS} seconds, and 0 for a cycle of cuts or beats.",
)


def parse_cycle_option(text: str) -> Cycle:
    """Raises `ValueError`."""
    try:
        return parse_cycle(text)
    except InvalidArgumentError:
        raise ValueError(f"{text!r} is neither '{CUTS}' nor a time such as 4, 0:30, 12f or 4b") from None


def _parse_keyframe(time: Time, options: str) -> dict[str, Any]:
    label = time if isinstance(time, str) else f"{time:g}"
    lexer = shlex.shlex(options, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # a backslash separates Windows paths
    parser = GroupedCommand("--at", add_help_option=False)
    combine_options(_fade_option, preset_option, *map(create_stylizer_option, CHANGE_KEYS))(parser)
    try:
        context = parser.make_context("--at", list(lexer))
    except (click.UsageError, ValueError) as error:
        message = error.format_message() if isinstance(error, click.UsageError) else error
        if isinstance(error, click.BadOptionUsage) and options == error.option_name:
            message = f'quote OPTIONS as one argument, such as --at {label} "{options} VALUE"'
        raise click.UsageError(f"--at {label} {options!r}: {message}") from None
    with context:
        return {"at": time} | {name: value for name, value in context.params.items() if is_given(name)}


def timeline_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--at` and the options that are keywords of `Stylizer.set_timeline`. The command receives those keywords."""

    @click.option(
        "--at",
        type=(parse_time, str),
        multiple=True,
        metavar="TIME OPTIONS",
        help='Change settings from that time of the source, such as --at 0:12 "-s udnie --strength 0.5". Repeatable.',
    )
    @path_option("--timeline", metavar="FILE", help="A TOML file of such changes.")
    @_fade_option
    @bpm_option
    @first_beat_option
    @functools.wraps(command)
    def run_command(at: tuple[tuple[Time, str], ...], timeline: Path | None, **arguments: Any) -> Any:
        if at and timeline:
            raise click.UsageError("--at and --timeline cannot be combined: put every keyframe in one of them")
        return command(timeline=timeline or [_parse_keyframe(*keyframe) for keyframe in at], **arguments)

    return run_command
