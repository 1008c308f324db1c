"""Identifying a file or a sequence by its contents, without reading all of a large one."""

import hashlib
from pathlib import Path

from brushcam.core.files import PathLike, get_local_path, is_url
from brushcam.media.sequence_pattern import parse_pattern

_BLOCK_COUNT = 16
_BLOCK_BYTES = 1 << 18


def hash_source(source: PathLike) -> bytes:
    """A URL is identified by its address. A pipe cannot be read twice, so all pipes share the empty hash."""
    if path := get_local_path(source):
        return hash_file(path) if path.is_file() or parse_pattern(path) else b""
    return hashlib.sha256(str(source).encode(errors="replace")).digest() if is_url(source) else b""


def _hash_sequence(files: dict[int, Path]) -> bytes:
    """Hash every file's number and size, and the contents of evenly spaced files."""
    digest = hashlib.sha256(repr([(number, path.stat().st_size) for number, path in files.items()]).encode())
    for path in list(files.values())[:: len(files) // _BLOCK_COUNT + 1]:
        digest.update(hash_file(path))
    return digest.digest()


def hash_file(path: Path) -> bytes:
    """Hash the size and evenly spaced blocks, which cover all of a file up to 4 MiB."""
    if pattern := parse_pattern(path):
        return _hash_sequence(pattern.find_files())
    size = path.stat().st_size
    digest = hashlib.sha256(size.to_bytes(8))
    with path.open("rb") as file:
        for offset in range(0, size, max(_BLOCK_BYTES, size // _BLOCK_COUNT)):
            file.seek(offset)
            digest.update(file.read(_BLOCK_BYTES))
    return digest.digest()
