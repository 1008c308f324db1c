"""The default backend: ONNX Runtime."""

import logging
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from onnxruntime import InferenceSession

from brushcam.backends.device_operations import DeviceOperations, Graph
from brushcam.backends.devices import RuntimeOptions, has_nvidia_gpu
from brushcam.backends.onnx_graphs import get_frame_graph_path, open_onnx_graph
from brushcam.backends.onnx_sessions import DEVICE_REQUIREMENTS, open_accelerated_session, open_session
from brushcam.backends.step_arrays import build_layer_arrays, build_step_arrays, build_step_outputs
from brushcam.core.errors import BrushcamError
from brushcam.imaging.operations import HOST_OPERATIONS, PixelOperations
from brushcam.models.manifest import CONSTANT_STYLE_GRAPH, CONSTANT_STYLE_NAME, STEP_GRAPHS, STYLE_GRAPH, Manifest
from brushcam.models.protocol import Runtime, StepInputs, StepOutputs
from brushcam.models.spec import STYLE_INPUT_NAME

STEPS_BEFORE_SPECIALIZING = 3  # opening a session costs more than it saves on a still image or during a fade
_STEP_PIXELS = 1280 * 720  # a frame can have many partial updates, so each counts by its share of this
_MAX_SPECIALIZATIONS = 4

logger = logging.getLogger(__name__)


@dataclass
class _Specialization:
    """What the steps share whose style vectors differ only in color."""

    constant_part: np.ndarray
    step_count: float = 0
    session: InferenceSession | None = None


@dataclass(frozen=True)
class _PreparedStyle:
    vectors: np.ndarray
    specialization: _Specialization | None


class OnnxModel:
    """A `StyleModel` on a manifest's graphs. Raises `BrushcamError` if a named device does not work."""

    def __init__(self, manifest: Manifest, options: RuntimeOptions) -> None:
        self.manifest, self._options = manifest, options
        session, self.runtime = self._open_step_graph()
        vector_size = next((field.shape[-1] for field in session.get_inputs() if field.name == "style"), None)
        if vector_size != len(manifest.identity_vector):
            raise BrushcamError(f"the graphs and the style vectors in {manifest.path} do not belong together")
        self._session = session if self.runtime.device == "cpu" else None
        self._specializations: list[_Specialization] = []

    def encode_style(self, style_image: np.ndarray) -> np.ndarray:
        return self._style_encoder.run(None, {STYLE_INPUT_NAME: style_image})[0]

    def prepare_style(self, vectors: np.ndarray) -> _PreparedStyle:
        if vectors.shape[1] != len(self.manifest.identity_vector):
            raise BrushcamError(f"a style vector of {vectors.shape[1]} values does not belong to {self.manifest.path}")
        if self.runtime.precision != "int8" or CONSTANT_STYLE_GRAPH not in self.manifest.graphs:
            return _PreparedStyle(self.operations.upload_array(vectors), None)
        # Color matching changes the end of the vector on every frame, and must not lose the session.
        constant_part = vectors[:, : -self.manifest.spec.color_size]
        matches = (known for known in self._specializations if np.array_equal(known.constant_part, constant_part))
        specialization = next(matches, None) or _Specialization(constant_part.copy())
        others = [known for known in self._specializations if known is not specialization]
        self._specializations = [specialization, *others][:_MAX_SPECIALIZATIONS]
        return _PreparedStyle(vectors, specialization)

    def run_step(self, inputs: StepInputs) -> StepOutputs:
        spec = self.manifest.spec
        if self._session is None:
            return self.device_operations.run_step(inputs, inputs.style.vectors, spec)
        image, *arrays = map(np.asarray, build_step_arrays(inputs, spec))
        session, vectors = self._session, inputs.style.vectors
        if specialized := self._get_specialized_session(inputs):
            session, vectors = specialized, vectors[:, -self.manifest.spec.color_size :]
        feed = dict(
            zip(spec.step_input_names, (image, vectors, *arrays, *build_layer_arrays(inputs, spec)), strict=True)
        )
        return build_step_outputs(inputs, *session.run(None, feed))

    def open_graph(self, name: str, initializers: dict[str, np.ndarray] | None = None) -> InferenceSession:
        """Open another of the manifest's graphs on this model's device."""
        return open_session(self.manifest.get_graph(name), self._options.threads, self.runtime.device, initializers)

    @cached_property
    def operations(self) -> PixelOperations:
        return self.device_operations if self.runtime.device == "cuda" else HOST_OPERATIONS

    @cached_property
    def device_operations(self) -> DeviceOperations:
        device, threads = self.runtime.device, self._options.threads

        def open_frame_graph(name: str, stream_name: str) -> Graph:
            return open_onnx_graph(get_frame_graph_path(name), device, threads, stream_name)

        step = open_onnx_graph(self.manifest.get_graph(STEP_GRAPHS[self.runtime.precision]), device, threads, "step")
        return DeviceOperations(step, open_frame_graph, device == "cuda")

    @cached_property
    def _style_encoder(self) -> InferenceSession:
        return self.open_graph(STYLE_GRAPH)

    def _get_specialized_session(self, inputs: StepInputs) -> InferenceSession | None:
        specialization = inputs.style.specialization
        if specialization is None:
            return None
        if specialization.session is None and specialization.step_count >= STEPS_BEFORE_SPECIALIZING:
            initializers = {CONSTANT_STYLE_NAME: specialization.constant_part}
            specialization.session = self.open_graph(CONSTANT_STYLE_GRAPH, initializers)
        specialization.step_count += 1 if inputs.update_rate else prod(inputs.image.shape[:2]) / _STEP_PIXELS
        return specialization.session

    def _open_step_graph(self) -> tuple[InferenceSession, Runtime]:
        options, device = self._options, self._options.device
        if device == "auto":
            device = "cuda" if options.precision != "int8" and has_nvidia_gpu() else "cpu"
        if device != "cpu":
            precision = self._choose_precision("fp16")
            graph = self.manifest.get_graph(STEP_GRAPHS[precision])
            try:
                return open_accelerated_session(graph, device, options.threads), Runtime(device, "onnx", precision)
            except BrushcamError as error:
                open_session(graph)  # a damaged graph raises its own error
                if options.device != "auto":
                    raise BrushcamError(f"{DEVICE_REQUIREMENTS[device][0]} is not working here: {error}") from error
                logger.warning("using the CPU, although there is an NVIDIA GPU: %s", error)
        precision = self._choose_precision("int8")
        session = open_session(self.manifest.get_graph(STEP_GRAPHS[precision]), options.threads)
        return session, Runtime("cpu", "onnx", precision)

    def _choose_precision(self, fastest: str) -> str:
        if self._options.precision != "auto":
            return self._options.precision
        return fastest if STEP_GRAPHS[fastest] in self.manifest.graphs else "fp32"
