"""Named style vectors, stored as a NumPy archive of float16 arrays."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from brushcam.core.errors import wrap_errors

VECTORS_FILE = "vectors.npz"
IDENTITY_NAME = "none"  # the vector of strength 0
ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class StoredVectors(Mapping[str, np.ndarray]):
    """The built-in styles' vectors in float32. Each is read on first use, because together they are 20 MB."""

    def __init__(self, source: Path | bytes, label: object) -> None:
        self._error_prefix = f"{label} is damaged"
        with wrap_errors(self._error_prefix, *ARCHIVE_ERRORS):
            self._source = source
            with self._open_archive() as archive:
                self._names = [name for name in archive.files if name != IDENTITY_NAME]
        self._cache: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return self.read_vector(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def read_vector(self, name: str) -> np.ndarray:
        if name not in self._cache:
            with wrap_errors(self._error_prefix, KeyError, *ARCHIVE_ERRORS), self._open_archive() as archive:
                self._cache[name] = archive[name].astype(np.float32)
        return self._cache[name]

    def _open_archive(self) -> np.lib.npyio.NpzFile:
        # Not np.load, which takes any other data for a pickle and advises allow_pickle.
        file = self._source.open("rb") if isinstance(self._source, Path) else io.BytesIO(self._source)
        with ExitStack() as stack:
            archive = np.lib.npyio.NpzFile(stack.enter_context(file), own_fid=True)
            stack.pop_all()  # the archive now closes the file
        return archive


def serialize_vectors(identity_vector: np.ndarray, builtin_vectors: Mapping[str, np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    # Not np.savez, which takes a style called "file" for its own parameter.
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, vector in {**builtin_vectors, IDENTITY_NAME: identity_vector}.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, vector.astype(np.float16))
    return buffer.getvalue()
