"""Enlarging the network's result: the source's detail that it did not see, and the gated texture layer."""

from math import ceil
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy import int16

from brushcam.core.frame import Size
from brushcam.imaging.kernels import UNIT_FACTOR, add_product, compile_kernel, require_array, run_in_bands
from brushcam.imaging.resize import get_size, resize_image
from brushcam.imaging.texture.constants import NEUTRAL_LEVEL

DETAIL_GAIN = 0.8
NOISE_LEVEL = 2  # 8-bit levels that are taken off the source's detail, since sensor noise in it would flicker
GATE_UNIT = 168  # the level of a gate of 1, in the uint8 image that holds it
_DETAIL_FACTOR = round(DETAIL_GAIN * UNIT_FACTOR)


def extract_detail(source: np.ndarray, reduced: np.ndarray) -> np.ndarray:
    """Return the Laplacian band of the luma, as bytes centered on 128."""
    luma, low_band = _compute_luma_bands(source, reduced)
    return cv2.addWeighted(luma, DETAIL_GAIN, low_band, -DETAIL_GAIN, 128)


def _compute_luma_bands(source: np.ndarray, reduced: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the luma of `source`, and that of `reduced` at the same size. Their difference is the detail."""
    luma, reduced_luma = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (source, reduced))
    return luma, resize_image(reduced_luma, get_size(source))


def compute_gate_size(size: Size) -> Size:
    return ceil(size[0] / 4), ceil(size[1] / 4)


def convert_gate(gate: np.ndarray) -> np.ndarray:
    """Return the network's float32 gate as an image, which is warped and blended like any other."""
    return cv2.cvtColor(cv2.convertScaleAbs(gate, alpha=GATE_UNIT), cv2.COLOR_GRAY2RGB)


class GatedLayer(NamedTuple):
    """A term `gain` * max(`gate`, `min_gate`) * `layer`. `gate` and a map `gain` are stretched over the layer."""

    gate: Any
    layer: Any
    gain: np.ndarray | float
    min_gate: float = 0.0


def restore_size(
    stylized: np.ndarray, reduced: np.ndarray, source: np.ndarray, texture: GatedLayer | None = None
) -> np.ndarray:
    """Resize `stylized` to the size of `source`, and add the detail that downscaling it to `reduced` removed.

    A `texture` has the larger of the two sizes.
    """
    if get_size(source) <= get_size(stylized):
        return resize_image(stylized if texture is None else add_texture(stylized, texture), get_size(source))
    resized = resize_image(stylized, get_size(source))
    run_in_bands(_add_detail_rows, resized, *_compute_luma_bands(source, reduced))
    if texture is not None:
        run_in_bands(_add_layer_rows, resized, require_array(texture.layer), _compute_factors(texture, False), 1)
    return resized


def add_texture(image: np.ndarray, texture: GatedLayer, is_excess: bool = False) -> np.ndarray:
    """With `is_excess`, instead subtract what `GatedLayer.min_gate` adds to the term."""
    result, factors = np.array(image, order="C"), _compute_factors(texture, is_excess)
    run_in_bands(_add_layer_rows, result, require_array(texture.layer), factors, -1 if is_excess else 1)
    return result


def _compute_factors(texture: GatedLayer, is_excess: bool) -> np.ndarray:
    gate, layer, gain, min_gate = texture
    gates = cv2.extractChannel(gate, 0) / np.float32(GATE_UNIT)
    weights = np.maximum(gates, min_gate) - (gates if is_excess else 0)
    weights *= cv2.resize(gain, get_size(weights)) if isinstance(gain, np.ndarray) else gain
    return cv2.resize(cv2.convertScaleAbs(weights, alpha=UNIT_FACTOR), get_size(layer))


@compile_kernel
def _add_detail_rows(top: int, bottom: int, image: np.ndarray, luma: np.ndarray, low_band: np.ndarray) -> None:
    levels, high, low = image[top:bottom].ravel(), luma[top:bottom].ravel(), low_band[top:bottom].ravel()
    for index in range(len(high)):
        detail = int16(int16(high[index]) - int16(low[index]))
        detail = int16(detail - min(max(detail, int16(-NOISE_LEVEL)), int16(NOISE_LEVEL)))
        for channel in range(3):
            levels[3 * index + channel] = add_product(levels[3 * index + channel], detail, int16(_DETAIL_FACTOR))


@compile_kernel
def _add_layer_rows(
    top: int, bottom: int, image: np.ndarray, layer: np.ndarray, factors: np.ndarray, sign: int
) -> None:
    levels, details = image[top:bottom].ravel(), layer[top:bottom].ravel()
    weights = factors[top:bottom].ravel()
    for index in range(len(weights)):
        factor = int16(weights[index] * int16(sign))
        for channel in range(3):
            detail = int16(details[3 * index + channel] - NEUTRAL_LEVEL)
            levels[3 * index + channel] = add_product(levels[3 * index + channel], detail, factor)
