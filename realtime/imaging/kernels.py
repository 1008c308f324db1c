"""Loops over pixels that Numba compiles, for work that would take OpenCV several passes or hundreds of calls.

Numba compiles each combination of dtypes and layouts separately, so pass only writable, contiguous arrays. Its cache
notices a change of a kernel's own file only.
"""

from collections.abc import Callable
from functools import cache, wraps
from itertools import pairwise
from threading import Lock
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from numpy import int16

from brushcam.core.workers import Workers
from brushcam.imaging.vectors import Vector, cast_vector, load_vector, store_vector

UNIT_FACTOR = 128  # a factor of 1 in `add_product`, whose products then fit in 16 bits
LEVEL_COUNT = 16  # 16-bit lanes in an AVX2 register
_MAX_BAND_COUNT = 8
_MIN_BAND_PIXELS = 100_000  # a smaller band takes less time than waking a thread

_workers = Workers("kernels", _MAX_BAND_COUNT - 1)
_subroutines: list[Callable[..., Any]] = []
_lock = Lock()


def compile_kernel[**Parameters](function: Callable[Parameters, None]) -> Callable[Parameters, None]:
    """Compile `function` at its first call. It then runs without the GIL."""

    @cache
    def get_kernel() -> Callable[Parameters, None]:
        from brushcam.imaging.compiler import create_kernel  # only commands that stylize wait for Numba's import

        return create_kernel(function, _subroutines)

    @wraps(function)
    def run_kernel(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> None:
        with _lock:
            kernel = get_kernel()
        kernel(*arguments, **keywords)

    return run_kernel


def allow_in_kernels[Function: Callable[..., Any]](function: Function) -> Function:
    _subroutines.append(function)
    return function


@allow_in_kernels
def add_product(level: Any, difference: int16, factor: int16) -> int16:
    """Return `level` + `difference` * `factor` / `UNIT_FACTOR`, saturated to 0..255.

    Numba widens every result to 64 bits, so only these casts give vectors of 16-bit lanes.
    """
    change = int16(int16(int16(difference * factor) + UNIT_FACTOR // 2) >> 7)
    return min(max(int16(level + change), int16(0)), int16(255))


@allow_in_kernels
def load_levels(array: np.ndarray, offset: int) -> Vector:
    """Return `LEVEL_COUNT` integers as int16 lanes."""
    return cast_vector(load_vector(array, offset, LEVEL_COUNT), int16)


@allow_in_kernels
def store_levels(array: np.ndarray, offset: int, levels: Vector) -> None:
    """The inverse of `load_levels`. It saturates."""
    store_vector(array, offset, cast_vector(np.minimum(np.maximum(levels, 0), 255), np.uint8))


@allow_in_kernels
def mix_levels(background: Vector, foreground: Vector, factor: Vector) -> Vector:
    """`factor` is the weight of `foreground`, up to `UNIT_FACTOR`."""
    return background + (((foreground - background) * factor + UNIT_FACTOR // 2) >> 7)


def require_array(array: np.ndarray) -> np.ndarray:
    """Return an input of a kernel as contiguous and writable. A read-only one is not copied, so never write to it."""
    if (array := np.ascontiguousarray(array)).flags.writeable:
        return array
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(owner=array, __array_interface__=interface))


def run_in_bands(kernel: Callable[..., None], image: np.ndarray, *arguments: Any) -> None:
    """Call `kernel(top, bottom, image, *arguments)` for bands of the rows of `image`, on OpenCV's number of threads."""
    height, width = image.shape[:2]
    band_count = max(1, min(cv2.getNumThreads(), _MAX_BAND_COUNT, height * width // _MIN_BAND_PIXELS))
    first, *others = pairwise(height * index // band_count for index in range(band_count + 1))
    futures = [_workers.submit(kernel, *rows, image, *arguments) for rows in others]
    kernel(*first, image, *arguments)
    for rows, future in zip(others, futures, strict=True):
        if future.cancel():  # the other cores are busy
            kernel(*rows, image, *arguments)
        else:
            future.result()
