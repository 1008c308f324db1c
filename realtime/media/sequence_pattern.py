"""The file names of a numbered image sequence, such as `frames/%04d.png`."""

import re
from dataclasses import dataclass
from pathlib import Path

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.files import PathLike, get_local_path
from brushcam.media.images.files import IMAGE_SUFFIXES

_FIELD = re.compile(r"%%|%(0?\d{0,2})d")
_UNSUPPORTED_SUFFIXES = (".dpx", ".tga", ".cin", ".dng")  # which compositors and cameras write as sequences


class LiteralPath(Path):
    """A path that is never a pattern, even before its file exists."""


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
        return self._select_files(self._list_numbers(), self.digit_count)

    def find_input_files(self) -> dict[int, Path]:
        """Like `find_files`, but raises `BrushcamError` if there is none, or another padding matches these and more."""
        numbers = self._list_numbers()
        files = self._select_files(numbers, self.digit_count)
        for digit_count in sorted({len(digits) if digits.startswith("0") else 1 for digits in numbers}):
            if set(files.values()) < set((others := self._select_files(numbers, digit_count)).values()):
                field = f"%0{digit_count}d" if digit_count > 1 else "%d"
                pattern = self.path.with_name(escape_pattern(self.prefix) + field + escape_pattern(self.suffix))
                raise BrushcamError(f"{self.path} matches {len(files)} of {len(others)} numbered files: use {pattern}")
        if not files:
            raise BrushcamError(f"no files match {self.path}")
        return files

    def _list_numbers(self) -> list[str]:
        """Return the digits in each file name that has the prefix and the suffix, whatever their padding."""
        expression = re.compile(f"{re.escape(self.prefix)}([0-9]+){re.escape(self.suffix)}")
        with wrap_errors(f"cannot read {self.path.parent}"):
            paths = self.path.parent.iterdir() if self.path.parent.is_dir() else ()
            return sorted((match[1] for path in paths if (match := expression.fullmatch(path.name))), key=int)

    def _select_files(self, numbers: list[str], digit_count: int) -> dict[int, Path]:
        selected = (digits for digits in numbers if digits == f"{int(digits):0{digit_count}}")
        return {int(digits): self.path.with_name(self.prefix + digits + self.suffix) for digits in selected}


def escape_pattern(text: str) -> str:
    return text.replace("%", "%%")


def parse_pattern(name: PathLike) -> SequencePattern | None:
    """Return None unless `name` is an image's, with `%d` or `%0Nd` in it. An existing file is never a pattern.

    In a pattern, `%%` is a percent sign. Raises `BrushcamError` for a sequence in an unsupported image format.
    """
    path = get_local_path(name)
    if isinstance(name, LiteralPath) or not (path and path.suffix.lower() in IMAGE_SUFFIXES + _UNSUPPORTED_SUFFIXES):
        return None
    fields = [match for match in _FIELD.finditer(path.name) if match[0] != "%%"]
    if not fields or path.exists():
        return None
    if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise BrushcamError(f"{path}: a sequence cannot be {path.suffix}: use PNG, TIFF or EXR")
    # The last field, but preferably not the start of a word, as in "100%dark".
    field = max(reversed(fields), key=lambda match: bool(match[1]) or not path.name[match.end()].isalpha())
    prefix, suffix = (text.replace("%%", "%") for text in (path.name[: field.start()], path.name[field.end() :]))
    return SequencePattern(path, prefix, int(field[1] or 1), suffix)


def expand_pattern(path: Path) -> list[Path]:
    """Return the existing files of a sequence, or `path` itself if it is not a pattern."""
    pattern = parse_pattern(path)
    return list(pattern.find_files().values()) if pattern else [path]
