"""Blending two RGB images by a weight, or by a map of weights."""

import cv2
import numpy as np
from numpy import int16

from brushcam.core.errors import BrushcamError
from brushcam.imaging.boxes import Box, crop_map, find_bounding_box
from brushcam.imaging.kernels import UNIT_FACTOR, add_product, compile_kernel, require_array, run_in_bands
from brushcam.imaging.resize import get_size

_MAP_ALIGNMENT = 12  # pixels; a multiple of the usual ratios of an image's size to a mask's


def blend_images(foreground: np.ndarray, background: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
    """Return `weight * foreground + (1 - weight) * background`. A float32 map of weights is resized to fit."""
    if not isinstance(weight, np.ndarray):
        return foreground if weight >= 1 else cv2.addWeighted(foreground, weight, background, 1 - weight, 0)
    check_images(foreground, background)
    factors = cv2.resize(cv2.convertScaleAbs(weight, alpha=UNIT_FACTOR), get_size(foreground))
    result = np.empty(foreground.shape, np.uint8)
    run_in_bands(_blend_rows, result, require_array(foreground), require_array(background), factors)
    return result


def check_images(first: np.ndarray, second: np.ndarray) -> None:
    """Kernels check no bounds, and an image of a stored stream state may have any shape."""
    if not (first.shape == second.shape == (*second.shape[:2], 3) and first.dtype == second.dtype == np.uint8):
        shapes = " and ".join(f"{image.dtype} {image.shape}" for image in (first, second))
        raise BrushcamError(f"the stream state is damaged: it leads to images of {shapes}")


def blend_by_mask(foreground: np.ndarray, background: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
    """Like `blend_images`, and faster for a map that is 0 or 1 outside a box."""
    if not isinstance(weight, np.ndarray):
        return blend_images(foreground, background, weight)
    size = get_size(foreground)
    margin = 1 + max(size[0] // weight.shape[1], size[1] // weight.shape[0])  # the reach of interpolation
    candidates = [
        (find_bounding_box(differs, size, margin, _MAP_ALIGNMENT) or Box(0, 0, 0, 0), image)
        for differs, image in ((weight < 0.999, foreground), (weight > 0.001, background))
    ]
    box, outer_image = min(candidates, key=lambda candidate: candidate[0].area)
    if box.size == size:
        return blend_images(foreground, background, weight)
    result = outer_image.copy()
    if box.area:
        result[box.slices] = blend_images(foreground[box.slices], background[box.slices], crop_map(weight, box, size))
    return result


@compile_kernel
def _blend_rows(
    top: int, bottom: int, result: np.ndarray, foreground: np.ndarray, background: np.ndarray, factors: np.ndarray
) -> None:
    target, weights = result[top:bottom].ravel(), factors[top:bottom].ravel()
    new, old = foreground[top:bottom].ravel(), background[top:bottom].ravel()
    for index in range(len(weights)):
        for channel in range(3):
            level = int16(old[3 * index + channel])
            target[3 * index + channel] = add_product(
                level, int16(new[3 * index + channel] - level), int16(weights[index])
            )
