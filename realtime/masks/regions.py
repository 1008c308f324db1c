"""From a mask's levels to one soft mask for each region."""

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.resize import resize_image

_SNAP_FRACTION = 0.06  # of the way between two regions' levels: compression shifts a video's black and white
_FEATHER_FRACTION = 0.005  # of the short edge


def compute_region_masks(levels: np.ndarray, region_count: int, size: Size) -> list[np.ndarray]:
    """Return float32 masks of `size` that sum to 1. Level 255 is the first region, and 0 the last."""
    positions = np.linspace(region_count - 1, 0, 256)
    masks = []
    for index in range(region_count):
        table = np.interp(np.abs(positions - index), (_SNAP_FRACTION, 1 - _SNAP_FRACTION), (255, 0))
        mask = resize_image(cv2.LUT(levels, table.round().astype(np.uint8)), size)
        masks.append(cv2.GaussianBlur(mask, (0, 0), _FEATHER_FRACTION * min(size)) / np.float32(255))
    return masks


def compute_matte_regions(matte: np.ndarray, region_count: int) -> list[np.ndarray]:
    """Like `compute_region_masks`, for levels with finished edges: gray is a mix of the first and the last region."""
    first = matte / np.float32(255)
    return [first, *(np.zeros_like(first) for _ in range(region_count - 2)), 1 - first]
