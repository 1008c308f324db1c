"""Warping an image along the optical flow of its thumbnail."""

import cv2
import numpy as np

from brushcam.imaging.boxes import Box, crop_map, find_component_boxes
from brushcam.imaging.resize import blend_images, get_size, scale_size


def blend_warped(previous: np.ndarray, current: np.ndarray, flow: np.ndarray, retention: np.ndarray) -> np.ndarray:
    """Return `previous`, warped along `flow` and weighted by `retention`, over `current`."""
    # Linear interpolation takes a third of the time, and visibly softens a moving face.
    return blend_images(warp_image(previous, flow, cv2.INTER_CUBIC), current, retention)


def warp_image(image: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Return `image` warped along a thumbnail's `flow`. Only the boxes around motion are resampled."""
    size, flow_size = get_size(image), get_size(flow)
    cells = cv2.resize(find_motion(flow), scale_size(flow_size, 1 / 4), interpolation=cv2.INTER_AREA)
    boxes = find_component_boxes(cells, size, 2, 4)
    if not boxes:
        return image
    warped = np.empty_like(image) if boxes == [Box.from_size(size)] else image.copy()
    for box in boxes:
        shifts = zip(cv2.split(crop_map(flow, box, size)), np.divide(size, flow_size).tolist(), strict=True)
        x, y = (np.asarray(cv2.resize(shift * zoom, box.size), np.float32) for shift, zoom in shifts)
        x += np.arange(box.left, box.right, dtype=np.float32)
        y += np.arange(box.top, box.bottom, dtype=np.float32)[:, None]
        cv2.remap(image, x, y, interpolation, warped[box.slices], cv2.BORDER_REPLICATE)
    return warped


def find_motion(flow: np.ndarray) -> np.ndarray:
    """Return 255 where `flow` is more than a rounding error, and otherwise 0."""
    return cv2.bitwise_not(cv2.inRange(flow, (-0.005, -0.005), (0.005, 0.005)))
