"""`RecordingFile`: the file that a live recording is written to."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.files import check_output, commit_file, reserve_partial_path
from brushcam.media.reader import is_decodable

_PROBE_INTERVAL_SECONDS = 0.25


class RecordingFile:
    """Gives each recording its own file, which has the name `output_path` as early as is safe.

    A new name is used at once. An existing file is replaced when the recording first decodes, so that
    `output_path` is playable at every moment, even after a kill.
    """

    def __init__(self, output_path: Path, overwrite: bool) -> None:
        self._output_path = output_path
        self._overwrite = overwrite
        self._next_probe_time = 0.0
        check_output(output_path, overwrite)
        with wrap_errors(f"cannot write {output_path}"):
            try:
                output_path.touch(exist_ok=False)
                self.path = output_path
            except FileExistsError:
                self.path = reserve_partial_path(output_path)
            # Keeps the data reachable if another process replaces the name.
            self._handle = self.path.open("rb")

    def commit_if_decodable(self) -> None:
        """Call after each write."""
        if self.path == self._output_path or time.monotonic() < self._next_probe_time:
            return
        if is_decodable(self.path):
            self._next_probe_time = float("inf")
            with suppress(BrushcamError):  # Windows cannot rename an open file; `close` retries and reports
                self._commit_partial_file()
        else:
            self._next_probe_time = time.monotonic() + _PROBE_INTERVAL_SECONDS

    def close(self) -> None:
        """Call after the writer has closed. Raises `BrushcamError` unless a playable recording is at `output_path`."""
        with wrap_errors(f"cannot write {self._output_path}"), self._handle:
            if not (self.path.exists() and os.path.samestat(self.path.stat(), os.fstat(self._handle.fileno()))):
                copy_path = reserve_partial_path(self._output_path)
                with copy_path.open("wb") as copy:
                    shutil.copyfileobj(self._handle, copy)
                raise BrushcamError(f"{self.path} was replaced or moved while recording: the result is in {copy_path}")
        if not is_decodable(self.path):
            self.path.unlink()
            raise BrushcamError(f"cannot write {self._output_path}: the recording has no decodable frame")
        if self.path != self._output_path:
            try:
                self._commit_partial_file()
            except BrushcamError as error:
                error.add_note(f"the result is in {self.path}")
                raise

    def _commit_partial_file(self) -> None:
        commit_file(self.path, self._output_path, self._overwrite)
        self.path = self._output_path
