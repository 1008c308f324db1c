"""Describing everything that decides an output, so that results of different renders are never confused."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import brushcam
from brushcam.core.errors import wrap_errors
from brushcam.core.files import PathLike, get_local_path
from brushcam.core.frame import Frame
from brushcam.engine.stylizer import Stylizer
from brushcam.masks.providers import ImageMask, MaskProvider
from brushcam.media.sequence_pattern import expand_pattern, parse_pattern
from brushcam.models.directory import find_weight_files
from brushcam.models.manifest import STYLE_GRAPH
from brushcam.models.protocol import StyleModel
from brushcam.styles.settings import SETTINGS
from brushcam.styles.style import Style, StyleEmbedding

type Fingerprint = dict[str, str]  # by the name that a message gives each part

_DIGEST_PREFIX = "sha256:"
_UNCOMPARED_OPTIONS = ("source", "output", "matte", "overwrite", "resume")
_MAX_HASHED_BYTES = 100_000_000  # of a source that is rendered only in part


def describe_render(source: PathLike, stylizer: Stylizer, options: Mapping[str, Any]) -> Fingerprint:
    """`options` are the other keywords of `stylize_video` or `stylize_image`. Raises `BrushcamError`.

    The result holds no file name, so files may move.
    """
    public_names = {setting.field_name: name for name, setting in SETTINGS.items()}
    values = {
        **{public_names.get(name, name): value for name, value in vars(stylizer.timeline.final_settings).items()},
        **{name: value for name, value in options.items() if name not in _UNCOMPARED_OPTIONS},
        # The times as written, because their seconds are those of whichever source was opened last.
        "timeline": [(keyframe.times or keyframe[:2], keyframe.changes) for keyframe in stylizer.timeline.schedule],
        "bpm": stylizer.timeline.grid.bpm,
        "first_beat": stylizer.timeline.grid.first_beat,
        "model": stylizer.model,
        "segmenter": list(map(hash_contents, stylizer.segmenter.files)),
        "runtime": str(stylizer.model.runtime),
        "version": brushcam.__version__,
    }
    is_partial = bool(options.get("start") or options.get("duration")) or options.get("time") is not None
    descriptions = {name: describe_value(values[name]) for name in sorted(values)}
    return {"source": describe_source(source, is_partial), **descriptions}


def describe_source(source: PathLike, is_partial: bool) -> str:
    """Like `hash_contents`, but a render of part of a large source hashes only its sizes and modification times."""
    if is_partial and (path := get_local_path(source)):
        with wrap_errors(f"cannot read {source}"):
            statuses = [file.stat() for file in expand_pattern(path) if file.is_file()]
        if sum(status.st_size for status in statuses) > _MAX_HASHED_BYTES:
            return describe_value([(status.st_size, status.st_mtime_ns) for status in statuses])
    return hash_contents(source)


def describe_value(value: Any) -> str:
    """Return a scalar as text, and a digest of anything else."""
    match value:
        case list() | tuple():
            return compute_digest(repr(list(map(describe_value, value))).encode())
        case dict():
            return describe_value(list(value.items()))
        case bytes():
            return compute_digest(value)
        case np.ndarray():
            return describe_value([value.shape, value.tobytes()])
        case Path():
            return hash_contents(value)
        case Style():
            return describe_value([value.components, value.strength, value.region_styles])
        case StyleEmbedding():
            return describe_value([getattr(value, field.name) for field in fields(value)])
        case StyleModel():  # without the style encoder, since styles are compared by their vectors
            manifest = value.manifest
            parts = [part for name, part in sorted(manifest.graphs.items()) if name != STYLE_GRAPH]
            parts = parts or [*find_weight_files(manifest.path)]
            return describe_value([manifest.model_id, manifest.weights_sha256, parts])
        case ImageMask():
            return describe_value(value.get_mask(Frame(np.zeros((1, 1, 3), np.uint8))))
        case MaskProvider():
            return describe_value([type(value).__name__, *map(Path, value.files)])
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def describe_differences(stored: Fingerprint, current: Fingerprint) -> str:
    """Return a clause for each part that differs, joined with commas."""
    pairs = {name: (str(stored.get(name)), str(current.get(name))) for name in stored | current}
    return ", ".join(
        f"the {name} differs" if _DIGEST_PREFIX in old + new else f"{name} was {old} and is {new}"
        for name, (old, new) in pairs.items()
        if old != new
    )


def compute_digest(data: bytes) -> str:
    return _DIGEST_PREFIX + hashlib.sha256(data).hexdigest()


def hash_contents(source: PathLike) -> str:
    """Hash all of a file or a sequence. A pipe or a URL cannot be compared, so its hash equals no other."""
    if pattern := parse_pattern(source):
        return describe_value(pattern.find_files())
    with wrap_errors(f"cannot read {source}"):
        if not ((path := get_local_path(source)) and path.is_file()):
            return compute_digest(secrets.token_bytes())
        status = path.stat()
        return _hash_file(path.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@cache  # a batch and its checkpoints need the same hashes
def _hash_file(path: Path, revision: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return _DIGEST_PREFIX + hashlib.file_digest(file, "sha256").hexdigest()
