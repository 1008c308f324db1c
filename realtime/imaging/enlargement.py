"""Bicubic enlargement of images with four channels, one row at a time, so that a kernel can finish it in the cache."""

from functools import lru_cache

import numpy as np
from numpy import int16, uint8

from brushcam.imaging.interpolation import compute_cubic_weights, locate_samples, quantize_weights
from brushcam.imaging.kernels import allow_in_kernels, load_levels, store_levels
from brushcam.imaging.vectors import Vector, join_vectors, select_lanes

_WEIGHT_BITS = 6
_ROUNDING = 1 << _WEIGHT_BITS - 1
_MARGIN = 8  # levels at each end of a line: two pixels
# Of two vectors of 16 lanes. Each sum of a pair halves the number of taps.
_LOW_HALVES = (*range(8), *range(16, 24))
_HIGH_HALVES = tuple(lane + 8 for lane in _LOW_HALVES)
_EVEN_QUARTERS = tuple(start + channel for start in (0, 16, 8, 24) for channel in range(4))
_ODD_QUARTERS = tuple(lane + 4 for lane in _EVEN_QUARTERS)

type Taps = tuple[np.ndarray, np.ndarray]  # each sample's first index, from -2; and its weights, by tap and channel


@lru_cache(16)
def create_cubic_taps(length: int, new_length: int) -> Taps:
    indices, fractions = locate_samples(length, new_length)
    return indices - 1, quantize_weights(compute_cubic_weights(fractions), 1 << _WEIGHT_BITS).repeat(4, 1)


@allow_in_kernels
def enlarge_row(image: np.ndarray, y: int, row_taps: Taps, column_taps: Taps) -> np.ndarray:
    """Return the flat row `y` of the enlarged `image`, with up to three more pixels."""
    levels, (rows, row_weights), (columns, _) = image.reshape(len(image), -1), row_taps, column_taps
    padded, enlarged = np.empty(levels.shape[1] + 2 * _MARGIN, uint8), np.empty(4 * len(columns), uint8)
    line, last = padded[_MARGIN:-_MARGIN], len(levels) - 1
    first, second = levels[max(rows[y], 0)], levels[max(rows[y] + 1, 0)]
    third, fourth = levels[min(rows[y] + 2, last)], levels[min(rows[y] + 3, last)]
    weights = row_weights[y, 0], row_weights[y, 4], row_weights[y, 8], row_weights[y, 12]
    for index in range(len(line)):
        total = first[index] * weights[0] + second[index] * weights[1] + third[index] * weights[2]
        total = int16(total + fourth[index] * weights[3] + _ROUNDING)
        line[index] = min(max(int16(total >> _WEIGHT_BITS), int16(0)), int16(255))
    for index in range(_MARGIN):
        padded[index], padded[-1 - index] = line[index % 4], line[-1 - index % 4]
    for group in range(len(columns) // 4):
        x = 4 * group
        pairs = join_vectors(_apply_taps(padded, column_taps, x), _apply_taps(padded, column_taps, x + 1))
        sums = select_lanes(pairs, _EVEN_QUARTERS) + select_lanes(pairs, _ODD_QUARTERS) + _ROUNDING
        store_levels(enlarged, 4 * x, sums >> _WEIGHT_BITS)
    return enlarged


@allow_in_kernels
def _apply_taps(line: np.ndarray, taps: Taps, x: int) -> Vector:
    """Return two partial sums for each channel of the pixels `x` and `x` + 2."""
    columns, weights = taps
    first = load_levels(line, 4 * columns[x] + _MARGIN) * load_levels(weights, 16 * x)
    products = join_vectors(first, load_levels(line, 4 * columns[x + 2] + _MARGIN) * load_levels(weights, 16 * x + 32))
    return select_lanes(products, _LOW_HALVES) + select_lanes(products, _HIGH_HALVES)
