"""The options of `live` and `studio` that concern remote control."""

import functools
from collections.abc import Callable
from contextlib import ExitStack, suppress
from fractions import Fraction
from ipaddress import IPv4Address
from typing import Any, NamedTuple

import click

from brushcam.cli.console import print_status
from brushcam.cli.declarations import combine_options
from brushcam.cli.options import bpm_option, time_option
from brushcam.core.errors import require_extra
from brushcam.core.times import Time, TimeGrid
from brushcam.live.controller import LiveController
from brushcam.live.instances import HOST
from brushcam.styles.timeline import DEFAULT_FADE_SECONDS

_MAX_PORT = 65535


class RemoteOptions(NamedTuple):
    osc_address: tuple[IPv4Address, int] | None
    fade: Time
    grid: TimeGrid

    def apply_to(self, controller: LiveController, stack: ExitStack) -> None:
        """Set the fade and the tempo, and receive OSC until `stack` closes. Raises `BrushcamError`."""
        controller.settings.grid = self.grid
        controller.settings.set_default_fade(self.fade)
        if self.osc_address is None:
            return
        with require_extra("osc", "--osc"):
            from brushcam.live.osc_server import serve_osc
        host, port = self.osc_address
        port = stack.enter_context(serve_osc(controller, str(host), port))
        warning = "" if host.is_loopback else ": anyone who can reach it can change the video and record"
        print_status(f"receiving OSC on {host}:{port}{warning}")


def parse_osc_address(text: str) -> tuple[IPv4Address, int]:
    """Raises `ValueError`."""
    host, separator, port = text.rpartition(":")
    with suppress(ValueError):
        if 0 <= int(port) <= _MAX_PORT:
            return IPv4Address(host if separator else HOST), int(port)
    raise ValueError(f"{text!r} is not a port such as 9000, or an IPv4 address and a port such as 0.0.0.0:9000")


def remote_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--osc`, `--fade` and `--bpm` to a command that has `--fps`. It receives them as `remote`."""

    @functools.wraps(command)
    def run_command(osc: tuple[IPv4Address, int] | None, fade: Time, bpm: float | None, **arguments: Any) -> Any:
        grid = TimeGrid(bpm, frame_rate=Fraction(arguments["fps"]))
        return command(remote=RemoteOptions(osc, fade, grid), **arguments)

    osc_help = f"Receive OSC commands on this UDP port, by default on {HOST}."
    return combine_options(
        click.option("--osc", type=parse_osc_address, metavar="[ADDRESS:]PORT", help=osc_help),
        time_option("--fade", default=str(DEFAULT_FADE_SECONDS), help="How long each change takes. 0 is a cut."),
        bpm_option,
    )(run_command)
