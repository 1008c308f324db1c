"""Sample positions and weights, as OpenCV has them, for the kernels that resize and warp."""

import numpy as np


def locate_samples(length: int, new_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the old sample before each new one, from -1, and the distance from it in 0..1.

    The last is repeated up to a multiple of 4, since a vector holds four pixels.
    """
    centers = np.arange(new_length + -new_length % 4).clip(0, new_length - 1) + 0.5
    indices, fractions = np.divmod(centers * length / new_length - 0.5, 1)
    return indices.astype(np.int64), fractions


def compute_cubic_weights(fractions: np.ndarray) -> np.ndarray:
    """Return the weights of the samples at -1, 0, 1 and 2, along a new last axis, for `fractions` in 0..1."""
    distances = np.abs(fractions[..., None] - np.arange(-1, 3))
    near, far = (1.25 * distances - 2.25) * distances**2 + 1, -0.75 * (distances - 1) * (distances - 2) ** 2
    return np.where(distances < 1, near, far).astype(np.float32)


def quantize_weights(weights: np.ndarray, unit: int) -> np.ndarray:
    """Return int16 weights whose sum along the last axis is exactly `unit`."""
    return np.diff(np.round(unit * weights.cumsum(-1)), prepend=0).astype(np.int16)
