"""Console output. Results go to standard output, and everything else to standard error."""

import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from traceback import TracebackException
from typing import Any

import click
from rich.box import MARKDOWN
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from brushcam.core.errors import BrushcamError, format_error, sanitize_text
from brushcam.pipeline.command_line import format_flag

# No markup, so that brackets in a file's name are printed literally.
console = Console(stderr=True, markup=False, emoji=False, highlight=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def print_status(text: str) -> None:
    console.print(sanitize_text(text), soft_wrap=True)


def replace_keywords(message: str) -> str:
    """Replace `overwrite=True` with `--overwrite`, and likewise `resume` and `keep_location`."""
    pattern = r"(?<=[ (])(overwrite|resume|keep_location)=True(?= )"
    return re.sub(pattern, lambda match: format_flag(match[1]), message)


def format_with_flags(error: BrushcamError, command: click.Command | None) -> str:
    """Return the message of `error`, followed by the options of `command` that are among its parameters."""
    message, options = replace_keywords(str(error)), command.params if command else []
    # The longest spelling is the one that the help leads with: --strength, not --alpha.
    main_flags = {flag: max(option.opts, key=len) for option in options for flag in option.opts}
    flags = [main_flags[flag] for flag in map(format_flag, error.parameters) if flag in main_flags]
    return f"{message} (see {', '.join(flags)})" if flags else message


def report_error(error: BaseException, message: str | None = None, command: click.Command | None = None) -> None:
    """Print one line: `message` or the error's own, with its notes and the flags of `command` that it names."""
    if message is None and isinstance(error, BrushcamError):
        message = format_with_flags(error, command)
    elif message is None:
        if os.environ.get("BRUSHCAM_DEBUG"):
            raise error
        advice = "try 'brushcam doctor'; BRUSHCAM_DEBUG=1 prints a traceback"
        message = f"{type(error).__name__}: {format_error(error)} ({advice})"
    notes = TracebackException.from_exception(error, limit=0).__notes__ or []
    print_status("brushcam: " + "; ".join([message, *map(replace_keywords, notes)]))


def print_json(result: object) -> None:
    click.echo(json.dumps(result))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], markdown: bool = False) -> None:
    table = Table(*header, box=MARKDOWN if markdown else None, pad_edge=markdown)
    for row in rows:
        table.add_row(*(sanitize_text(str(cell)) for cell in row))
    output = Console(markup=False, emoji=False, highlight=False)
    output.width = output.width if output.is_terminal and not markdown else 200
    output.print(table)


def print_rows(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print a Markdown table whose header is the rows' keys."""
    print_table(list(rows[0]), (list(row.values()) for row in rows), markdown=True)


def create_progress_bar() -> Progress:
    """Tasks take a `detail` field, shown after the percentage."""
    name, detail = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[detail]}"))
    columns = name, BarColumn(), TaskProgressColumn(), detail, TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_status(replace_keywords(record.getMessage()))


@contextmanager
def print_logs() -> Iterator[None]:
    """Print the records of the `brushcam` logger, from level INFO up."""
    logger = logging.getLogger("brushcam")
    handler = _ConsoleHandler()
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
