"""Warping an image along the optical flow of its thumbnail."""

import cv2
import numpy as np

from brushcam.imaging.boxes import Box, crop_map, find_component_boxes
from brushcam.imaging.resize import add_detail, get_size, scale_size

_WEIGHT_SCALE = 128  # of the int8 weights


def warp_image(image: np.ndarray, flow: np.ndarray, is_sharpened: bool = False) -> np.ndarray:
    """Return a copy of `image`, warped along a thumbnail's `flow`. Only the boxes around motion are resampled.

    `is_sharpened` makes the luminance about as sharp as cubic interpolation does, in under half of its time.
    """
    size, flow_size = get_size(image), get_size(flow)
    has_moved = cv2.bitwise_not(cv2.inRange(flow, (-0.005, -0.005), (0.005, 0.005)))
    cells = cv2.resize(has_moved, scale_size(flow_size, 1 / 4), interpolation=cv2.INTER_AREA)
    boxes = find_component_boxes(cells, size, 2, 4)
    warped = np.empty_like(image) if boxes == [Box.from_size(size)] else image.copy()
    source = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA) if boxes else image  # OpenCV remaps four channels twice as fast
    zooms = np.divide(size, flow_size).tolist()
    for box in boxes:
        shifts = [shift * zoom for shift, zoom in zip(cv2.split(crop_map(flow, box, size)), zooms, strict=True)]
        result = cv2.cvtColor(_remap_box(source, box, shifts), cv2.COLOR_RGBA2RGB, warped[box.slices])
        if is_sharpened:
            add_detail(result, _estimate_lost_detail(result, shifts))
    return warped


def _remap_box(image: np.ndarray, box: Box, shifts: list[np.ndarray]) -> np.ndarray:
    """`shifts` are the x and y maps in pixels, which are stretched over `box`."""
    positions: list[np.ndarray] = [cv2.resize(shift, box.size) for shift in shifts]
    x, y = positions
    x += np.arange(box.left, box.right, dtype=np.float32)
    y += np.arange(box.top, box.bottom, dtype=np.float32)[:, None]
    # What enters the frame gets reflected strokes, where a replicated edge would be streaks.
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _estimate_lost_detail(image: np.ndarray, shifts: list[np.ndarray]) -> np.ndarray:
    """Return bytes centered on 128. On each axis, interpolating at a fraction f blurs with variance f (1 - f)."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    padded, corrections = cv2.copyMakeBorder(gray, 1, 1, 1, 1, cv2.BORDER_REPLICATE), []
    neighbors = (padded[1:-1, :-2], padded[1:-1, 2:]), (padded[:-2, 1:-1], padded[2:, 1:-1])
    for shift, (before, after) in zip(shifts, neighbors, strict=True):
        fraction = shift - np.floor(shift)
        variance = fraction * (1 - fraction)
        # The second-order term restores the finest texture, as OpenCV's cubic kernel does.
        weight = cv2.resize(cv2.convertScaleAbs(variance * (1 + 2 * variance), alpha=_WEIGHT_SCALE), get_size(gray))
        # Not GaussianBlur, which rounds halves up and would darken the image with every warp.
        high_band = cv2.subtract(gray, cv2.addWeighted(before, 0.5, after, 0.5, 0), dtype=cv2.CV_8S)
        corrections.append(cv2.multiply(high_band, weight.view(np.int8), scale=1 / _WEIGHT_SCALE))
    return cv2.add(corrections[0], corrections[1]).view(np.uint8) ^ 128
