"""Enlarging the network's result: the source's detail that it did not see, and the gated texture layer."""

from math import ceil
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy import int16, uint8, uint16

from brushcam.core.frame import Size
from brushcam.imaging.boxes import Box
from brushcam.imaging.enlargement import Taps, create_cubic_taps, enlarge_row
from brushcam.imaging.kernels import (
    UNIT_FACTOR,
    add_product,
    allow_in_kernels,
    compile_kernel,
    require_array,
    run_in_bands,
)
from brushcam.imaging.resize import get_size, resize_image
from brushcam.imaging.texture.constants import NEUTRAL_LEVEL

DETAIL_GAIN = 0.8
NOISE_LEVEL = 2  # 8-bit levels that are taken off the source's detail, since sensor noise in it would flicker
GATE_UNIT = 168  # the level of a gate of 1, in the uint8 image that holds it
GATE_STRIDE = 4  # pixels at the inference size for each of the gate's
_DETAIL_FACTOR = round(DETAIL_GAIN * UNIT_FACTOR)


def extract_detail(source: np.ndarray, reduced: np.ndarray) -> np.ndarray:
    """Return the Laplacian band of the luma, as bytes centered on 128."""
    luma, reduced_luma = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (source, reduced))
    return cv2.addWeighted(luma, DETAIL_GAIN, resize_image(reduced_luma, get_size(source)), -DETAIL_GAIN, 128)


def compute_gate_size(size: Size) -> Size:
    return ceil(size[0] / GATE_STRIDE), ceil(size[1] / GATE_STRIDE)


def compute_gate_box(box: Box) -> Box:
    """`box` starts at multiples of `GATE_STRIDE`."""
    return Box(*(ceil(edge / GATE_STRIDE) for edge in box))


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
    if texture is None:  # one row of zero factors is broadcast
        layer, factors = source, np.zeros((1, source.shape[1]), uint8)
    else:
        layer, factors = texture.layer, _compute_factors(texture, False)
    packed, result = np.empty((*stylized.shape[:2], 4), uint8), np.empty(source.shape, uint8)
    run_in_bands(_pack_rows, packed, require_array(stylized), require_array(reduced))
    taps = map(create_cubic_taps, stylized.shape[:2], source.shape[:2], strict=True)
    run_in_bands(_restore_rows, result, packed, require_array(source), require_array(layer), factors, *taps)
    return result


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


@allow_in_kernels
def _compute_luma(levels: np.ndarray, offset: int) -> uint8:
    return uint8(uint16(77 * levels[offset] + 150 * levels[offset + 1] + 29 * levels[offset + 2] + 128) >> 8)


@compile_kernel
def _pack_rows(top: int, bottom: int, packed: np.ndarray, stylized: np.ndarray, reduced: np.ndarray) -> None:
    """Give each pixel of `stylized` the luma of `reduced` as a fourth channel, so that one pass enlarges both."""
    target, colors, source = packed[top:bottom].ravel(), stylized[top:bottom].ravel(), reduced[top:bottom].ravel()
    for index in range(len(target) // 4):
        for channel in range(3):
            target[4 * index + channel] = colors[3 * index + channel]
        target[4 * index + 3] = _compute_luma(source, 3 * index)


@compile_kernel
def _restore_rows(
    top: int,
    bottom: int,
    result: np.ndarray,
    packed: np.ndarray,
    source: np.ndarray,
    layer: np.ndarray,
    factors: np.ndarray,
    row_taps: Taps,
    column_taps: Taps,
) -> None:
    for y in range(top, bottom):
        enlarged = enlarge_row(packed, y, row_taps, column_taps)
        target, colors, details, weights = (
            result[y].ravel(),
            source[y].ravel(),
            layer[y].ravel(),
            factors[y % len(factors)],
        )
        for x in range(len(weights)):
            detail = int16(int16(_compute_luma(colors, 3 * x)) - int16(enlarged[4 * x + 3]))
            detail = int16(detail - min(max(detail, int16(-NOISE_LEVEL)), int16(NOISE_LEVEL)))
            for channel in range(3):
                level = add_product(enlarged[4 * x + channel], detail, int16(_DETAIL_FACTOR))
                target[3 * x + channel] = add_product(
                    level, int16(details[3 * x + channel] - NEUTRAL_LEVEL), int16(weights[x])
                )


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
