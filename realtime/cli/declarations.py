"""What every command declares its options with, and the sections of `--help`."""

from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path, readable=False)
flag_option = partial(click.option, is_flag=True)
path_option = partial(click.option, type=PATH)

# In the order that they are printed, after every option that is in none of them.
_SECTIONS = {
    "Style": "--style --weights --strength --texture --preserve-color --match-color --preset --save-preset",
    "Masks": "--mask --person-alpha --segmenter --matte",
    "Changes over time": "--at --timeline --fade --cycle --bpm --first-beat",
    "Sound": "--react --react-band --react-floor --mic --mic-delay --no-audio",
    "Parallel rendering": "--workers --cluster",
    "Advanced": "--size --steady --model --device --backend --precision --threads --seed --vgg --deit --batch --crop "
    "--rate --schedule --warmup --loss --reader-steps --merge --norm",
}


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *_SECTIONS)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                titles = (title for title, flags in _SECTIONS.items() if set(flags.split()) & set(option.opts))
                sections[next(titles, "Options")].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def combine_options(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda result, option: option(result), reversed(options), command)


def is_given(name: str) -> bool:
    """Return whether the current command line sets the parameter `name`, itself or through `--preset`."""
    return click.get_current_context().get_parameter_source(name) not in (None, ParameterSource.DEFAULT)
