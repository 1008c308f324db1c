"""`WorkerSetup`: a render, described so that a machine with none of the driver's files can do its part."""

import io
import pickle
import socket
from collections.abc import Callable, Sequence
from compression import zstd
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import brushcam
from brushcam.backends.devices import RuntimeOptions
from brushcam.backends.selection import open_model, open_tuned_model
from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.core.frame import Frame
from brushcam.engine.stylizer import Stylizer
from brushcam.masks.providers import VideoMask
from brushcam.media.encode.encoder import VideoEncoder
from brushcam.media.encode.journaled_writer import JournaledWriter
from brushcam.models.archive import read_tuned_file
from brushcam.models.directory import BUNDLED_DIRECTORY, DEFAULT_MODEL
from brushcam.models.protocol import StyleModel
from brushcam.pipeline.checkpoint.fingerprint import describe_value
from brushcam.pipeline.outputs import Render, Writer
from brushcam.styles.settings import needs_segmentation
from brushcam.styles.style import NO_STYLE
from brushcam.styles.timeline import StyleTimeline

type MaskFrames = dict[float, bytes]  # the levels, pickled and compressed, by timestamp

_DEVELOPMENT_PACKAGES = ("export", "training", "benchmarks")  # elsewhere in an editable install; no render uses them


class WorkerSetup:
    """Created by the driver, and pickled. Its methods run on a worker, and raise `BrushcamError`."""

    def __init__(self, render: Render, writer: Writer, thread_count: int) -> None:
        stylizer, path = render.stylizer, render.stylizer.model.manifest.path
        self.request = replace(render.request, source="", matte=None, output=Path(render.request.output).name)
        self.time_offset = render.reader.timeline.start
        self.options = replace(stylizer.runtime_options, threads=thread_count)
        model_name = path.name if path.parent == BUNDLED_DIRECTORY else str(path.resolve())  # which each worker has
        self._model = model_name, describe_value(stylizer.model)
        has_segmenter = any(map(needs_segmentation, stylizer.timeline.list_setting_fields()))
        self._segmenter = stylizer.segmenter.load_model() if has_segmenter else None
        self._timeline, self._grid = _pickle_timeline(stylizer), stylizer.timeline.grid
        self._loudness = stylizer.loudness
        self.create_encoder: Callable[..., VideoEncoder] | None = None  # takes a container; None for a sequence
        if isinstance(writer, JournaledWriter):
            encoder = writer.encoder
            self.muxer, self.header_digest = writer.muxer, encoder.header_digest
            options = {name: vars(encoder)[name] for name in ("codec", "size", "has_alpha", "name")}
            options |= {"quality": self.request.quality, "frame_rate": render.reader.frame_rate}
            self.create_encoder = partial(VideoEncoder, **options, thread_count=thread_count)

    def create_timeline(self, options: RuntimeOptions, mask_frames: Sequence[MaskFrames] = ()) -> StyleTimeline:
        """Its styles run with `options`. Without `mask_frames`, video masks are removed."""
        model, masks = _open_model(*self._model, options), list(map(_RecordedMask, mask_frames))

        def load_object(identifier: tuple[str, Any]) -> Any:
            kind, content = identifier
            if kind == "mask":
                return masks[content] if masks else None
            if kind == "model":
                return _open_tuned_model(content, model, options) if content else model  # type: ignore[arg-type]
            return Path()

        unpickler = pickle.Unpickler(io.BytesIO(self._timeline))
        unpickler.persistent_load = load_object  # type: ignore[method-assign]
        settings, schedule = unpickler.load()
        timeline = StyleTimeline(settings)
        timeline.set_schedule(schedule, self._grid)
        return timeline

    def create_stylizer(self, timeline: StyleTimeline) -> Stylizer:
        with TemporaryDirectory() as directory:
            (path := Path(directory, "segmenter")).write_bytes(self._segmenter or b"")
            model, segmenter = _open_model(*self._model, self.options), path if self._segmenter else None
            stylizer = Stylizer(NO_STYLE, model=model, segmenter=segmenter, threads=self.options.threads)
        if self._segmenter:
            stylizer.segmenter.load_model()
        stylizer.timeline, stylizer.loudness = timeline, self._loudness
        return stylizer


def _pickle_timeline(stylizer: Stylizer) -> bytes:
    """What belongs to this process is replaced: open models, open video masks, and paths."""
    video_masks, tuned_files = list_video_masks(stylizer), {id(stylizer.model): b""}

    def identify_object(value: Any) -> tuple[str, Any] | None:
        if isinstance(value, VideoMask):
            return "mask", video_masks.index(value)
        if not isinstance(value, StyleModel):
            return ("path", None) if isinstance(value, PurePath) else None
        if id(value) not in tuned_files:
            path = value.manifest.path.resolve()
            tuned_files[id(value)] = pickle.dumps((str(path), replace(read_tuned_file(path), path=Path())))
        return "model", tuned_files[id(value)]

    pickler = pickle.Pickler(buffer := io.BytesIO())
    pickler.persistent_id = identify_object  # type: ignore[method-assign]
    pickler.dump((stylizer.timeline.final_settings, stylizer.timeline.schedule))
    return buffer.getvalue()


@dataclass(frozen=True, eq=False)
class _RecordedMask:
    """The `MaskProvider` for the frames of a `VideoMask` that the driver has read."""

    frames: MaskFrames
    files: tuple[Path, ...] = ()

    def get_mask(self, frame: Frame) -> np.ndarray:
        return pickle.loads(zstd.decompress(self.frames[float(frame.timestamp)]))


def compress_mask(levels: np.ndarray) -> bytes:
    return zstd.compress(pickle.dumps(levels), 1)


def list_video_masks(stylizer: Stylizer) -> list[VideoMask]:
    masks = dict.fromkeys(fields.get("mask") for fields in stylizer.timeline.list_setting_fields())
    return [mask for mask in masks if isinstance(mask, VideoMask)]


def resolve_device(options: RuntimeOptions) -> str:
    return open_model(DEFAULT_MODEL, options).runtime.device


def run_on_node(driver_build: str, task: Callable[..., Any], *arguments: Any) -> Any:
    """The entry point on a cluster's worker. Raises `BrushcamError`."""
    with wrap_errors(f"a worker on {socket.gethostname()} failed", BrushcamError):
        if (build := describe_build()) != driver_build:
            raise BrushcamError(f"it has brushcam {build}, and the driver has {driver_build}: install the same one")
        return task(*arguments)


@cache
def describe_build() -> str:
    """Return the version and a hash of the code, since a clone's version does not change with each commit."""
    root = Path(brushcam.__file__).parent
    paths = (path for path in root.rglob("*.py") if path.relative_to(root).parts[0] not in _DEVELOPMENT_PACKAGES)
    sources = sorted(path.read_text("utf-8") for path in paths)
    return f"{brushcam.__version__} (code {describe_value(sources)[-12:]})"


@lru_cache(2)
def _open_model(name: str, expected_digest: str, options: RuntimeOptions) -> StyleModel:
    model = open_model(name, options)
    if describe_value(model) != expected_digest:
        raise BrushcamError(f"its model {name} differs from the driver's: install the same one")
    return model


@lru_cache(8)
def _open_tuned_model(data: bytes, base_model: StyleModel, options: RuntimeOptions) -> StyleModel:
    path, manifest = pickle.loads(data)
    return open_tuned_model(replace(manifest, path=Path(path)), base_model, options)
