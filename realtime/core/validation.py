"""Checks of arguments that name the parameter and the value."""

import os
from numbers import Integral, Real
from typing import Any

import numpy as np

from brushcam.core.errors import InvalidArgumentError


def check_number(name: str, value: Any, minimum: float, maximum: float, is_integer: bool = False) -> Any:
    """Return `value` as an int or a float. Raises `InvalidArgumentError` if it is no number in range, or is NaN."""
    is_number = isinstance(value, Integral if is_integer else Real) and not isinstance(value, bool)
    if not (is_number and minimum <= value <= maximum):
        kind = "a whole number" if is_integer else "a number"
        raise InvalidArgumentError(f"{name} must be {kind} from {minimum:g} to {maximum:g}, not {value!r}", name)
    return int(value) if is_integer else float(value)


def check_boolean(name: str, value: Any) -> bool:
    """Return `value` as a bool. Raises `InvalidArgumentError` unless it is True, False, 0 or 1."""
    if not (isinstance(value, int | np.bool) and value in (0, 1)):
        raise InvalidArgumentError(f"{name} must be True or False, not {value!r:.60}", name)
    return bool(value)


def check_path(name: str, value: Any) -> None:
    """Raise `InvalidArgumentError` unless `value` is a nonempty str or path that the system can represent."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise InvalidArgumentError(f"{name} must be a path, not {' '.join(repr(value).split()):.60}", name)
