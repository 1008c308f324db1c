"""`StreamState`: everything that one frame passes to the next, and its serialization."""

import io
import json
import zipfile
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Self

import numpy as np

from brushcam.core.errors import wrap_errors
from brushcam.core.versions import check_format_version
from brushcam.engine.areas import AreaKey
from brushcam.engine.device_temporal import DeviceTemporalState
from brushcam.engine.inference import InferenceState
from brushcam.engine.scheduling import Backlog
from brushcam.engine.temporal import RegionSummary, TemporalState
from brushcam.imaging.boxes import Box
from brushcam.imaging.exposure import ExposureState
from brushcam.imaging.letterbox import Letterbox
from brushcam.imaging.noise import NoiseTransform
from brushcam.masks.person import PersonState
from brushcam.styles.color_matching import ColorState, Reencoding

FORMAT_VERSION = 1

type PreviousOutputs = dict[AreaKey, np.ndarray]  # at the inference size


@dataclass(frozen=True, eq=False)
class AreaState:
    exposure: ExposureState | None = None
    temporal: TemporalState | None = None
    inference: InferenceState = field(default_factory=InferenceState)
    on_device: DeviceTemporalState | None = None  # in place of `temporal` and the previous output


@dataclass(frozen=True, eq=False)
class StreamState:
    """Never modified. The default starts a new stream. It holds no settings and no model."""

    timestamp: float | None = None
    letterbox: Letterbox | None = None
    areas: dict[AreaKey, AreaState] = field(default_factory=dict)
    previous_outputs: PreviousOutputs = field(default_factory=dict)  # the only part that postprocessing advances
    person: PersonState | None = None  # advanced by `MaskResolver`, before preprocessing

    def discard_exposure(self) -> Self:
        """Return the state without the brightness of earlier frames."""
        return replace(self, areas={key: replace(area, exposure=None) for key, area in self.areas.items()})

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
        errors = zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError
        # Not np.load, which takes any other data for a pickle and advises allow_pickle.
        with wrap_errors("the stream state is damaged", *errors), np.lib.npyio.NpzFile(io.BytesIO(data)) as archive:
            tree = json.loads(archive["tree"].tobytes())
            check_format_version("the stream state", tree["version"], FORMAT_VERSION)
            return _decode_value(tree["state"], archive)


_RECORD_TYPES = (
    *(StreamState, AreaState, ExposureState, Letterbox, Box, PersonState),
    *(TemporalState, RegionSummary, NoiseTransform, Backlog, DeviceTemporalState),
    *(InferenceState, ColorState, Reencoding),
)
_TYPES_BY_NAME = {kind.__name__: kind for kind in _RECORD_TYPES}


def _encode_value(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return JSON scalars as they are, and anything else as [type name, content]."""
    if hasattr(value, "__array__"):
        arrays.append(np.asarray(value))
        return ["array", len(arrays) - 1]
    if is_dataclass(value):
        return [type(value).__name__, [_encode_value(getattr(value, item.name), arrays) for item in fields(value)]]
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
    items = [_decode_value(item, archive) for item in content]
    if type_name in ("tuple", "dict"):
        return tuple(items) if type_name == "tuple" else dict(items)
    return _TYPES_BY_NAME[type_name](*items)
