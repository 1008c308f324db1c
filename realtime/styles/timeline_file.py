"""Reading a timeline from a TOML file."""

import codecs
import os
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.files import expand_path
from brushcam.masks.modes import MASK_NAMES
from brushcam.styles.style import NO_STYLE

_MAX_FILE_BYTES = 1 << 24
_TOP_LEVEL_KEYS = ("fade", "bpm", "first_beat")


def read_timeline_file(path: Path, builtin_names: Collection[str]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return the entries and the top-level values, not yet validated. Paths are relative to the file.

    Raises `BrushcamError`.
    """
    with wrap_errors(f"cannot read the timeline {path}", ValueError, RecursionError), path.open("rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_FILE_BYTES >> 20} MiB")
        # Windows editors write a byte order mark, and PowerShell writes UTF-16.
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        document = tomllib.loads(data.decode("utf-16" if is_utf16 else "utf-8-sig"))
    if unknown_keys := document.keys() - {*_TOP_LEVEL_KEYS, "keyframe"}:
        expected = f"{', '.join(_TOP_LEVEL_KEYS)} or [[keyframe]]"
        raise BrushcamError(f"{path} has the unknown key {min(unknown_keys)!r:.60}: expected {expected}")
    entries = document.pop("keyframe", None)
    if not (entries and isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise BrushcamError(f"{path} has no [[keyframe]] tables")
    reserved_names = {"style": {*builtin_names, NO_STYLE}, "mask": set(MASK_NAMES)}
    for entry in entries:
        for key in entry.keys() & reserved_names.keys():
            entry[key] = _resolve_paths(entry[key], path.parent, reserved_names[key])
    return entries, document


def _resolve_paths(value: Any, directory: Path, reserved_names: Collection[str]) -> Any:
    if isinstance(value, list):
        return [_resolve_paths(item, directory, reserved_names) for item in value]
    if not isinstance(value, str) or value in reserved_names:
        return value
    path = directory / expand_path(value)
    is_bare_name = value == Path(value).stem  # such as a user style's
    return value if is_bare_name and not os.path.isfile(path) else path  # noqa: PTH113
