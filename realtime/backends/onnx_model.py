"""The default backend: ONNX Runtime."""

import logging
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from onnxruntime import InferenceSession

from brushcam.backends.device_operations import DeviceOperations, Graph
from brushcam.backends.devices import RuntimeOptions, has_nvidia_gpu
from brushcam.backends.onnx_graphs import get_frame_graph_path, open_onnx_graph, probe_frame_graphs
from brushcam.backends.onnx_sessions import DEVICE_REQUIREMENTS, open_accelerated_session, open_session
from brushcam.backends.specialization import Specialization, Specializer
from brushcam.backends.step_arrays import build_layer_arrays, build_step_arrays, build_step_outputs
from brushcam.core.errors import BrushcamError
from brushcam.imaging.operations import HOST_OPERATIONS, PixelOperations
from brushcam.models.manifest import CONSTANT_COLOR_GRAPH, CONSTANT_STYLE_GRAPH, STEP_GRAPHS, STYLE_GRAPH, Manifest
from brushcam.models.protocol import Runtime, StepInputs, StepOutputs
from brushcam.models.spec import STYLE_INPUT_NAME

_STEP_PIXELS = 960 * 540  # a frame can have many partial updates, so each counts by its share of this

logger = logging.getLogger(__name__)


@dataclass
class _PreparedStyle:
    vectors: np.ndarray
    specialization: Specialization | None = None  # that of its latest step


class OnnxModel:
    """A `StyleModel` on a manifest's graphs. Raises `BrushcamError` if a named device does not work."""

    def __init__(self, manifest: Manifest, options: RuntimeOptions) -> None:
        self.manifest, self._options = manifest, options
        session, self.runtime = self._open_step_graph()
        vector_size = next((field.shape[-1] for field in session.get_inputs() if field.name == "style"), None)
        if vector_size != len(manifest.identity_vector):
            raise BrushcamError(f"the graphs and the style vectors in {manifest.path} do not belong together")
        self._session = session if self.runtime.device == "cpu" else None
        self._specializer = Specializer()

    def encode_style(self, style_image: np.ndarray) -> np.ndarray:
        return self._style_encoder.run(None, {STYLE_INPUT_NAME: style_image})[0]

    def prepare_style(self, vectors: np.ndarray) -> _PreparedStyle:
        if vectors.shape[1] != len(self.manifest.identity_vector):
            raise BrushcamError(f"a style vector of {vectors.shape[1]} values does not belong to {self.manifest.path}")
        return _PreparedStyle(self.operations.upload_array(vectors))

    def run_step(self, inputs: StepInputs) -> StepOutputs:
        spec = self.manifest.spec
        if self._session is None:
            return self.device_operations.run_step(inputs, inputs.style.vectors, spec)
        image, *arrays = map(np.asarray, build_step_arrays(inputs, spec))
        session, vectors = self._select_session(inputs) or (self._session, inputs.style.vectors)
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

    def _select_session(self, inputs: StepInputs) -> tuple[InferenceSession, np.ndarray] | None:
        """Return a specialized session, if one is open, and the part of the style vectors that it takes."""
        style, graphs = inputs.style, self.manifest.graphs
        is_constant = CONSTANT_COLOR_GRAPH in graphs and not inputs.match_color
        name = CONSTANT_COLOR_GRAPH if is_constant else CONSTANT_STYLE_GRAPH
        if self.runtime.precision != "int8" or name not in graphs:
            return None
        constant_size = style.vectors.shape[1] - (0 if is_constant else self.manifest.spec.color_size)
        if style.specialization is None or style.specialization.graph_name != name:
            style.specialization = self._specializer.find_specialization(name, style.vectors[:, :constant_size])
        step_count = 1 if inputs.update_rate else prod(inputs.image.shape[:2]) / _STEP_PIXELS
        session = self._specializer.get_session(style.specialization, step_count, self.open_graph)
        return (session, style.vectors[:, constant_size:]) if session else None

    def _open_step_graph(self) -> tuple[InferenceSession, Runtime]:
        options, device = self._options, self._options.device
        if device == "auto":
            device = "cuda" if options.precision != "int8" and has_nvidia_gpu() else "cpu"
        if device != "cpu":
            precision = self._choose_precision("fp16")
            graph = self.manifest.get_graph(STEP_GRAPHS[precision])
            try:
                session = open_accelerated_session(graph, device, options.threads)
                if device == "cuda":
                    probe_frame_graphs()
                return session, Runtime(device, "onnx", precision)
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
