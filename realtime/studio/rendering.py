"""`FileRenderer`: stylizes the open file into the output directory, on its own thread."""

import logging
import re
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from brushcam.core.cancellation import CancellationToken, block_forced_exit
from brushcam.core.errors import BrushcamError, CancelledError, format_error, wrap_errors
from brushcam.core.files import is_partial, reserve_path
from brushcam.engine.stylizer import Stylizer
from brushcam.pipeline.batch.planning import choose_video_suffix
from brushcam.pipeline.image import stylize_image
from brushcam.pipeline.progress import VideoProgress
from brushcam.pipeline.video import stylize_video
from brushcam.studio.media_file import MediaFile

_MAX_STEM_BYTES = 200
_UNPORTABLE_CHARACTERS = re.compile(r'^[.\s]+|[<>:"/\\|?*%]')

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RenderStatus:
    phase: Literal["running", "cancelling", "finished", "cancelled", "failed"]
    fraction: float | None = None  # None while it is unknown
    remaining_seconds: int | None = None
    output_name: str | None = None  # of a failed render, the part that was finished
    error_message: str | None = None


class FileRenderer:
    """Runs one render at a time, in a hidden directory that is always deleted, so that cancelling leaves no file."""

    def __init__(self, output_directory: Path) -> None:
        self.saved_paths: list[Path] = []
        self._output_directory = output_directory
        self._status: RenderStatus | None = None
        self._lock = threading.Lock()
        self._token = CancellationToken()
        self._thread: threading.Thread | None = None

    @property
    def status(self) -> RenderStatus | None:
        """Of the latest render."""
        return RenderStatus("cancelling") if self._token.is_cancelled and self.is_running else self._status

    def start_render(self, file: MediaFile, create_stylizer: Callable[[], Stylizer], mirror: bool) -> None:
        """Return at once; `status` has the result. Raises `BrushcamError` if a render is running."""
        with self._lock:
            if self.is_running:
                raise BrushcamError("a render is already running: cancel it first")
            self._token = CancellationToken()
            self._status = RenderStatus("running")
            self._thread = threading.Thread(target=self._run_render, args=[file, create_stylizer, mirror])
            self._thread.start()

    def cancel_render(self) -> None:
        self._token.cancel()

    def clear_status(self, keep_failure: bool = False) -> None:
        """Forget a render that has ended."""
        with self._lock:
            if self._status and not self.is_running and not (keep_failure and self._status.phase == "failed"):
                self._status = None

    def close(self) -> None:
        """Cancel any render, and wait until its files are deleted."""
        self.cancel_render()
        if self._thread:
            with block_forced_exit():
                self._thread.join()

    @property
    def is_running(self) -> bool:
        return (status := self._status) is not None and status.phase == "running"

    def _run_render(self, file: MediaFile, create_stylizer: Callable[[], Stylizer], mirror: bool) -> None:
        saved_count = len(self.saved_paths)
        try:
            with (
                wrap_errors(f"cannot write in {self._output_directory}"),
                tempfile.TemporaryDirectory(prefix=".brushcam-render-", dir=self._output_directory) as directory,
            ):
                self._write_output(file, create_stylizer(), mirror, Path(directory))
            status = RenderStatus("finished", 1.0)
        except CancelledError:
            status = RenderStatus("cancelled")
        except Exception as error:
            status = RenderStatus("failed", error_message=format_error(error).replace(str(file.path), file.name))
            logger.warning("%s", status.error_message)
        has_output = len(self.saved_paths) > saved_count
        self._status = replace(status, output_name=self.saved_paths[-1].name if has_output else None)

    def _write_output(self, file: MediaFile, stylizer: Stylizer, mirror: bool, directory: Path) -> None:
        stem = _create_stem(file, stylizer.style.name)
        suffix = _choose_suffix(file)
        path = directory / f"render{suffix}"
        try:
            if file.is_image:
                stylize_image(file.path, path, stylizer, mirror=mirror)
            else:
                stylize_video(file.path, path, stylizer, mirror=mirror, progress=self._set_progress, token=self._token)
        except Exception:
            self._token.raise_if_cancelled()
            for partial_path in filter(is_partial, directory.glob(f"*{suffix}")):
                self._move_output(partial_path, f"{stem}.partial{suffix}")
            raise
        self._token.raise_if_cancelled()
        self._move_output(path, stem + suffix)

    def _move_output(self, path: Path, name: str) -> None:
        output_path = path.replace(reserve_path(self._output_directory / name))
        logger.info("saved %s", output_path)
        self.saved_paths.append(output_path)

    def _set_progress(self, progress: VideoProgress) -> None:
        fraction = progress.fraction
        remaining_seconds = round(progress.seconds * (1 - fraction) / fraction) if fraction else None
        self._status = RenderStatus("running", fraction, remaining_seconds)


def _create_stem(file: MediaFile, style_name: str) -> str:
    stem = _UNPORTABLE_CHARACTERS.sub("_", f"{Path(file.name).stem}-{style_name}")
    return stem.encode(errors="ignore")[:_MAX_STEM_BYTES].decode(errors="ignore")


def _choose_suffix(file: MediaFile) -> str:
    """An image becomes a JPEG or a PNG, which every browser displays."""
    if file.is_image:
        return ".jpg" if file.path.suffix.lower() in (".jpg", ".jpeg") else ".png"
    return choose_video_suffix(file.path, None)
