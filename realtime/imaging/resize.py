"""Resizing between a frame's size and the inference size."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.frame import Size

DEFAULT_SHORT_EDGE = 720
STREAM_SHORT_EDGE = 540  # enough for the network where a texture layer supplies the fine detail
MIN_SHORT_EDGE, MAX_SHORT_EDGE = 16, 4320
MAX_INFERENCE_PIXELS = 40_000_000


def get_size(image: Any) -> Size:
    return image.shape[1], image.shape[0]


def scale_size(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def fit_size(size: Size, box: Size) -> Size:
    """Return the largest size of the same aspect ratio that fits in `box`."""
    return scale_size(size, min(box[0] / size[0], box[1] / size[1]))


def compute_inference_size(size: Size, short_edge: int | None, default_limit: int = DEFAULT_SHORT_EDGE) -> Size:
    """Without a `short_edge`, use the image's own up to `default_limit`. Raises `InvalidArgumentError` if too large."""
    short_edge = short_edge or min(*size, default_limit)
    width, height = scale_size(size, short_edge / min(size))
    if width * height > MAX_INFERENCE_PIXELS:
        limit = MAX_INFERENCE_PIXELS // 10**6
        raise InvalidArgumentError(
            f"size {short_edge} makes the inference size {width}x{height}, over the limit of {limit} megapixels", "size"
        )
    return width, height


def resize_image(
    image: np.ndarray, size: Size, reduce_image: Callable[[np.ndarray, Size], np.ndarray] = cv2.resize
) -> np.ndarray:
    """`reduce_image` is bilinear. OpenCV's area filter is slow at most ratios, so the image is halved repeatedly."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = reduce_image(image, (image.shape[1] // 2, image.shape[0] // 2))
    if size == get_size(image):
        return image
    return (
        cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
        if size[0] > image.shape[1]
        else reduce_image(image, size)
    )


def letterbox_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Return the image at exactly `size`, undistorted, with black bars if its aspect ratio differs."""
    if size == get_size(image):
        return image
    active_size = fit_size(get_size(image), size)
    extra_width, extra_height = size[0] - active_size[0], size[1] - active_size[1]
    bars = extra_height // 2, extra_height - extra_height // 2, extra_width // 2, extra_width - extra_width // 2
    return cv2.copyMakeBorder(resize_image(image, active_size), *bars, cv2.BORDER_CONSTANT)
