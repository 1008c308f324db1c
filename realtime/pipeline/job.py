"""One input and its output."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RenderJob:
    source: Path | str  # a str only for a URL or standard input
    output: Path | str  # a str only for standard output
    creates_directory: bool = False  # whether a missing parent directory of `output` is created
