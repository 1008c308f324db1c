"""The fingerprint of each finished output, for resuming a batch."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from brushcam.core.directories import create_data_directory
from brushcam.core.errors import BrushcamError
from brushcam.core.files import PathLike
from brushcam.pipeline.checkpoint.fingerprint import Fingerprint, describe_differences, describe_source, hash_contents

_DATABASE_NAME = "outputs.sqlite"
# The table `outputs`, of release 0.2.0, has no settings and only a sample of each input, so it is never read.
_SCHEMA = "CREATE TABLE IF NOT EXISTS renders (output_hash, fingerprint, PRIMARY KEY (output_hash, fingerprint))"


def record_output(output: Path, fingerprint: Fingerprint) -> None:
    """The key is a hash of the contents, so that the record survives renaming and holds no file name."""
    _execute_statement("INSERT OR IGNORE INTO renders VALUES (?, ?)", output, json.dumps(fingerprint))


def find_mismatch(output: Path, fingerprint: Fingerprint) -> str | None:
    """Return why the existing `output` is not the result that `fingerprint` describes, or None if it is."""
    differences = [describe_differences(stored, fingerprint) for stored in _read_fingerprints(output)]
    return min(differences, key=len, default="its contents match no record of a finished run") or None


def is_output_of(output: Path, source: PathLike) -> bool:
    """Return whether `output` was made from `source`, with any settings."""
    digests = {stored["source"] for stored in _read_fingerprints(output)}
    return bool(digests) and any(describe_source(source, is_partial) in digests for is_partial in (True, False))


def _read_fingerprints(output: Path) -> list[Fingerprint]:
    rows = _execute_statement("SELECT fingerprint FROM renders WHERE output_hash = ?", output)
    return [json.loads(text) for (text,) in rows]


def _execute_statement(statement: str, output: Path, *parameters: str) -> list[tuple[str]]:
    """Errors give no rows, as a read-only home directory must not fail a job."""
    with (
        suppress(BrushcamError, OSError, sqlite3.Error),
        closing(sqlite3.connect(create_data_directory() / _DATABASE_NAME, autocommit=True)) as database,
    ):
        database.execute(_SCHEMA)
        return database.execute(statement, (hash_contents(output), *parameters)).fetchall()
    return []
