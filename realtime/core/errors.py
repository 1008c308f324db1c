"""The exception hierarchy, and helpers that convert other exceptions to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class BrushcamError(Exception):
    """An error in the input or the environment. The message names the cause, so no traceback is needed.

    `parameters` are the names of the Python parameters to change. The CLI adds the matching flags.
    """

    def __init__(self, message: str = "", *parameters: str) -> None:
        super().__init__(message)
        self.parameters = parameters


class InvalidArgumentError(BrushcamError):
    """An argument has the wrong type or is out of range. The message names the parameter and the value."""


class OutputExistsError(BrushcamError):
    """The output exists, and `overwrite` is false."""


class DamagedSourceError(BrushcamError):
    """A video lacks frames. It is raised after every frame that decodes, so a retry gains nothing."""


class UnresumableError(BrushcamError):
    """A checkpoint cannot be continued, so the render must start again."""


class MissingDependencyError(BrushcamError):
    """The operation needs an extra that is not installed."""


class CancelledError(BrushcamError):
    """A `CancellationToken` stopped the work."""


def sanitize_text(text: str) -> str:
    """Replace the line breaks, terminal escapes and undecodable bytes that a file name may contain."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def format_error(error: BaseException) -> str:
    """An error's cause in one line, without the error number and file name that `OSError` and PyAV add."""
    match error.args:
        case int(), str(text), *_ if text:
            return " ".join(text.split())
    return " ".join(str(error).split()) or type(error).__name__


@contextmanager
def wrap_errors(context: str, *error_types: type[Exception]) -> Iterator[None]:
    """Convert `OSError` and `error_types` to a `BrushcamError` with the message 'context: cause'."""
    caught_types: tuple[type[Exception], ...] = (OSError, *error_types)
    try:
        yield
    except caught_types as error:
        raise BrushcamError(f"{context}: {format_error(error)}") from error


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Convert a failed import of a package in `extra` to `MissingDependencyError`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingDependencyError(f"{purpose} needs {error.name}: {format_extra_advice(extra)}") from error


def format_extra_advice(extra: str) -> str:
    return (
        f'add the [{extra}] extra: in the clone, run uv tool install --python 3.14 ".[{extra}]", listing any other '
        f'extras too (in a virtual environment: uv pip install ".[{extra}]")'
    )
