"""Model directories: the bundled ones, and those that `brushcam export` and `brushcam train` write."""

import os
from pathlib import Path

from brushcam.core.errors import BrushcamError, InvalidArgumentError
from brushcam.core.files import PathLike
from brushcam.models.manifest import MANIFEST_FILE, PART_NAMES, Manifest, parse_manifest

DEFAULT_MODEL = "fast"
BUNDLED_DIRECTORY = Path(__file__).parents[1] / "weights"
WEIGHTS_FILE = "weights.safetensors"
PUBLISHED_FILES = ("vgg_normalised.pth", "decoder.pth")


def list_bundled_models() -> list[str]:
    return sorted(directory.name for directory in BUNDLED_DIRECTORY.iterdir())


def resolve_model_directory(model: PathLike) -> Path:
    """`model` is a bundled model's name or a directory."""
    if not isinstance(model, str | os.PathLike):
        raise InvalidArgumentError(f"model must be a name or a directory, not {model!r}", "model")
    return BUNDLED_DIRECTORY / model if model in list_bundled_models() else Path(model)


def find_weight_files(directory: Path) -> list[Path]:
    """Return brushcam's weights file, or else the paper's published pair, or else nothing."""
    candidates = ([directory / name for name in names] for names in ([WEIGHTS_FILE], PUBLISHED_FILES))
    return next((files for files in candidates if all(file.is_file() for file in files)), [])


def read_manifest(model: PathLike) -> Manifest | None:
    """Return None for a directory that holds only weights. Raises `BrushcamError` if it holds no model."""
    directory = resolve_model_directory(model)
    if (directory / MANIFEST_FILE).is_file():
        return parse_manifest(directory, {name: directory / name for name in PART_NAMES if (directory / name).exists()})
    if find_weight_files(directory):
        return None
    raise BrushcamError(
        f"no model at {model}: give {', '.join(list_bundled_models())}, a directory from 'brushcam export' or "
        f"'brushcam train', or one with {' and '.join(PUBLISHED_FILES)}"
    )
