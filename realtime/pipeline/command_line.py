"""Python keywords as command-line arguments, for the CLI, the benchmarks and the studio's copied command."""

from collections.abc import Mapping
from typing import Any


def format_flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def format_arguments(options: Mapping[str, Any]) -> list[str]:
    """Return the unquoted arguments that mean `options`, which are keywords of `Stylizer` or `stylize_video`.

    None and False are omitted. A list of styles repeats `--style`, and weights are joined with commas.
    """
    arguments = []
    for keyword, value in options.items():
        flag = format_flag(keyword)
        if value is None or value is False:
            continue
        if value is True:
            arguments.append(flag)
        elif keyword == "weights":
            arguments.append(f"{flag}={','.join(map(str, value))}")
        elif isinstance(value, list | tuple):
            arguments += [f"{flag}={item}" for item in value]
        else:
            arguments.append(f"{flag}={value}")
    return arguments
