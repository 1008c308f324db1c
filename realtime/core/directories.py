"""The user's data directory, which holds styles, presets, tokens and saved settings."""

from pathlib import Path

import platformdirs

from brushcam.core.errors import wrap_errors


def get_data_directory() -> Path:
    return platformdirs.user_data_path("brushcam", appauthor=False)


def create_data_directory(subdirectory: str = "") -> Path:
    """Return the data directory, which only its owner can access, or `subdirectory` in it. Raises `BrushcamError`."""
    directory = get_data_directory()
    with wrap_errors(f"cannot create {directory / subdirectory}"):
        directory.mkdir(0o700, parents=True, exist_ok=True)
        (directory / subdirectory).mkdir(exist_ok=True)
    return directory / subdirectory
