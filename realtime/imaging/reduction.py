"""`resize_rgb`: `resize_image` for the frame path's RGB images, in about 60% of OpenCV's time."""

from functools import lru_cache

import numpy as np
from numpy import uint8, uint16

from brushcam.core.frame import Size
from brushcam.imaging.interpolation import locate_samples
from brushcam.imaging.kernels import allow_in_kernels, compile_kernel, require_array, run_in_bands
from brushcam.imaging.resize import resize_image
from brushcam.imaging.vectors import Vector, cast_vector, join_vectors, load_vector, select_lanes, store_vector

# Of four loads of eight bytes, each of which starts with two adjacent pixels.
_LEFT_LANES = tuple(8 * (lane // 4) + lane % 4 for lane in range(16))
_RIGHT_LANES = tuple(lane + 3 for lane in _LEFT_LANES)
_RGB_LANES = (0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 3, 7, 11, 15)


def resize_rgb(image: np.ndarray, size: Size) -> np.ndarray:
    return resize_image(image, size, _reduce_rgb)


@lru_cache(32)
def _create_taps(length: int, new_length: int) -> tuple[np.ndarray, np.ndarray]:
    indices, fractions = locate_samples(length, new_length)
    return indices.clip(0), np.round(256 * fractions * (indices >= 0)).astype(uint16).repeat(4)


def _reduce_rgb(image: np.ndarray, size: Size) -> np.ndarray:
    result, (height, width, _) = np.empty((size[1], size[0], 3), uint8), image.shape
    taps = *_create_taps(height, size[1]), *_create_taps(width, size[0])
    run_in_bands(_reduce_rows, result, require_array(image).reshape(height, 3 * width), *taps)
    return result


@allow_in_kernels
def _load_pairs(line: np.ndarray, columns: np.ndarray, x: int) -> Vector:
    return join_vectors(load_vector(line, 3 * columns[x], 8), load_vector(line, 3 * columns[x + 1], 8))


@compile_kernel
def _reduce_rows(
    top: int,
    bottom: int,
    result: np.ndarray,
    levels: np.ndarray,
    rows: np.ndarray,
    row_weights: np.ndarray,
    columns: np.ndarray,
    column_weights: np.ndarray,
) -> None:
    """Bilinear. The two passes round ties in opposite directions, so that halving does not brighten."""
    line, reduced = np.empty(levels.shape[1] + 8, uint8), np.empty(3 * len(columns) + 4, uint8)
    for y in range(top, bottom):
        above, below, weight = levels[rows[y]], levels[min(rows[y] + 1, len(levels) - 1)], row_weights[4 * y]
        for index in range(len(above)):
            line[index] = uint16(above[index] * uint16(256 - weight) + below[index] * weight + 127) >> 8
        line[-8:-5] = line[-11:-8]  # the last pixel, as its own right neighbor
        for group in range(len(columns) // 4):
            pairs = join_vectors(_load_pairs(line, columns, 4 * group), _load_pairs(line, columns, 4 * group + 2))
            left = cast_vector(select_lanes(pairs, _LEFT_LANES), uint16)
            right = cast_vector(select_lanes(pairs, _RIGHT_LANES), uint16)
            pixels = (left * 256 + (right - left) * load_vector(column_weights, 16 * group, 16) + 128) >> 8
            store_vector(reduced, 12 * group, select_lanes(cast_vector(pixels, uint8), _RGB_LANES))
        target = result[y].ravel()
        for index in range(len(target)):
            target[index] = reduced[index]
