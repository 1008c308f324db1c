"""Color preservation: the stylized luma, with the source's chroma and local mean brightness."""

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.resize import compute_inference_size, get_size, resize_image

_ANALYSIS_SHORT_EDGE = 45
_BRIGHTNESS_SIGMA = 0.04  # of the short edge: wider than a stroke, and narrower than a face
_MIN_WEIGHT = np.float32(1e-3)


def preserve_colors(stylized: np.ndarray, source: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Both images are HxWx3 uint8, and `weights` come from `compute_brightness_weights`."""
    stylized_luma, source_luma = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (stylized, source))
    luma_change = cv2.subtract(stylized_luma, source_luma, dtype=cv2.CV_16S)
    size = get_size(weights)
    weighted_sum, weight_sum = (
        cv2.GaussianBlur(values, (0, 0), _BRIGHTNESS_SIGMA * min(size))
        for values in (weights * resize_image(luma_change, size), weights)
    )
    mean_change = (weighted_sum / weight_sum).round().astype(np.int16)
    luma_change = cv2.subtract(luma_change, cv2.resize(mean_change, get_size(source)))
    # Adding one value to all three channels changes the luma, and leaves Cb and Cr.
    return cv2.add(source, cv2.merge([luma_change] * 3), dtype=cv2.CV_8U)


def compute_brightness_weights(size: Size, *maps: np.ndarray | float | None) -> np.ndarray:
    """Return a small map of how much each part of an image of `size` counts toward the mean brightness around it."""
    size = compute_inference_size(size, None, _ANALYSIS_SHORT_EDGE)
    weights = np.ones(size[::-1], np.float32)
    for weight in maps:
        if isinstance(weight, np.ndarray):
            weights *= cv2.resize(weight, size) + _MIN_WEIGHT
    return weights
