"""Whether an existing output is the finished result of a job, for resuming a batch."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from brushcam.core.directories import create_data_directory
from brushcam.core.errors import BrushcamError
from brushcam.core.files import get_local_path
from brushcam.core.frame import Size
from brushcam.imaging.resize import get_size
from brushcam.media.formats import WRITABLE_SUFFIXES
from brushcam.media.images.animation import is_animation
from brushcam.media.images.files import read_image_with_alpha
from brushcam.media.integrity.truncation import is_truncated
from brushcam.media.reader import VideoReader
from brushcam.media.sequence_pattern import parse_pattern
from brushcam.pipeline.checkpoint.hashing import hash_file, hash_source

_DATABASE_NAME = "outputs.sqlite"
# The record is optional: a read-only home directory must not fail a job.
_DATABASE_ERRORS = (BrushcamError, OSError, sqlite3.Error)


def record_output(source: Path | str, output: Path) -> None:
    """Store hashes of the contents, so that the record survives renaming and holds no file names."""
    with suppress(*_DATABASE_ERRORS), _open_database() as database:
        database.execute("INSERT OR IGNORE INTO outputs VALUES (?, ?)", (hash_file(output), hash_source(source)))


def find_mismatch(source: Path | str, output: Path) -> str | None:
    """Return why the existing `output` is not the result for `source`, or None if it is."""
    is_sequence = parse_pattern(output) is not None
    if not is_sequence and not output.stat().st_size:
        return "it is empty"
    source_hashes = set()
    with suppress(*_DATABASE_ERRORS), _open_database() as database:
        rows = database.execute("SELECT source_hash FROM outputs WHERE output_hash = ?", (hash_file(output),))
        source_hashes = {source_hash for (source_hash,) in rows}
    if source_hashes:
        return None if hash_source(source) in source_hashes else "it was made from a different input"
    if is_sequence:
        return "its files are not those of a finished run"
    # An output from an earlier release or another machine has no record.
    is_image = output.suffix.lower() in WRITABLE_SUFFIXES and not is_animation(output)
    try:
        output_size = _read_frame_size(output, is_image)
    except BrushcamError:
        return "it cannot be decoded"
    if not is_image:
        with VideoReader(output) as reader:
            if is_truncated(output, reader.container.format.name):
                return "it is truncated"
    if (source_path := get_local_path(source)) and source_path.is_file():
        source_size = _read_frame_size(source_path, is_image)
        if output_size not in (source_size, tuple(edge + edge % 2 for edge in source_size)):
            return "its size is {}x{}, and the input's is {}x{}".format(*output_size, *source_size)
    return None


def _read_frame_size(path: Path, is_image: bool) -> Size:
    if is_image:
        return get_size(read_image_with_alpha(path))
    with VideoReader(path) as reader:
        return reader.size


@contextmanager
def _open_database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(create_data_directory() / _DATABASE_NAME)) as database, database:
        database.execute(
            "CREATE TABLE IF NOT EXISTS outputs (output_hash, source_hash, PRIMARY KEY (output_hash, source_hash))"
        )
        yield database
