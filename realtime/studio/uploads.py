"""Receiving a style or a media file from the page. The browser's file name never becomes part of a path."""

import asyncio
import secrets
import zipfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import inf
from pathlib import Path

from aiohttp import web

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.media.formats import VIDEO_SUFFIXES
from brushcam.models.archive import TUNED_SUFFIX, is_tuned_file
from brushcam.models.manifest import MANIFEST_FILE
from brushcam.models.vectors import ARCHIVE_ERRORS
from brushcam.studio.media_file import MEDIA_SUFFIXES

MAX_STYLE_MEGABYTES = 50
_BLOCK_BYTES = 2**20


@asynccontextmanager
async def receive_upload(
    request: web.Request, directory: Path, file_name: str, max_megabytes: float = inf
) -> AsyncIterator[Path]:
    """Stream the body to a new file in `directory`, which is deleted if the block fails. Errors name `file_name`."""
    suffix = Path(file_name).suffix.lower()
    # FFmpeg selects demuxers that open other files, such as HLS, by their suffix.
    path = directory / (secrets.token_hex(8) + (suffix if suffix in (*MEDIA_SUFFIXES, TUNED_SUFFIX) else ""))
    try:
        with wrap_errors(f"cannot store {path} in {directory.parent}"), path.open("xb") as file:
            async for block in request.content.iter_chunked(_BLOCK_BYTES):
                await asyncio.to_thread(file.write, block)
                if file.tell() > max_megabytes * 2**20:
                    text = f"that file is over the limit of {max_megabytes} MB"
                    raise web.HTTPRequestEntityTooLarge(max_megabytes * 2**20, file.tell(), text=text)
        yield path
    except BaseException as error:
        path.unlink(missing_ok=True)
        if isinstance(error, BrushcamError):
            raise BrushcamError(str(error).replace(str(path), file_name)) from error
        raise


def check_style_name(file_name: str) -> None:
    """Raise `BrushcamError` for a video. It precedes the upload, or a large one would be rejected for its size."""
    suffix = Path(file_name).suffix.lower()
    if suffix in VIDEO_SUFFIXES and suffix != ".gif":
        raise BrushcamError(f"{file_name} is a video, and a style is an image: drop it on the preview to open it")


def check_style_content(path: Path) -> None:
    """Raise `BrushcamError` for a ZIP archive, such as an office document, that is not a tuned file."""
    if path.suffix != TUNED_SUFFIX and is_tuned_file(path):
        with wrap_errors(f"{path} is not an image", *ARCHIVE_ERRORS), zipfile.ZipFile(path) as archive:
            if MANIFEST_FILE not in archive.namelist():
                raise BrushcamError(f"{path} is not an image or a {TUNED_SUFFIX} file, so it cannot be a style")
