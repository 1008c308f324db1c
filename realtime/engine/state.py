"""`StreamState`: everything that one frame passes to the next, and its serialization."""

import io
import json
import zipfile
from concurrent.futures import Future
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Self

import numpy as np

from brushcam.backends.cuda.arrays import CudaArray
from brushcam.core.errors import wrap_errors
from brushcam.core.frame import Size
from brushcam.core.versions import check_format_version
from brushcam.core.workers import wrap_result
from brushcam.engine.areas import AreaKey
from brushcam.engine.inference import InferenceState
from brushcam.engine.state_version1 import upgrade_state
from brushcam.engine.temporal import RegionSummary, TemporalState
from brushcam.imaging.boxes import Box
from brushcam.imaging.exposure import ExposureState
from brushcam.imaging.letterbox import Letterbox
from brushcam.imaging.operations import Pixels
from brushcam.imaging.texture.sprites import Sprites
from brushcam.masks.person import PersonState
from brushcam.styles.color_matching import ColorState, Reencoding

FORMAT_VERSION = 2


@dataclass(frozen=True, eq=False)
class Track:
    size: Size  # of the area, in the sprites' pixels
    thumbnail: np.ndarray
    sprites: Sprites


@dataclass(frozen=True, eq=False)
class RenderState:
    inference: InferenceState = field(default_factory=InferenceState)
    # With temporal smoothing: the network's latest result for each pixel, and its blend over time. Each is the base
    # image at the inference size, and then the gate if `AreaPlan.has_gate`.
    stylized: tuple[Pixels, ...] = ()
    smoothed: tuple[Pixels, ...] = ()


@dataclass(frozen=True, eq=False)
class AreaState:
    track: Track | None = None
    exposure: ExposureState | None = None
    temporal: TemporalState | None = None
    render: Future[RenderState] | None = None  # the next frame is analyzed while the network works on this one

    def wait_for_render(self) -> RenderState:
        """After a frame that failed, this is the state of a new stream."""
        return self.render.result() if self.render and not self.render.exception() else RenderState()


@dataclass(frozen=True, eq=False)
class StreamState:
    """Never modified. The default starts a new stream. It holds no settings and no model."""

    timestamp: float | None = None
    letterbox: Letterbox | None = None
    areas: dict[AreaKey, AreaState] = field(default_factory=dict)
    person: PersonState | None = None  # advanced by `MaskResolver`

    def get_area(self, key: AreaKey) -> AreaState:
        return self.areas.get(key) or AreaState()

    def discard_exposure(self) -> Self:
        """Return the state without the brightness of earlier frames."""
        return replace(self, areas={key: replace(area, exposure=None) for key, area in self.areas.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        """Neither a `Future` nor a GPU's array can be pickled."""
        return self.from_bytes, (self.to_bytes(),)

    def to_bytes(self) -> bytes:
        """Return a NumPy archive without pickle. With the same model and settings, it continues bit for bit."""
        arrays: list[np.ndarray] = []
        tree = json.dumps({"version": FORMAT_VERSION, "state": _encode_value(self, arrays)})
        buffer = io.BytesIO()
        np.savez(buffer, *arrays, tree=np.frombuffer(tree.encode(), np.uint8))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises `BrushcamError` if `data` is damaged or newer."""
        errors = zipfile.BadZipFile, EOFError, AttributeError, LookupError, TypeError, ValueError
        # Not np.load, which takes any other data for a pickle and advises allow_pickle.
        with wrap_errors("the stream state is damaged", *errors), np.lib.npyio.NpzFile(io.BytesIO(data)) as archive:
            tree = json.loads(archive["tree"].tobytes())
            check_format_version("the stream state", tree["version"], FORMAT_VERSION)
            return _decode_value(upgrade_state(tree["state"]) if tree["version"] == 1 else tree["state"], archive)


_RECORD_TYPES = (
    *(StreamState, AreaState, RenderState, ExposureState, Letterbox, PersonState),
    *(Track, Sprites, TemporalState, RegionSummary, InferenceState, ColorState, Reencoding),
)
_TYPES_BY_NAME = {kind.__name__: kind for kind in _RECORD_TYPES}
_COLLECTION_TYPES: dict[str, Any] = {"tuple": tuple, "dict": dict, "Box": Box._make}


def _encode_value(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return JSON scalars as they are, and anything else as [type name, content]."""
    if isinstance(value, np.ndarray | np.generic | CudaArray):
        arrays.append(np.asarray(value))
        return ["array", len(arrays) - 1]
    if isinstance(value, Future):
        return None if value.exception() else _encode_value(value.result(), arrays)
    if is_dataclass(value):
        content = {item.name: _encode_value(getattr(value, item.name), arrays) for item in fields(value)}
        return [type(value).__name__, content]
    if isinstance(value, tuple | dict):
        items = value.items() if isinstance(value, dict) else value
        return [type(value).__name__, [_encode_value(item, arrays) for item in items]]
    return value


def _decode_value(node: Any, archive: Any) -> Any:
    if not isinstance(node, list):
        return node
    type_name, content = node
    if type_name == "array":
        return archive[f"arr_{content}"][()]  # a NumPy scalar comes back as one
    if type_name in _COLLECTION_TYPES:
        return _COLLECTION_TYPES[type_name](_decode_value(item, archive) for item in content)
    record = _TYPES_BY_NAME[type_name](**{name: _decode_value(item, archive) for name, item in content.items()})
    return wrap_result(record) if isinstance(record, RenderState) else record
