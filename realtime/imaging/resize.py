"""Resizing between a frame's size and the inference size, and blending."""

from typing import Any

import cv2
import numpy as np

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.frame import Size

DEFAULT_SHORT_EDGE = 720
STREAM_SHORT_EDGE = 540  # enough for the network where a texture layer supplies the fine detail
MIN_SHORT_EDGE, MAX_SHORT_EDGE = 16, 4320
MAX_INFERENCE_PIXELS = 40_000_000
DETAIL_GAIN = 0.8
_STRIP_PIXELS = 2**18  # so that temporary arrays stay in the cache, whatever the image's size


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


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    # OpenCV's area filter is fast only at integer ratios, so halve repeatedly and then interpolate.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        is_even = image.shape[:2] == (2 * height, 2 * width)
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if is_even else cv2.INTER_LINEAR)
    if size == get_size(image):
        return image
    return cv2.resize(image, size, interpolation=cv2.INTER_CUBIC if size[0] > image.shape[1] else cv2.INTER_LINEAR)


def letterbox_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Return the image at exactly `size`, undistorted, with black bars if its aspect ratio differs."""
    if size == get_size(image):
        return image
    active_size = fit_size(get_size(image), size)
    extra_width, extra_height = size[0] - active_size[0], size[1] - active_size[1]
    bars = extra_height // 2, extra_height - extra_height // 2, extra_width // 2, extra_width - extra_width // 2
    return cv2.copyMakeBorder(resize_image(image, active_size), *bars, cv2.BORDER_CONSTANT)


def restore_size(stylized: np.ndarray, reduced: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Resize `stylized` to the size of `source`, and add the detail that downscaling it to `reduced` removed."""
    resized = resize_image(stylized, get_size(source))
    if source.shape[1] <= stylized.shape[1]:
        return resized
    low_band, row_count = _compute_low_band(source, reduced), max(1, _STRIP_PIXELS // source.shape[1])
    for top in range(0, len(source), row_count):
        rows = slice(top, top + row_count)
        add_detail(resized[rows], _subtract_low_band(source[rows], low_band[rows]))
    return resized


def extract_detail(source: np.ndarray, reduced: np.ndarray) -> np.ndarray:
    """Return the Laplacian band of the luminance, as bytes centered on 128."""
    return _subtract_low_band(source, _compute_low_band(source, reduced))


def _compute_low_band(source: np.ndarray, reduced: np.ndarray) -> np.ndarray:
    return resize_image(cv2.cvtColor(reduced, cv2.COLOR_RGB2GRAY), get_size(source))


def _subtract_low_band(source: np.ndarray, low_band: np.ndarray) -> np.ndarray:
    return cv2.addWeighted(cv2.cvtColor(source, cv2.COLOR_RGB2GRAY), DETAIL_GAIN, low_band, -DETAIL_GAIN, 128)


def add_detail(image: np.ndarray, detail: np.ndarray) -> np.ndarray:
    """Add the result of `extract_detail` to `image`, in place."""
    return cv2.addWeighted(image, 1, cv2.cvtColor(detail, cv2.COLOR_GRAY2RGB), 1, -128, dst=image)


def blend_images(foreground: np.ndarray, background: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
    """Return `weight * foreground + (1 - weight) * background`. A float32 map of weights is resized to fit."""
    if not isinstance(weight, np.ndarray):
        return foreground if weight >= 1 else cv2.addWeighted(foreground, weight, background, 1 - weight, 0)
    weight = cv2.resize(weight, get_size(foreground))
    return cv2.blendLinear(foreground, background, weight, 1 - weight)
