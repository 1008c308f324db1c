"""What has changed between two previews beyond the sensor's noise, down to a single stroke of small text."""

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.color import compute_levels
from brushcam.imaging.flow import MAX_NOISE_LEVEL, Motion
from brushcam.imaging.resize import get_size, resize_image
from brushcam.imaging.warp import find_motion, warp_image

# In 8-bit levels.
_MIN_CHANGE, _NOISE_FACTOR = 4, 3  # a pixel's threshold is the first, plus the second times the median difference
_MIN_CELL_CHANGE = 1
_MISMATCH_RANGE = 12  # above the threshold, at which a pixel has changed entirely
_FLOW_TOLERANCE = 0.4  # of the contrast around a pixel that moves, since the flow is never exact
_NEIGHBORS = np.ones((3, 3), np.uint8)


def measure_mismatch(previous: np.ndarray, current: np.ndarray, motion: Motion) -> np.ndarray:
    """Return a map in 0..1, of the flow's size, of the details that `motion` does not explain."""
    size = get_size(motion.flow)
    difference, threshold = _compare_images(warp_image(previous, motion.flow), current)
    contrast = cv2.morphologyEx(cv2.extractChannel(current, 1), cv2.MORPH_GRADIENT, _NEIGHBORS)
    peak_difference, peak_contrast = (
        resize_image(cv2.dilate(values, _NEIGHBORS), size).astype(np.float32) for values in (difference, contrast)
    )
    tolerance = threshold + _FLOW_TOLERANCE * peak_contrast * np.minimum(2 * motion.magnitude, 1)
    mismatch = np.clip((peak_difference - tolerance) / _MISMATCH_RANGE, 0, 1)
    return cv2.blur(cv2.dilate(mismatch, _NEIGHBORS), (3, 3))


def find_changed_cells(previous: np.ndarray, current: np.ndarray, flow: np.ndarray, grid_size: Size) -> np.ndarray:
    """Return booleans of `grid_size`: whether a cell has moved, or differs in any pixel or in its mean."""
    difference, threshold = _compare_images(previous, current)
    means = [resize_image(image, grid_size) for image in (previous, current)]
    has_drifted = compute_levels(cv2.absdiff(*means)) > _MIN_CELL_CHANGE + threshold // 8
    return (
        has_drifted | reduce_to_cells(difference > threshold, grid_size) | reduce_to_cells(find_motion(flow), grid_size)
    )


def reduce_to_cells(values: np.ndarray, grid_size: Size) -> np.ndarray:
    """Return booleans of `grid_size`: whether any of a cell's `values` is not 0."""
    return cv2.resize((values > 0).view(np.uint8) * np.uint8(255), grid_size, interpolation=cv2.INTER_AREA) > 0


def _compare_images(previous: np.ndarray, current: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each pixel's difference, and the largest that noise explains."""
    difference = compute_levels(cv2.absdiff(previous, current))
    return difference, _MIN_CHANGE + _NOISE_FACTOR * min(float(np.median(difference[::8, ::8])), MAX_NOISE_LEVEL)
