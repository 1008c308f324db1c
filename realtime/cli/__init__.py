"""The `brushcam` command. Every use of Click is in this package, and no other package imports it."""

import sys
from pkgutil import resolve_name
from typing import Any, NoReturn

import click

from brushcam.cli.console import print_logs, report_error
from brushcam.cli.interrupts import Interrupted, exit_on_interrupt, get_interrupt_status
from brushcam.core.allocator import share_heap
from brushcam.core.errors import BrushcamError, CancelledError

# command: module. Each is imported only when it is used, so that `doctor` runs even if a library is broken.
# `--help` lists them in this order.
_COMMAND_MODULES = {
    **{"demo": "live", "live": "live", "video": "render", "image": "render"},
    **{name: name for name in ("studio", "styles", "presets", "control", "tune", "export", "doctor")},
    **{"train": "train", "ablate": "train", "bench": "bench"},
}


class _RootGroup(click.Group):
    """Imports commands lazily, and converts each exception to one line on stderr and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = _COMMAND_MODULES.get(cmd_name)
        return resolve_name(f"brushcam.cli.{module}:{cmd_name}") if module else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CancelledError:
            raise
        except BrushcamError as error:
            report_error(error, command=self.get_command(ctx, ctx.invoked_subcommand or ""))
            return 1

    def main(self, *arguments: Any, **options: Any) -> NoReturn:
        with print_logs():
            sys.exit(self._run_command(*arguments, **options | {"standalone_mode": False}))

    def _run_command(self, *arguments: Any, **options: Any) -> int:
        try:
            return super().main(*arguments, **options) or 0
        except click.exceptions.NoArgsIsHelpError as error:
            click.echo(error.format_message())
            return 0
        except click.ClickException as error:
            report_error(error, error.format_message())
            return error.exit_code
        except (Interrupted, CancelledError) as error:
            report_error(error, "stopped")
            return get_interrupt_status()
        except Exception as error:
            report_error(error)
            return 1


@click.group(cls=_RootGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="brushcam")
def brushcam() -> None:
    """Stylize a camera or a video file in the style of any image. Start with: brushcam demo"""


def main() -> None:
    share_heap()
    with exit_on_interrupt():
        brushcam.main(prog_name="brushcam")
