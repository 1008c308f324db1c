"""Keeping the transparent pixels of a frame from affecting its visible ones."""

import cv2
import numpy as np

from brushcam.core.frame import Size


def fill_transparent_pixels(image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return a copy with the mean visible color where `alpha` is 0, because editors leave any color there."""
    filled = np.empty(image.shape, np.uint8)
    cv2.rectangle(filled, (0, 0), image.shape[1::-1], cv2.mean(image, alpha), cv2.FILLED)  # faster than broadcasting
    return cv2.copyTo(image, alpha, filled)


def compute_visibility(alpha: np.ndarray, size: Size) -> np.ndarray:
    """Return float32 weights at `size`. The largest is 1 unless all are 0, so a fade of `alpha` has no effect."""
    weights = cv2.resize(alpha.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return weights / (weights.max() or 1)
