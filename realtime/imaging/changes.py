"""What has changed between two previews beyond the sensor's noise, down to a single stroke of small text."""

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.color import compute_levels
from brushcam.imaging.difference import compute_difference, estimate_noise_level
from brushcam.imaging.flow import Motion
from brushcam.imaging.resize import get_size, resize_image, scale_size
from brushcam.imaging.warp import warp_image

# In 8-bit levels.
_MIN_CHANGE, _NOISE_FACTOR = 4, 3  # a pixel's threshold is the first, plus the second times the median difference
_MIN_DRIFT = 2.5
_ISOLATED_FACTOR = 0.5  # for the drift of a block that its neighbors do not share, as a codec causes it
_MISMATCH_RANGE = 12  # above the threshold, at which a pixel has changed entirely
_FLOW_TOLERANCE = 0.4  # of the contrast around a pixel that moves, since the flow is never exact
_DRIFT_MISMATCH = 0.7  # a slow blend of bytes would round a change of a few levels away
_NEIGHBORS = np.ones((3, 3), np.uint8)


def measure_mismatch(previous: np.ndarray, current: np.ndarray, motion: Motion) -> np.ndarray:
    """Return a map in 0..1, of the thumbnails' size, of the changes that `motion` does not explain."""
    size, warped = get_size(motion.magnitude), warp_image(previous, motion.flow)
    difference, threshold = _compare_pixels(warped, current)
    contrast = cv2.morphologyEx(cv2.extractChannel(current, 1), cv2.MORPH_GRADIENT, _NEIGHBORS)
    peak_difference, peak_contrast = (
        resize_image(cv2.dilate(values, _NEIGHBORS), size).astype(np.float32) for values in (difference, contrast)
    )
    tolerance = threshold + _FLOW_TOLERANCE * peak_contrast * np.minimum(2 * motion.magnitude, 1)
    mismatch = cv2.dilate(np.clip((peak_difference - tolerance) / _MISMATCH_RANGE, 0, 1), _NEIGHBORS)
    drift = cv2.resize(np.float32(_DRIFT_MISMATCH) * _find_drift(warped, current, threshold), size)
    return np.maximum(cv2.blur(mismatch, (3, 3)), drift * (1 - motion.normalized_magnitude))


def find_changed_cells(previous: np.ndarray, current: np.ndarray, grid_size: Size) -> np.ndarray:
    """Return booleans of `grid_size`: whether a cell differs in any pixel or in its mean."""
    difference, threshold = _compare_pixels(previous, current)
    changes = difference > threshold, _find_drift(previous, current, threshold)
    return np.any([reduce_to_cells(values, grid_size) for values in changes], 0)


def reduce_to_cells(values: np.ndarray, grid_size: Size) -> np.ndarray:
    """Return booleans of `grid_size`: whether any of a cell's `values` is not 0."""
    return cv2.resize((values > 0).view(np.uint8) * np.uint8(255), grid_size, interpolation=cv2.INTER_AREA) > 0


def _find_drift(previous: np.ndarray, current: np.ndarray, threshold: float) -> np.ndarray:
    """Return booleans at 1/16 of the size: whether the mean has changed, if by too little for any one pixel."""
    first, second = (resize_image(image, scale_size(get_size(image), 1 / 16)) for image in (previous, current))
    changes = cv2.subtract(first, second, dtype=cv2.CV_32F)
    drift = cv2.max(np.abs(cv2.blur(changes, (3, 3))), np.abs(changes) * _ISOLATED_FACTOR)
    return compute_levels(drift) > _MIN_DRIFT + threshold // 10


def _compare_pixels(previous: np.ndarray, current: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each pixel's difference, and the largest that noise explains."""
    difference = compute_difference(previous, current)
    return difference, _MIN_CHANGE + _NOISE_FACTOR * estimate_noise_level(difference[::8, ::8])
