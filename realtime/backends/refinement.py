"""A model with a refinement network, which adds fine texture to an image that is stylized at half size."""

from dataclasses import replace

import cv2
import numpy as np

from brushcam.backends.onnx_model import OnnxModel
from brushcam.backends.step_arrays import pad_image
from brushcam.imaging.detail import extract_detail
from brushcam.imaging.operations import HOST_OPERATIONS
from brushcam.imaging.resize import get_size, resize_image, scale_size
from brushcam.models.manifest import INT8_REFINEMENT_GRAPH, REFINEMENT_GRAPH
from brushcam.models.protocol import PreparedStyle, StepInputs, StepOutputs

REFINEMENT_INPUT_NAMES = ("draft", "detail")
_DEFAULT_SHORT_EDGE = 2160


class RefinedModel:
    """A `StyleModel` around the model of a tuned file that has a refinement graph."""

    operations = HOST_OPERATIONS

    def __init__(self, coarse_model: OnnxModel) -> None:
        self._coarse_model, self.runtime = coarse_model, coarse_model.runtime
        manifest = coarse_model.manifest
        spec = replace(manifest.spec, stride=2 * manifest.spec.stride, default_short_edge=_DEFAULT_SHORT_EDGE)
        # The refinement belongs to one style, so no other style's vector may be blended into it.
        self.manifest = replace(manifest, spec=spec, model_id=f"{manifest.model_id}:{manifest.path.resolve()}")
        is_int8 = self.runtime.precision == "int8" and INT8_REFINEMENT_GRAPH in manifest.graphs
        self._session = coarse_model.open_graph(INT8_REFINEMENT_GRAPH if is_int8 else REFINEMENT_GRAPH)

    def encode_style(self, style_image: np.ndarray) -> np.ndarray:
        return self._coarse_model.encode_style(style_image)

    def prepare_style(self, vectors: np.ndarray) -> PreparedStyle:
        return self._coarse_model.prepare_style(vectors)

    def run_step(self, inputs: StepInputs) -> StepOutputs:
        padded = pad_image(inputs.image, 4, 8)
        reduced = resize_image(padded, scale_size(get_size(padded), 0.5))
        layer = None if inputs.layer is None else resize_image(pad_image(inputs.layer, 4, 8), get_size(reduced))
        outputs = self._coarse_model.run_step(
            replace(inputs, image=reduced, layer=layer, noise=inputs.noise.scale_offset(0.5))
        )
        coarse_image, detail = np.ascontiguousarray(outputs.get_image()), extract_detail(padded, reduced)
        residual = self._session.run(None, dict(zip(REFINEMENT_INPUT_NAMES, (coarse_image, detail), strict=True)))[0]
        if inputs.match_color:  # the residual has the style image's colors
            residual = cv2.cvtColor(cv2.cvtColor(residual, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        image = enlarge_coarse_image(coarse_image, detail)
        cv2.addWeighted(image, 1, residual, inputs.strength, -128 * inputs.strength, dst=image)
        height, width = inputs.image.shape[:2]
        return replace(outputs, image=image[:height, :width])


def enlarge_coarse_image(coarse_image: np.ndarray, detail: np.ndarray) -> np.ndarray:
    """Return the image that the residual is added to, in training too."""
    image = cv2.resize(coarse_image, get_size(detail))
    return cv2.addWeighted(image, 1, cv2.cvtColor(detail, cv2.COLOR_GRAY2RGB), 1, -128, dst=image)
