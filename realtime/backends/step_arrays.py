"""Between `StepInputs` and the arrays that every network's step takes."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from brushcam.core.frame import Size
from brushcam.imaging.boxes import Box
from brushcam.imaging.detail import compute_gate_size, convert_gate
from brushcam.imaging.noise import NOISE_STRIDE
from brushcam.imaging.operations import Pixels
from brushcam.imaging.resize import get_size
from brushcam.imaging.texture.constants import NEUTRAL_LEVEL
from brushcam.models.protocol import StepInputs, StepOutputs
from brushcam.models.spec import ModelSpec

_MIN_WEIGHT = np.float32(1e-6)  # a region too thin to be sampled then gets the whole image's statistics

type _Padder = Callable[[Pixels, int, int], Pixels]


class StepArrays(NamedTuple):
    """The step's inputs other than the style and the layer, in the order of `ModelSpec.step_input_names`."""

    image: Pixels  # with sides that are multiples of `ModelSpec.stride`
    noise_field: np.ndarray  # (H/8)x(W/8)x4
    region_weights: np.ndarray  # Kx(H/8)x(W/8)
    statistics: ArrayLike  # Kx2xC
    update_rate: np.ndarray


def compute_padding(sides: Iterable[int], multiple: int, min_side: int) -> list[int]:
    """Return how much each side lacks to be a multiple of `multiple` and at least `min_side`."""
    return [max(-side % multiple, min_side - side) for side in sides]


def pad_image(image: np.ndarray, multiple: int, min_side: int) -> np.ndarray:
    """Reflect the bottom and right edges by `compute_padding`."""
    bottom, right = compute_padding(image.shape[:2], multiple, min_side)
    return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REFLECT) if bottom or right else image


def build_step_arrays(inputs: StepInputs, spec: ModelSpec, pad_image: _Padder = pad_image) -> StepArrays:
    image = pad_image(inputs.image, spec.stride, spec.min_side)
    noise_field = inputs.noise.sample_field(*image.shape[:2])
    sizes = get_size(inputs.image), get_size(noise_field)
    weights = np.stack([compute_region_weights(mask, *sizes) for mask in inputs.region_masks])
    if inputs.statistics is None:
        statistics = np.zeros((len(weights), 2, spec.statistics_size), np.float32)
        return StepArrays(image, noise_field, weights, statistics, np.ones((), np.float32))
    return StepArrays(image, noise_field, weights, inputs.statistics, np.array(inputs.update_rate, np.float32))


def build_layer_arrays(inputs: StepInputs, spec: ModelSpec, pad_image: _Padder = pad_image) -> list[Pixels]:
    """Return the inputs that follow `StepArrays`."""
    if not spec.has_texture_layer:
        return []
    layer = np.full(inputs.image.shape, NEUTRAL_LEVEL, np.uint8) if inputs.layer is None else inputs.layer
    return [pad_image(layer, spec.stride, spec.min_side)]


def build_step_outputs(
    inputs: StepInputs, padded_image: ArrayLike, statistics: ArrayLike, gate: ArrayLike | None = None
) -> StepOutputs:
    width, height = get_size(inputs.image)
    if gate is not None:
        gate = convert_gate(np.asarray(gate)[Box.from_size(compute_gate_size((width, height))).slices])
    return StepOutputs(np.asarray(padded_image)[:height, :width], statistics, gate)


def compute_region_weights(mask: np.ndarray | None, size: Size, field_size: Size) -> np.ndarray:
    """Return how much each cell of the noise field counts in a region's statistics. `size` is the unpadded image's."""
    if mask is None:
        return np.ones(field_size[::-1], np.float32)
    weights = sample_region_weights(mask, size)
    padding = (0, field_size[1] - weights.shape[0]), (0, field_size[0] - weights.shape[1])
    return np.pad(weights, padding, "edge")


def sample_region_weights(mask: np.ndarray | None, size: Size) -> np.ndarray:
    """Return a region's weights, all above 0, for the cells of the noise field that an image of `size` covers."""
    column_count, row_count = (-(-side // NOISE_STRIDE) for side in size)
    if mask is None:
        return np.ones((row_count, column_count), np.float32)
    return cv2.resize(mask, (column_count, row_count)) + _MIN_WEIGHT
