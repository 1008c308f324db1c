"""Thumbnails, and how well a flow explains the change between two of them.

A flow is a float32 map of any size. Its (x, y) vectors point to the previous frame, in its own cells.
"""

from typing import NamedTuple

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.difference import compute_difference, estimate_noise_level
from brushcam.imaging.kernels import compile_kernel
from brushcam.imaging.noise import get_pixel_grid
from brushcam.imaging.resize import get_size, resize_image, scale_size
from brushcam.imaging.warp import warp_image

_THUMBNAIL_PIXELS = 320 * 180
_MIN_SIDE = 32  # the dense flow that confirms a cut needs room for its pyramid
_FULL_DISPLACEMENT = 0.25  # thumbnail pixels from which one counts as moving; with less, a tripod's shaking would pulse
# Flow confidence is 1 below the first error, in 8-bit levels, and 0 above the second.
_MATCH_ERROR, _MISMATCH_ERROR = 5.0, 16.0


class Motion(NamedTuple):
    """All but `flow` have the thumbnails' size."""

    flow: np.ndarray
    magnitude: np.ndarray  # of the flow, in thumbnail pixels
    normalized_magnitude: np.ndarray  # in 0..1
    warped: np.ndarray  # the previous thumbnail, warped to the current one
    confidence: np.ndarray  # 0..1: how well `warped` matches the current thumbnail


def compute_thumbnail_size(size: Size) -> Size:
    width, height = size
    factor = 2 if height * width <= 4 * _THUMBNAIL_PIXELS else max(4, (height * width / _THUMBNAIL_PIXELS) ** 0.5)
    return max(_MIN_SIDE, round(width / factor)), max(_MIN_SIDE, round(height / factor))


def compute_preview_size(size: Size) -> Size:
    """Return the size at which the host looks for changes in an image of inference size `size`."""
    return scale_size(compute_thumbnail_size(size), 2)


def create_thumbnail(image: np.ndarray, size: Size | None = None) -> np.ndarray:
    """`size` is the inference size, if `image` is a preview."""
    thumbnail = resize_image(image, compute_thumbnail_size(size or get_size(image)))
    return cv2.GaussianBlur(thumbnail, (5, 5), 0.9)  # aliasing would make a translation look like a change


def remap_image(image: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
    """Return `image` warped along a `flow` of its own size."""
    positions = flow + get_pixel_grid(*flow.shape[:2])
    return cv2.remap(image, positions, None, interpolation, borderMode=cv2.BORDER_REPLICATE)


def measure_motion(previous: np.ndarray, current: np.ndarray, flow: np.ndarray) -> Motion:
    """Compare two thumbnails along `flow`."""
    size, warped = get_size(current), warp_image(previous, flow)
    error = cv2.blur(compute_difference(warped, current), (3, 3))
    max_error = _MISMATCH_ERROR + estimate_noise_level(error[::4, ::4])
    error = cv2.boxFilter(cv2.dilate(error, np.ones((3, 3), np.uint8)), cv2.CV_32F, (3, 3))
    confidence = ((max_error - error) * (1 / (_MISMATCH_ERROR - _MATCH_ERROR))).clip(0, 1)
    shifts = flow * np.float32(size[0] / flow.shape[1])
    _clear_new_pixels(confidence, shifts)
    # Not cv2.magnitude, whose rounding depends on the array's address.
    magnitude = cv2.resize(np.sqrt(np.square(shifts[..., 0]) + np.square(shifts[..., 1])), size)
    return Motion(flow, magnitude, np.minimum(magnitude * (1 / _FULL_DISPLACEMENT), 1), warped, confidence)


@compile_kernel
def _clear_new_pixels(confidence: np.ndarray, shifts: np.ndarray) -> None:
    """Zero what was outside the previous frame. `shifts` is the flow in the pixels of `confidence`."""
    (height, width), (row_count, column_count, _) = confidence.shape, shifts.shape
    for y in range(height):
        row = shifts[y * row_count // height]
        confidence[y, : max(round(-row[0, 0]), 0)] = 0
        confidence[y, max(width - round(row[-1, 0]), 0) :] = 0
    for x in range(width):
        column = shifts[:, x * column_count // width]
        confidence[: max(round(-column[0, 1]), 0), x] = 0
        confidence[max(height - round(column[-1, 1]), 0) :, x] = 0
