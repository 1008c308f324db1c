"""Describing everything that decides a render's frames, so that results of different renders are never mixed."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import brushcam
from brushcam.core.errors import wrap_errors
from brushcam.core.frame import Frame
from brushcam.engine.stylizer import Stylizer
from brushcam.masks.providers import ImageMask
from brushcam.models.directory import find_weight_files
from brushcam.models.manifest import STYLE_GRAPH, Manifest
from brushcam.pipeline.checkpoint.hashing import hash_file, hash_source
from brushcam.pipeline.video_request import VideoRequest
from brushcam.styles.settings import SETTINGS
from brushcam.styles.style import Style

type Fingerprint = dict[str, str]  # by the name that a message gives each part

DIGEST_PREFIX = "sha256:"
_PUBLIC_NAMES = {setting.field_name: name for name, setting in SETTINGS.items()}
_UNCOMPARED_FIELDS = ("source", "output", "overwrite", "resume")


def describe_render(request: VideoRequest, stylizer: Stylizer) -> Fingerprint:
    """Files are identified by their contents, so they may move. The result holds no file name."""
    with wrap_errors(f"cannot read the inputs of {request.output}"):
        keyframes = [
            (keyframe.timestamp, keyframe.fade_seconds, _describe_settings(keyframe.changes))
            for keyframe in stylizer.timeline.schedule
        ]
        options = {name: value for name, value in asdict(request).items() if name not in _UNCOMPARED_FIELDS}
        return {
            "source": _compute_digest(hash_source(request.source)),
            **_describe_settings(vars(stylizer.timeline.final_settings) | options),
            "timeline": _compute_digest(keyframes),
            "model": describe_model(stylizer.model.manifest),
            "runtime": str(stylizer.model.runtime),
            "brushcam version": brushcam.__version__,
        }


def describe_model(manifest: Manifest) -> str:
    """The style encoder is left out, since styles are compared by their vectors."""
    parts = [part for name, part in sorted(manifest.graphs.items()) if name != STYLE_GRAPH]
    hashes = [
        hash_file(part) if isinstance(part, Path) else hashlib.sha256(part).digest()
        for part in parts or find_weight_files(manifest.path)
    ]
    return _compute_digest([manifest.model_id, manifest.weights_sha256, hashes])


def _describe_settings(fields: Mapping[str, Any]) -> Fingerprint:
    return {_PUBLIC_NAMES.get(name, name): _describe_value(value) for name, value in sorted(fields.items())}


def _describe_value(value: Any) -> str:
    if isinstance(value, Style):
        components = [(item.model.manifest.model_id, item.digest, weight) for item, weight in value.components.items()]
        return _compute_digest([components, value.strength, list(map(_describe_value, value.region_styles))])
    if isinstance(value, ImageMask):
        levels = value.get_mask(Frame(np.zeros((1, 1, 3), np.uint8)))
        return _compute_digest([levels.shape, hashlib.sha256(levels.tobytes()).digest()])
    if hasattr(value, "get_mask"):
        return _compute_digest([type(value).__name__, [hash_source(Path(file)) for file in value.files]])
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _compute_digest(value: object) -> str:
    return DIGEST_PREFIX + hashlib.sha256(repr(value).encode()).hexdigest()
