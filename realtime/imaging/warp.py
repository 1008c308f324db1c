"""Warping an image along a flow."""

from functools import lru_cache

import cv2
import numpy as np
from numpy import float32, int16, uint8

from brushcam.imaging.blending import blend_images, check_images
from brushcam.imaging.interpolation import compute_cubic_weights, quantize_weights
from brushcam.imaging.kernels import (
    LEVEL_COUNT,
    UNIT_FACTOR,
    allow_in_kernels,
    compile_kernel,
    load_levels,
    mix_levels,
    require_array,
    run_in_bands,
    store_levels,
)
from brushcam.imaging.resize import get_size
from brushcam.imaging.vectors import Vector, cast_vector, load_vector, select_lanes

_PHASE_BITS = 7
_PHASE_COUNT = 1 << _PHASE_BITS
# A block of pixels moves as one, which is still finer than the flow. A vector holds a row of it, and one more level.
_BLOCK_WIDTH, _MAX_BLOCK_HEIGHT = LEVEL_COUNT // 3, 4
_WINDOW_LENGTH = LEVEL_COUNT + 9  # the levels that a block reads from a row
_PIXEL_LANES = tuple(lane // 3 for lane in range(LEVEL_COUNT))
# Linear interpolation would visibly soften a moving face.
_WEIGHTS = compute_cubic_weights(np.arange(_PHASE_COUNT) / _PHASE_COUNT)
_COLUMN_WEIGHTS, _ROW_WEIGHTS = quantize_weights(_WEIGHTS, 1 << 7), quantize_weights(_WEIGHTS, 1 << 14)


def blend_warped(previous: np.ndarray, current: np.ndarray, flow: np.ndarray, retention: np.ndarray) -> np.ndarray:
    """Return `previous`, warped along `flow` and weighted by `retention`, over `current`. The maps have any sizes."""
    check_images(previous, current)
    if current.shape[1] <= _BLOCK_WIDTH:
        return blend_images(previous, current, retention)
    factors = np.empty(current.size // 3 + LEVEL_COUNT, uint8)  # longer, since the last vector reaches past the map
    factor_map = factors[:-LEVEL_COUNT].reshape(current.shape[:2])
    cv2.resize(cv2.convertScaleAbs(retention, alpha=UNIT_FACTOR), get_size(current), factor_map)
    return _blend_blocks(previous, current, flow, factors)


def warp_image(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Return an RGB `image`, over 5 pixels wide, warped along a `flow` of any size. Without motion, that is `image`."""
    if not cv2.hasNonZero(flow.reshape(len(flow), -1)):
        return image
    check_images(image, image)
    return _blend_blocks(image, image, flow, _get_unit_factors(image.size // 3))


@lru_cache(4)
def _get_unit_factors(pixel_count: int) -> np.ndarray:
    return np.full(pixel_count + LEVEL_COUNT, UNIT_FACTOR, uint8)


def _blend_blocks(previous: np.ndarray, current: np.ndarray, flow: np.ndarray, factors: np.ndarray) -> np.ndarray:
    (width, height), result = get_size(current), np.empty(current.shape, uint8)
    block_height = min(max(height // len(flow), 1), _MAX_BLOCK_HEIGHT)
    shifts = cv2.resize(flow, (-(-width // _BLOCK_WIDTH), -(-height // block_height)))
    zoom_x, zoom_y = _PHASE_COUNT * np.divide(get_size(current), get_size(flow), dtype=float32)
    images = require_array(previous), require_array(current)
    run_in_bands(_blend_rows, result, *images, factors, shifts, zoom_x, zoom_y, block_height)
    return result


@allow_in_kernels
def _filter_row(levels: np.ndarray, offset: int, phase: int) -> Vector:
    """Return (level - 128) * 128 for each interpolated level, which fits in 16 bits."""
    total = load_levels(levels, offset) * _COLUMN_WEIGHTS[phase, 0] - 128 * 128
    for tap in range(1, 4):
        total = total + load_levels(levels, offset + 3 * tap) * _COLUMN_WEIGHTS[phase, tap]
    return total


@allow_in_kernels
def _filter_column(lines: tuple[Vector, ...], phase: int) -> Vector:
    """Return the levels between four results of `_filter_row`. The high half of each product is in units of 1/32."""
    total = lines[0] * 0 + (128 * 32 + 17)  # 16 rounds the result, and 1 offsets the products' truncation
    for tap in range(4):
        total = total + cast_vector(cast_vector(lines[tap], np.int32) * _ROW_WEIGHTS[phase, tap] >> 16, int16)
    return np.minimum(np.maximum(total >> 5, 0), 255)


@allow_in_kernels
def _store_blend(result: np.ndarray, warped: Vector, current: np.ndarray, factors: np.ndarray, offset: int) -> None:
    factor = cast_vector(select_lanes(load_vector(factors, offset // 3, 8), _PIXEL_LANES), int16)
    store_levels(result, offset, mix_levels(load_levels(current, offset), warped, factor))


@allow_in_kernels
def _copy_window(window: np.ndarray, image: np.ndarray, first_level: int, top: int) -> None:
    """For a block that reads beyond the border, which is replicated. `first_level` is an index into a row."""
    height, width, _ = image.shape
    for index in range(_WINDOW_LENGTH):
        x, channel = divmod(first_level + index, 3)
        for row in range(len(window)):
            window[row, index] = image[min(max(top + row, 0), height - 1), min(max(x, 0), width - 1), channel]


@compile_kernel
def _blend_rows(
    top: int,
    bottom: int,
    result: np.ndarray,
    previous: np.ndarray,
    current: np.ndarray,
    factors: np.ndarray,
    shifts: np.ndarray,
    zoom_x: float32,
    zoom_y: float32,
    block_height: int,
) -> None:
    """`shifts` has each block's flow, which the zooms convert to phases."""
    height, width, _ = result.shape
    levels, window = previous.reshape(height, -1), np.empty((block_height + 3, _WINDOW_LENGTH), uint8)
    for block_row in range(top // block_height, -(-bottom // block_height)):
        start, stop = max(block_row * block_height, top), min((block_row + 1) * block_height, bottom)
        for column in range(shifts.shape[1]):
            left = min(3 * _BLOCK_WIDTH * column, 3 * width - LEVEL_COUNT)
            shift_x = round(shifts[block_row, column, 0] * zoom_x)
            shift_y = round(shifts[block_row, column, 1] * zoom_y)
            if not (shift_x or shift_y):
                for target in range(3 * start * width + left, 3 * stop * width, 3 * width):
                    _store_blend(result, load_levels(previous, target), current, factors, target)
                continue
            x0, y0 = left + 3 * ((shift_x >> _PHASE_BITS) - 1), start + (shift_y >> _PHASE_BITS) - 1
            phase_x, phase_y = shift_x & (_PHASE_COUNT - 1), shift_y & (_PHASE_COUNT - 1)
            source, offset, stride = levels, y0 * 3 * width + x0, 3 * width
            if not (0 <= x0 <= stride - _WINDOW_LENGTH and 0 <= y0 <= height - len(window)):
                _copy_window(window, previous, x0, y0)
                source, offset, stride = window, 0, _WINDOW_LENGTH
            first, second = _filter_row(source, offset, phase_x), _filter_row(source, offset + stride, phase_x)
            third = _filter_row(source, offset + 2 * stride, phase_x)
            for y in range(start, stop):
                fourth = _filter_row(source, offset + (y - start + 3) * stride, phase_x)
                warped = _filter_column((first, second, third, fourth), phase_y)
                _store_blend(result, warped, current, factors, 3 * y * width + left)
                first, second, third = second, third, fourth
