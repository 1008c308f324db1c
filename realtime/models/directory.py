"""Model directories: the bundled ones, and those that `brushcam export` and `brushcam train` write."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from brushcam.core.errors import BrushcamError, InvalidArgumentError, wrap_errors
from brushcam.core.files import PathLike, write_atomically
from brushcam.models.manifest import MANIFEST_FILE, PART_PATTERNS, Manifest, parse_manifest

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


def find_parts(directory: Path, patterns: Iterable[str] = PART_PATTERNS) -> dict[str, Path]:
    """Return the files that match `patterns`, by relative path. Those that macOS adds on other disks are not parts."""
    paths = (path for pattern in patterns for path in directory.glob(pattern) if not path.name.startswith("._"))
    return {path.relative_to(directory).as_posix(): path for path in paths}


def replace_parts(directory: Path, contents: Mapping[str, bytes], patterns: Iterable[str]) -> None:
    """Write `contents` in order, and delete any other file that matches `patterns`."""
    for name, content in contents.items():
        with wrap_errors(f"cannot write {directory / name}"):
            (directory / name).parent.mkdir(exist_ok=True)
        with write_atomically(directory / name, overwrite=True) as temporary_path:
            temporary_path.write_bytes(content)
    for name in find_parts(directory, patterns).keys() - contents.keys():
        (directory / name).unlink()


def read_manifest(model: PathLike) -> Manifest | None:
    """Return None for a directory that holds only weights. Raises `BrushcamError` if it holds no model."""
    directory = resolve_model_directory(model)
    if (directory / MANIFEST_FILE).is_file():
        return parse_manifest(directory, find_parts(directory))
    if find_weight_files(directory):
        return None
    raise BrushcamError(
        f"no model at {model}: give {', '.join(list_bundled_models())}, a directory from 'brushcam export' or "
        f"'brushcam train', or one with {' and '.join(PUBLISHED_FILES)}"
    )
