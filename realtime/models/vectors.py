"""A model's built-in styles, each stored as a float16 vector and, if it has a texture layer, a style image."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from brushcam.core.errors import wrap_errors

IDENTITY_NAME = "none"  # the vector of strength 0
VERSION2_VECTORS_FILE = "vectors.npz"
_VECTOR_PATH, _IMAGE_PATH = "vectors/{}.npy", "atlases/{}.jpg"
STYLE_PART_PATTERNS = (VERSION2_VECTORS_FILE, _VECTOR_PATH.format("*"), _IMAGE_PATH.format("*"))
MAX_STYLE_IMAGE_SIDE = 2048
ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_JPEG_QUALITY = 90

type Part = Path | bytes  # a file of a model directory, or the content of a member of a tuned file


def read_part(part: Part) -> bytes:
    return part.read_bytes() if isinstance(part, Path) else part


class StoredVectors(Mapping[str, np.ndarray]):
    """The built-in styles' vectors in float32. Each is read on first use, because together they are 20 MB.

    `parts` are a model's files by relative path. Raises `BrushcamError`, which names `label`, for a damaged one.
    """

    def __init__(self, parts: Mapping[str, Part], label: object) -> None:
        self._error_prefix = f"{label} is damaged"
        self._parts = _select_parts(parts, _VECTOR_PATH)
        if not self._parts and VERSION2_VECTORS_FILE in parts:
            content = io.BytesIO(read_part(parts[VERSION2_VECTORS_FILE]))
            with wrap_errors(self._error_prefix, *ARCHIVE_ERRORS), zipfile.ZipFile(content) as archive:
                self._parts = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
        self._names = [name for name in self._parts if name != IDENTITY_NAME]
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
            with wrap_errors(self._error_prefix, ValueError, MemoryError):
                if name not in self._parts:
                    raise ValueError(f"it has no {_VECTOR_PATH.format(name)}")
                # Not np.load, which takes any other data for a pickle and advises allow_pickle.
                vector = np.lib.format.read_array(io.BytesIO(read_part(self._parts[name])))
            self._cache[name] = vector.astype(np.float32)
        return self._cache[name]


def select_style_images(parts: Mapping[str, Part]) -> dict[str, Part]:
    return _select_parts(parts, _IMAGE_PATH)


def serialize_styles(
    identity_vector: np.ndarray, builtin_vectors: Mapping[str, np.ndarray], style_images: Mapping[str, Part]
) -> dict[str, bytes]:
    """Return each file's content by relative path."""
    contents = {_IMAGE_PATH.format(name): read_part(part) for name, part in style_images.items()}
    for name, vector in {**builtin_vectors, IDENTITY_NAME: identity_vector}.items():
        np.save(buffer := io.BytesIO(), vector.astype(np.float16))
        contents[_VECTOR_PATH.format(name)] = buffer.getvalue()
    return contents


def encode_style_image(image: np.ndarray, quality: int = _JPEG_QUALITY) -> bytes:
    """`image` is square uint8 RGB, of at most `MAX_STYLE_IMAGE_SIDE`."""
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=quality, subsampling=0, optimize=True)
    return buffer.getvalue()


def decode_style_image(part: Part, label: object) -> np.ndarray:
    """Return square uint8 RGB. Raises `BrushcamError`, which names `label`, if `part` is damaged."""
    with (
        wrap_errors(f"the style image in {label} is damaged", ValueError, Image.DecompressionBombError),
        Image.open(io.BytesIO(read_part(part)), formats=["JPEG"]) as image,
    ):
        if not image.width == image.height <= MAX_STYLE_IMAGE_SIDE:
            raise ValueError(f"it is {image.width}x{image.height}, not a square of at most {MAX_STYLE_IMAGE_SIDE}")
        return np.array(image.convert("RGB"))


def _select_parts(parts: Mapping[str, Part], template: str) -> dict[str, Part]:
    paths = map(PurePosixPath, sorted(parts))
    return {path.stem: parts[str(path)] for path in paths if str(path) == template.format(path.stem)}
