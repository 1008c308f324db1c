"""Running the CLI in this process."""

from subprocess import CompletedProcess

from click.testing import CliRunner

from brushcam.cli import brushcam


def invoke_cli(*arguments):
    """Return what `run_cli` would, without starting a process."""
    result = CliRunner().invoke(brushcam, [str(argument) for argument in arguments], catch_exceptions=False)
    return CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)
