"""`WorkerSetup`: a stylizer and an encoder, described so that a machine with none of the driver's files has them."""

import hashlib
import io
import pickle
from collections.abc import Mapping, Sequence
from compression import zstd
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, lru_cache
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import brushcam
from brushcam.backends.devices import RuntimeOptions
from brushcam.backends.selection import open_model, open_tuned_model
from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Frame, Size
from brushcam.engine.stylizer import Stylizer
from brushcam.masks.providers import VideoMask
from brushcam.models.archive import read_tuned_file
from brushcam.models.directory import BUNDLED_DIRECTORY
from brushcam.models.protocol import StyleModel
from brushcam.pipeline.checkpoint.fingerprint import describe_model
from brushcam.pipeline.cycle import Cycle
from brushcam.styles.settings import needs_segmentation
from brushcam.styles.style import NO_STYLE

type MaskFrames = dict[float, tuple[tuple[int, ...], bytes]]  # the shape and the compressed levels, by timestamp


@dataclass(frozen=True)
class EncoderSetup:
    """The arguments of the driver's `VideoEncoder`."""

    muxer: str
    codec: str
    quality: int
    size: Size
    frame_rate: Fraction
    has_alpha: bool
    name: str
    header_digest: str


@dataclass(frozen=True)
class StylizerSetup:
    model: str  # a bundled model's name, or a directory that each worker has
    model_digest: str
    options: RuntimeOptions
    timeline: bytes  # from `_TimelinePickler`
    segmenter: bytes | None


@dataclass(frozen=True)
class WorkerSetup:
    stylizer: StylizerSetup
    encoder: EncoderSetup | None  # None for an image sequence
    output_name: str
    time_offset: Fraction
    cycle: Cycle | None
    fade: float | None
    compare: bool
    mirror: bool


class _TimelinePickler(pickle.Pickler):
    """Replaces what belongs to this process: open models, open video masks, and paths."""

    def __init__(self, file: io.BytesIO, base_model: StyleModel, video_masks: Sequence[VideoMask]) -> None:
        super().__init__(file)
        self._base_model = base_model
        self._video_masks = video_masks
        self._tuned_files: dict[int, bytes] = {}

    def persistent_id(self, value: Any) -> Any:
        if value is self._base_model:
            return "model", None
        if isinstance(value, VideoMask):
            return "mask", self._video_masks.index(value)
        if isinstance(value, PurePath):
            return "path", None
        if not isinstance(value, StyleModel):
            return None
        if id(value) not in self._tuned_files:
            path = value.manifest.path.resolve()
            self._tuned_files[id(value)] = pickle.dumps((str(path), replace(read_tuned_file(path), path=Path())))
        return "model", self._tuned_files[id(value)]


class _TimelineUnpickler(pickle.Unpickler):
    def __init__(self, setup: StylizerSetup, base_model: StyleModel, mask_frames: Sequence[MaskFrames]) -> None:
        super().__init__(io.BytesIO(setup.timeline))
        self._options = setup.options
        self._base_model = base_model
        self._masks = [_RecordedMask(frames) for frames in mask_frames]

    def persistent_load(self, identifier: Any) -> Any:
        kind, content = identifier
        if kind == "mask":
            return self._masks[content] if self._masks else None
        if kind == "path":
            return Path()
        if content is None:
            return self._base_model
        return _open_tuned_model(content, self._base_model, self._options)  # type: ignore[arg-type]


class _RecordedMask:
    """The `MaskProvider` for the frames of a `VideoMask` that the driver has read."""

    files: tuple[Path, ...] = ()

    def __init__(self, frames: MaskFrames) -> None:
        self._frames = frames

    def get_mask(self, frame: Frame) -> np.ndarray:
        shape, data = self._frames[float(frame.timestamp)]
        return np.frombuffer(zstd.decompress(data), np.uint8).reshape(shape)


def compress_mask(levels: np.ndarray) -> tuple[tuple[int, ...], bytes]:
    return levels.shape, zstd.compress(levels.tobytes(), 1)


def list_setting_fields(stylizer: Stylizer) -> list[Mapping[str, Any]]:
    """Return the initial settings and each keyframe's changes, as fields of `RenderSettings`."""
    return [vars(stylizer.timeline.final_settings), *(keyframe.changes for keyframe in stylizer.timeline.schedule)]


def list_video_masks(stylizer: Stylizer) -> list[VideoMask]:
    masks = (fields.get("mask") for fields in list_setting_fields(stylizer))
    return [mask for mask in masks if isinstance(mask, VideoMask)]


def describe_stylizer(stylizer: Stylizer, thread_count: int) -> StylizerSetup:
    timeline = stylizer.timeline
    pickler = _TimelinePickler(buffer := io.BytesIO(), stylizer.model, list_video_masks(stylizer))
    pickler.dump((timeline.final_settings, timeline.schedule))
    path = stylizer.model.manifest.path
    return StylizerSetup(
        path.name if path.parent == BUNDLED_DIRECTORY else str(path.resolve()),
        describe_model(stylizer.model.manifest),
        replace(stylizer.runtime_options, threads=thread_count),
        buffer.getvalue(),
        stylizer.segmenter.load_model() if any(map(needs_segmentation, list_setting_fields(stylizer))) else None,
    )


def create_stylizer(setup: StylizerSetup, mask_frames: Sequence[MaskFrames]) -> Stylizer:
    """Without `mask_frames`, video masks are removed. Raises `BrushcamError` if this machine has another model."""
    model = _open_model(setup.model, setup.model_digest, setup.options)
    with TemporaryDirectory() as directory:
        segmenter_path = Path(directory, "segmenter") if setup.segmenter else None
        if segmenter_path and setup.segmenter:
            segmenter_path.write_bytes(setup.segmenter)
        stylizer = Stylizer(NO_STYLE, model=model, segmenter=segmenter_path, threads=setup.options.threads)
    settings, schedule = _TimelineUnpickler(setup, model, mask_frames).load()
    stylizer.timeline.update_settings(**vars(settings))
    stylizer.timeline.set_schedule(schedule)
    return stylizer


@cache
def describe_build() -> str:
    """Return the version and a hash of the code, since a clone's version does not change with each commit."""
    digest = hashlib.sha256()
    for path in sorted(Path(brushcam.__file__).parent.glob("**/*.py"), key=Path.as_posix):
        # An editable install has these packages elsewhere, and no render uses them.
        if path.relative_to(Path(brushcam.__file__).parent).parts[0] not in ("export", "training", "benchmarks"):
            digest.update(path.read_text("utf-8").encode())
    return f"{brushcam.__version__} (code {digest.hexdigest()[:12]})"


@lru_cache(2)
def _open_model(name: str, expected_digest: str, options: RuntimeOptions) -> StyleModel:
    model = open_model(name, options)
    if describe_model(model.manifest) != expected_digest:
        raise BrushcamError(f"its model {name} differs from the driver's: install the same one")
    return model


@lru_cache(8)
def _open_tuned_model(data: bytes, base_model: StyleModel, options: RuntimeOptions) -> StyleModel:
    path, manifest = pickle.loads(data)
    return open_tuned_model(replace(manifest, path=Path(path)), base_model, options)
