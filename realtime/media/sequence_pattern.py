"""The file names of a numbered image sequence, such as `frames/%04d.png`."""

import re
from dataclasses import dataclass
from pathlib import Path

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.files import PathLike, get_local_path
from brushcam.media.images.files import IMAGE_SUFFIXES

_PATTERN = re.compile(r"(.*)%(0?[1-9])?d(.*)", re.DOTALL)
_UNSUPPORTED_SUFFIXES = (".exr", ".dpx", ".tga", ".cin", ".dng")  # which compositors and cameras write as sequences


@dataclass(frozen=True)
class SequencePattern:
    path: Path
    prefix: str
    digit_count: int  # the minimum; shorter numbers are padded with zeros
    suffix: str

    def format_path(self, number: int) -> Path:
        return self.path.with_name(f"{self.prefix}{number:0{self.digit_count}}{self.suffix}")

    def find_files(self) -> dict[int, Path]:
        """Return the existing files by number, in ascending order."""
        if not self.path.parent.is_dir():
            return {}
        expression = re.compile(f"{re.escape(self.prefix)}([0-9]+){re.escape(self.suffix)}")
        with wrap_errors(f"cannot read {self.path.parent}"):
            files = [
                (int(match[1]), path)
                for path in self.path.parent.iterdir()
                if (match := expression.fullmatch(path.name))
            ]
        return {number: path for number, path in sorted(files) if path == self.format_path(number)}


def parse_pattern(name: PathLike) -> SequencePattern | None:
    """Return None unless `name` is an image's, with `%d` or `%0Nd` in it. An existing file is never a pattern.

    Raises `BrushcamError` for a sequence in an unsupported image format.
    """
    path = get_local_path(name)
    if not (path and path.suffix.lower() in IMAGE_SUFFIXES + _UNSUPPORTED_SUFFIXES):
        return None
    with wrap_errors(f"cannot read {path}"):
        if not (match := _PATTERN.fullmatch(path.name)) or path.exists():
            return None
    if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise BrushcamError(f"{path}: a sequence cannot be {path.suffix}: use PNG or TIFF")
    return SequencePattern(path, match[1], int(match[2] or 1), match[3])


def expand_pattern(path: Path) -> list[Path]:
    """Return the existing files of a sequence, or `path` itself if it is not a pattern."""
    pattern = parse_pattern(path)
    return list(pattern.find_files().values()) if pattern else [path]
