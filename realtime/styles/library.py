"""`StyleLibrary`: the styles that have a name, built in or in the user's data directory.

A user style is stored as an image or a tuned file, because a vector is valid only for the model that encoded it.
"""

import filecmp
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, count
from math import sqrt
from pathlib import Path

import numpy as np
from PIL import Image

from brushcam.core.directories import create_data_directory, get_data_directory
from brushcam.core.errors import BrushcamError, InvalidArgumentError, wrap_errors
from brushcam.core.files import is_partial, write_atomically
from brushcam.imaging.resize import get_size, resize_image, scale_size
from brushcam.media.images.files import IMAGE_SUFFIXES, read_artwork, read_image, write_image
from brushcam.models.archive import TUNED_SUFFIX, is_tuned_file
from brushcam.styles.names import MAX_NAME_LENGTH, fold_name, split_words
from brushcam.styles.style import NO_STYLE, Style

_MAX_STORED_SIDE = 2048  # of a square; any shape of that area is stored unscaled
_FALLBACK_NAME = "image"


def list_user_styles() -> dict[str, Path]:
    """Return each user style's file by name. A tuned file takes precedence over an image of the same name."""
    return {file.stem: file for file in _list_style_files()}


class StyleLibrary:
    """Lists, stores, renames and removes styles without loading any. Every call reads the directory again."""

    def __init__(self, builtin_names: Iterable[str]) -> None:
        self._builtin_names = list(builtin_names)

    def list_sources(self) -> dict[str, str | Path]:
        """Return what `Stylizer.load_style` takes for each name, with the built-in styles first.

        A user style is given by its path, because a file in the working directory would shadow its name.
        """
        sources: dict[str, str | Path] = {name: name for name in self._builtin_names}
        for name, path in list_user_styles().items():
            sources.setdefault(name, path)
        return sources

    def get_source(self, name: str) -> str | Path:
        """Return the entry of `list_sources`, or `name` if there is none."""
        return self.list_sources().get(name, name)

    def find_source(self, style: Style) -> str | Path | None:
        """Return the entry of `list_sources` that `style` was loaded from, if any."""
        source = self.list_sources().get(style.name)
        expected_files = (source.resolve(),) if isinstance(source, Path) else ()
        return source if style.files == expected_files else None

    def list_user_files(self) -> dict[str, Path]:
        """Return the entries of `list_sources` that are not built in."""
        return {name: source for name, source in self.list_sources().items() if isinstance(source, Path)}

    def add_style(self, file: Path, file_name: str) -> str:
        """Store a copy of an image or a tuned file, and return its name. Raises `BrushcamError`.

        The name is the words of `file_name`, with a number if they are in use. If a user style has the same
        content, nothing is stored and its name is returned.
        """
        image = None if is_tuned_file(file) else _read_image_to_store(file)
        for name, stored_file in self.list_user_files().items():
            if _has_same_content(stored_file, file, image):
                return name
        stem = _normalize_name(Path(file_name).stem) or _FALLBACK_NAME
        candidates = chain([stem], (f"{stem}-{index}" for index in count(2)))
        used_names = self._list_used_names()
        name = next(name for name in candidates if name not in used_names)
        directory = create_data_directory("styles")
        if image is None:
            with write_atomically(directory / (name + TUNED_SUFFIX), overwrite=False) as temporary_path:
                temporary_path.write_bytes(file.read_bytes())
        else:
            write_image(directory / f"{name}.png", image)
        return name

    def rename_style(self, name: str, new_name: str) -> str:
        """Rename a user style to the words of `new_name`, and return the result. Raises `BrushcamError`."""
        files = self._find_user_files(name)
        stem = _normalize_name(new_name)
        if not stem:
            raise InvalidArgumentError(f"a style's name needs a letter or a digit, and {new_name!r} has none")
        if stem in self._list_used_names(excluded_name=name):
            raise InvalidArgumentError(f"there is already a style called {stem}")
        with wrap_errors(f"cannot rename {name}"):
            for file in files:
                file.rename(file.with_stem(stem))
        return stem

    def remove_style(self, name: str) -> None:
        """Delete a user style's files. Raises `BrushcamError`."""
        with wrap_errors(f"cannot remove {name}"):
            for file in self._find_user_files(name):
                file.unlink()

    def _find_user_files(self, name: str) -> list[Path]:
        """Include the files that another takes precedence over, or the name would then refer to one of those."""
        if name not in self.list_user_files():
            raise InvalidArgumentError(f"there is no user style called {name}")
        return [file for file in _list_style_files() if file.stem == name]

    def _list_used_names(self, excluded_name: str | None = None) -> set[str]:
        return {NO_STYLE, *(fold_name(name) for name in self.list_sources() if name != excluded_name)}


def _list_style_files() -> list[Path]:
    files = (get_data_directory() / "styles").glob("[!.]*")
    sorted_files = sorted(files, key=lambda file: (file.stem, file.suffix == TUNED_SUFFIX, file))
    suffixes = (*IMAGE_SUFFIXES, TUNED_SUFFIX)
    return [file for file in sorted_files if file.suffix.lower() in suffixes and not is_partial(file)]


def _normalize_name(text: str) -> str:
    return "-".join(split_words(fold_name(text)))[:MAX_NAME_LENGTH]


def _read_image_to_store(file: Path) -> np.ndarray:
    image = read_artwork(file, min_short_edge=_MAX_STORED_SIDE)
    width, height = get_size(image)
    scale = min(1, _MAX_STORED_SIDE / sqrt(width * height))
    return resize_image(image, scale_size((width, height), scale))


def _has_same_content(stored_file: Path, file: Path, image: np.ndarray | None) -> bool:
    """`image` is what would be stored for `file`. A damaged `stored_file` matches no image."""
    with suppress(BrushcamError, OSError, Image.DecompressionBombError):
        if filecmp.cmp(stored_file, file, shallow=False):
            return True
        if image is not None:
            with Image.open(stored_file, formats=["PNG"]) as header:  # so that only a PNG of that size is decoded
                return header.size == get_size(image) and np.array_equal(read_image(stored_file), image)
    return False
