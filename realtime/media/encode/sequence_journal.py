"""`SequenceJournal`: the hash of each file that a render has written, which tells them from anyone else's."""

import hashlib
import os
from pathlib import Path

from brushcam.core.errors import wrap_errors
from brushcam.media.sequence_pattern import SequencePattern


class SequenceJournal:
    """`path` has one line of NUMBER:SHA256 for each write to `pattern`. Methods raise `BrushcamError`."""

    def __init__(self, path: Path, pattern: SequencePattern) -> None:
        self._path, self._pattern = path, pattern
        with wrap_errors(f"cannot read {path}"):
            entries = path.read_text(errors="replace").split() if path.exists() else []
        self._entries, self._numbers = set(entries), {entry.partition(":")[0] for entry in entries}

    def append_file(self, number: int, data: bytes) -> None:
        """Call before the file gets its name."""
        with wrap_errors(f"cannot write {self._path}"), self._path.open("a") as file:
            print(f"\n{_format_entry(number, data)}", end="", file=file, flush=True)  # a torn line spoils no other
            os.fsync(file.fileno())

    def find_own_paths(self) -> set[Path]:
        """Return the files of earlier runs that are unchanged or empty."""
        files = {number: path for number, path in self._pattern.find_files().items() if str(number) in self._numbers}
        return {path for number, path in files.items() if self._is_intact(number) or not path.stat().st_size}

    def find_changed_path(self, frame_count: int) -> Path | None:
        """Return the first of the first `frame_count` files that is missing or is not as it was written."""
        numbers = sorted(int(number) for number in self._numbers if number.isdecimal())[:frame_count]
        paths = (self._pattern.format_path(number) for number in numbers if not self._is_intact(number))
        return self._path if len(numbers) < frame_count else next(paths, None)

    def _is_intact(self, number: int) -> bool:
        path = self._pattern.format_path(number)
        with wrap_errors(f"cannot read {path}"):
            return path.is_file() and _format_entry(number, path.read_bytes()) in self._entries


def _format_entry(number: int, data: bytes) -> str:
    return f"{number}:{hashlib.sha256(data).hexdigest()}"
