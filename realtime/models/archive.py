"""Tuned files: a ZIP of a manifest with one style, and the step graphs that its vector runs on.

With its own graphs, a file keeps working whatever happens to the bundled model and to the networks' code.
"""

import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.files import write_atomically
from brushcam.models.manifest import MANIFEST_FILE, PART_PATTERNS, Manifest, parse_manifest
from brushcam.models.vectors import ARCHIVE_ERRORS

TUNED_SUFFIX = ".brush"
_SIGNATURE = b"PK\3\4"
_MAX_CONTENT_BYTES = 64 * 10**6


def is_tuned_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with wrap_errors(f"cannot read {path}"), path.open("rb") as file:
        return path.suffix.lower() == TUNED_SUFFIX or file.read(len(_SIGNATURE)) == _SIGNATURE


def read_tuned_file(path: Path) -> Manifest:
    """Return a manifest with one built-in vector. Raises `BrushcamError` if the file is damaged or newer."""
    with wrap_errors(f"{path} is damaged, or is not a tuned style", *ARCHIVE_ERRORS), zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if any(fnmatchcase(member.filename, pattern) for pattern in PART_PATTERNS)
        ]
        if sum(member.file_size for member in members) > _MAX_CONTENT_BYTES:
            raise ValueError(f"its content is over {_MAX_CONTENT_BYTES // 10**6} MB")
        parts = {member.filename: archive.read(member) for member in members}
        if MANIFEST_FILE not in parts:
            raise ValueError(f"it has no {MANIFEST_FILE}")
    manifest = parse_manifest(path, parts)
    if len(manifest.builtin_vectors) != 1:
        raise BrushcamError(f"{path} is not a tuned style: it holds {len(manifest.builtin_vectors)} styles")
    return manifest


def write_tuned_file(path: Path, manifest: Manifest, overwrite: bool) -> None:
    with (
        write_atomically(path, overwrite) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, content in manifest.serialize_parts().items():
            archive.writestr(name, content)
