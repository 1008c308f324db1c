"""How much two images differ in each pixel, and how much of that is sensor noise."""

import numpy as np
from numpy import int16

from brushcam.imaging.kernels import compile_kernel, require_array

_MAX_NOISE_LEVEL = 4


def compute_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the largest absolute difference among the three channels of two uint8 images of one size."""
    result = np.empty(first.shape[:2], np.uint8)
    _subtract_pixels(result.ravel(), require_array(first).ravel(), require_array(second.reshape(first.shape)).ravel())
    return result


def estimate_noise_level(differences: np.ndarray) -> int:
    """Return their median, up to a limit."""
    counts = np.bincount(differences.ravel()).cumsum()  # np.median takes several times as long
    return min(int(counts.searchsorted(differences.size / 2)), _MAX_NOISE_LEVEL)


@compile_kernel
def _subtract_pixels(result: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for index in range(len(result)):
        largest = int16(0)
        for channel in range(3):
            difference = int16(int16(first[3 * index + channel]) - int16(second[3 * index + channel]))
            largest = max(largest, difference, int16(-difference))
        result[index] = largest
