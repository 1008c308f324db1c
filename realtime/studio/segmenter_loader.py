"""`SegmenterLoader`: gets the person segmentation model for the page, without blocking its other commands."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from brushcam.core.errors import BrushcamError, format_error
from brushcam.masks import model_file
from brushcam.masks.segmenter import PersonSegmenter


class SegmenterLoader:
    """Any thread may call it. `show_notice` receives the error of a deferred command."""

    def __init__(self, segmenter: PersonSegmenter, show_notice: Callable[[str], None]) -> None:
        self._segmenter = segmenter
        self._show_notice = show_notice
        self._commands: list[Callable[[], None]] = []  # that wait for the model
        self._download: threading.Thread | None = None
        self._error_message: str | None = None

    def get_state(self) -> dict[str, str | None] | None:
        """Return None unless a command is waiting. `error` is None during the download."""
        return {"url": model_file.MODEL_URL, "error": self._error_message} if self._commands else None

    def run_with_model(self, command: Callable[[], None]) -> None:
        """Run `command` now if the model is on this machine, or else once it is downloaded or supplied."""
        if not self._segmenter.model_bytes:
            with suppress(BrushcamError):
                self._segmenter.load_model(model_file.read_model_file(model_file.get_cache_path()))
        if self._segmenter.model_bytes:
            command()
            return
        self._commands.append(command)
        if self._download is None or self._error_message:
            self._error_message = None
            self._download = threading.Thread(target=self._download_model, daemon=True)
            self._download.start()

    def supply_model(self, path: Path) -> None:
        """Cache and use a copy of the model. Raises `BrushcamError` for any other file."""
        self._segmenter.load_model(model_file.cache_model(model_file.read_model_file(path)))
        self._run_commands()

    def discard_commands(self) -> None:
        self._commands = []

    def _download_model(self) -> None:
        try:
            self._segmenter.load_model()
        except BrushcamError as error:
            self._error_message = format_error(error.__cause__ or error)
        else:
            self._run_commands()

    def _run_commands(self) -> None:
        commands, self._commands = self._commands, []
        for command in commands:
            try:
                command()
            except BrushcamError as error:
                self._show_notice(format_error(error))
