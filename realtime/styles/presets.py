"""Presets: named render settings, each stored as a JSON file in the user's data directory."""

import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from brushcam.core.directories import create_data_directory, get_data_directory
from brushcam.core.errors import BrushcamError, InvalidArgumentError, OutputExistsError, wrap_errors
from brushcam.core.files import OVERWRITE_ADVICE, write_atomically
from brushcam.core.versions import check_format_version
from brushcam.styles.library import list_user_styles
from brushcam.styles.names import MAX_NAME_LENGTH, fold_name, split_words
from brushcam.styles.serialization import SettingsOwner, serialize_settings, validate_settings

FORMAT_VERSION = 1
_DIRECTORY_NAME = "presets"
_SUFFIX = ".json"
_WINDOWS_DEVICE_PATTERN = re.compile(r"con|prn|aux|nul|(com|lpt)\d")


def list_presets() -> list[str]:
    """Return the names of the stored presets, sorted."""
    return sorted(_list_preset_files())


def load_preset(name: str) -> dict[str, Any]:
    """Return every render setting of a preset, as keywords of `Stylizer`. Raises `BrushcamError`."""
    settings = _read_preset(_find_preset(name))
    user_styles = list_user_styles()
    # A file in the working directory would shadow the user style of the same name.
    settings["style"] = [
        str(user_styles.get(style, style)) if os.path.isfile(style) else style  # noqa: PTH113
        for style in settings["style"]
    ]
    return settings


def omit_overridden(preset: Mapping[str, Any], given_keys: Collection[str]) -> dict[str, Any]:
    """Return the settings of `preset` that `given_keys` leave in effect. Its weights belong to its own styles."""
    omitted_keys = {*given_keys, *(["weights"] if "style" in given_keys else [])}
    return {key: value for key, value in preset.items() if key not in omitted_keys}


def save_preset(name: str, stylizer: SettingsOwner, *, overwrite: bool = False) -> None:
    """Store the render settings of a `Stylizer`. Raises `BrushcamError`, also for a style or mask that is an array."""
    write_preset(name, serialize_settings(stylizer), overwrite)


def write_preset(
    name: str, settings: Mapping[str, Any], overwrite: bool = False, advice: str = OVERWRITE_ADVICE
) -> None:
    """`settings` are as `serialize_settings` returns them.

    Raises `OutputExistsError` with `advice` if the preset exists with other settings and `overwrite` is false.
    """
    path = get_preset_path(name)
    settings = validate_settings(settings)
    if path.exists() and not overwrite:
        with suppress(BrushcamError):
            if _read_preset(path) == settings:
                return
        raise OutputExistsError(f"the preset {path.stem} already exists with other settings: {advice}")
    create_data_directory(_DIRECTORY_NAME)
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_text(json.dumps({"version": FORMAT_VERSION, "settings": settings}, indent=2) + "\n")


def delete_preset(name: str) -> None:
    """Raises `BrushcamError` if there is no such preset."""
    path = _find_preset(name)
    with wrap_errors(f"cannot delete {path}"):
        path.unlink()


def read_presets() -> dict[str, dict[str, Any]]:
    """Return the stored settings of each readable preset, by name."""
    presets = {}
    for name, path in sorted(_list_preset_files().items()):
        with suppress(BrushcamError):
            presets[name] = _read_preset(path)
    return presets


def rename_preset_style(old_name: str, new_name: str) -> None:
    """Update every readable preset that uses a renamed user style. Raises `BrushcamError` if a write fails."""
    for name, settings in read_presets().items():
        if old_name in settings["style"]:
            styles = [new_name if style == old_name else style for style in settings["style"]]
            write_preset(name, settings | {"style": styles}, overwrite=True)


def get_preset_path(name: str) -> Path:
    """Names are case-insensitive, as some file systems are. Raises `InvalidArgumentError` for an invalid one."""
    stem = fold_name(name) if isinstance(name, str) else ""
    if not _is_valid_name(stem):
        raise InvalidArgumentError(
            f"a preset's name must be 1 to {MAX_NAME_LENGTH} letters, digits, dashes, underscores and spaces, "
            f"not {name!r:.60}"
        )
    if _WINDOWS_DEVICE_PATTERN.fullmatch(stem):
        raise InvalidArgumentError(f"a preset's name cannot be {name!r}, which is a device on Windows")
    return _list_preset_files().get(stem, get_data_directory() / _DIRECTORY_NAME / (stem + _SUFFIX))


def _is_valid_name(name: str) -> bool:
    words = re.split("[ _-]+", name)
    has_only_words = all(split_words(word) == [word] for word in words if word)
    return has_only_words and 0 < len(name) <= MAX_NAME_LENGTH and name == name.strip(" -")


def _list_preset_files() -> dict[str, Path]:
    """A file that was copied in may have any case. Of two with one name, the one that brushcam would write counts."""
    files = (get_data_directory() / _DIRECTORY_NAME).glob(f"*{_SUFFIX}", case_sensitive=False)
    sorted_files = sorted(files, key=lambda file: (file.name == fold_name(file.name), file))
    return {name: file for file in sorted_files if _is_valid_name(name := fold_name(file.stem))}


def _find_preset(name: str) -> Path:
    path = get_preset_path(name)
    if not path.is_file():
        names = list_presets()
        advice = f"the presets are {', '.join(names)}" if names else "none has been saved"
        raise BrushcamError(f"there is no preset called {name}; {advice}")
    return path


def _read_preset(path: Path) -> dict[str, Any]:
    with wrap_errors(f"cannot read the preset {path}", ValueError, TypeError, RecursionError, InvalidArgumentError):
        document = json.loads(path.read_bytes())
        if not (isinstance(document, dict) and isinstance(document.get("version"), int)):
            raise ValueError("expected an object with a version and settings")
        check_format_version(path, document["version"], FORMAT_VERSION)
        return validate_settings(document.get("settings"))
