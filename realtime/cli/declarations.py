"""What every command declares its options with, and the sections of `--help`."""

import re
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

PATH = click.Path(path_type=Path, readable=False)
flag_option = partial(click.option, is_flag=True)
path_option = partial(click.option, type=PATH)

_NUMBER_PATTERN = re.compile(r"-?(\d+\.?\d*|\.\d+)")

# In the order that they are printed, after every option that is in none of them.
_SECTIONS = {
    "Style": "--style --weights --strength --texture --preserve-color --match-color --preset --save-preset",
    "Masks": "--mask --person-alpha --person-color --segmenter --matte",
    "Changes over time": "--at --timeline --fade --cycle --bpm --first-beat",
    "Sound": "--react --react-band --react-floor --mic --mic-delay --no-audio",
    "Parallel rendering": "--workers --cluster",
    "Advanced": "--size --steady --model --device --backend --precision --threads --seed --vgg --deit --batch --crop "
    "--rate --schedule --warmup --loss --reader-steps --merge --norm",
}


class AmountOption(click.Option):
    """In a `GroupedCommand`, it is 1 unless a number follows it, and `--no-` before its name makes it 0."""


class GroupedCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click's own optional value would take an input file that follows the option."""
        flags = {option.opts[0] for option in self.params if isinstance(option, AmountOption)}
        for index, (argument, following) in enumerate(pairwise([*args, ""])):
            if argument == "--":
                break
            if argument in flags and not _NUMBER_PATTERN.fullmatch(following):
                args[index] = f"{argument}=1"
            elif argument.startswith("--no-") and (flag := argument.replace("no-", "", 1)) in flags:
                args[index] = f"{flag}=0"
        return super().parse_args(ctx, args)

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
