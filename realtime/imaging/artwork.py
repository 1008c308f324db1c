"""The part of a style image that is artwork: not its transparent background, and not a plain border."""

from math import sqrt

import cv2
import numpy as np
from PIL import Image

from brushcam.imaging.resize import get_size, scale_size

_COLOR_TOLERANCE = 10  # 8-bit levels, which covers JPEG noise
_MIN_PLAIN_FRACTION = 0.98  # of a line in a border
_MAX_PLAIN_FRACTION_INSIDE = 0.5  # of a line just inside it; more is the artwork's own background
_MIN_BLURRED_FRACTION = 0.1  # of a line at the edge that still has the color of the border
_MIN_BORDER_FRACTION = 0.01  # of the side; a thinner border does not affect the style
_EDGE_FRACTION = 0.004  # of the side, over which resampling and JPEG blur the edge of a border
_EDGE_PIXELS = 8  # a JPEG block, over which ringing extends into a border
_MIN_ARTWORK_SIDE = 16
_SAMPLE_COUNT = 256  # for each line
_MAX_FILLED_PIXELS = 1_500_000
_MAX_REFLECTION_COUNT = 12


def extract_artwork(image: np.ndarray) -> np.ndarray:
    """Return the artwork in HxWx3 or HxWx4 uint8. An opaque image with no border is returned as it is.

    The result has alpha only if its visible pixels are one color, as in a line drawing, which needs a background.
    """
    if image.shape[2] == 4:
        is_visible = _find_visible_pixels(image)
        if _is_flat(image[is_visible][:, :3]):
            return image
        left, top, width, height = cv2.boundingRect(is_visible.view(np.uint8))
        image = _fill_background(image[top : top + height, left : left + width])
    artwork = image
    while (cropped := _crop_border(artwork)).shape != artwork.shape:  # a mat may have a frame around it
        artwork = cropped
    # Concentric flat shapes are the artwork itself.
    return image if artwork is image or _is_flat(artwork) else np.ascontiguousarray(artwork)


def _find_visible_pixels(image: np.ndarray) -> np.ndarray:
    alpha = image[..., 3]
    return alpha > alpha.max() // 2


def _is_flat(pixels: np.ndarray) -> bool:
    colors = pixels.reshape(-1, 3)
    colors = colors[:: max(1, len(colors) // _SAMPLE_COUNT**2)]
    return not len(colors) or bool(_match_color(colors, np.median(colors, 0)).mean() >= _MIN_PLAIN_FRACTION)


def _match_color(pixels: np.ndarray, color: np.ndarray) -> np.ndarray:
    return (np.abs(pixels - color.astype(np.int16)) <= _COLOR_TOLERANCE).all(-1)


def _fill_background(image: np.ndarray) -> np.ndarray:
    """Return HxWx3 with the visible pixels mirrored into the rest. Unlike a flat fill, that keeps the texture."""
    scale = sqrt(_MAX_FILLED_PIXELS / image[..., 0].size)
    if scale < 1:  # Pillow premultiplies, so hidden colors do not bleed
        image = np.asarray(Image.fromarray(image).resize(scale_size(get_size(image), scale), Image.Resampling.BOX))
    colors, is_filled = image[..., :3].copy(), _find_visible_pixels(image)
    for reflection_index in range(_MAX_REFLECTION_COUNT + 1):
        if is_filled.all() or not is_filled.any():
            break
        _, labels = cv2.distanceTransformWithLabels(
            (~is_filled).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        targets = np.argwhere(~is_filled)
        sources = np.argwhere(is_filled)[labels[~is_filled] - 1]  # the nearest filled pixels
        if reflection_index < _MAX_REFLECTION_COUNT:
            sources = (2 * sources - targets + np.sign(targets - sources)).clip(0, np.subtract(is_filled.shape, 1))
        has_source = is_filled[*sources.T]
        colors[*targets[has_source].T] = colors[*sources[has_source].T]
        is_filled[*targets[has_source].T] = True
    return colors


def _crop_border(image: np.ndarray) -> np.ndarray:
    """A border is plain on two opposite sides, and ends at a straight edge. A plain sky or backdrop is neither."""
    rows, columns = _find_inner_range(image), _find_inner_range(image.swapaxes(0, 1))
    return image[_confirm_border(image[:, columns], rows), _confirm_border(image[rows].swapaxes(0, 1), columns)]


def _find_inner_range(image: np.ndarray) -> slice:
    """Return the rows between the plain ones at the top and the bottom, or all rows if an end has none."""
    height = len(image)
    samples = _sample_columns(image)
    color = np.median(samples[0], 0)
    if _match_color(samples[[0, -1]], color).mean(1).min() < _MIN_PLAIN_FRACTION:  # most images have no border
        return slice(0, height)
    is_plain = _match_color(samples, color).mean(1) >= _MIN_PLAIN_FRACTION
    top, bottom = int(is_plain.argmin()), int(is_plain[::-1].argmin())
    if max(top, bottom) < _MIN_BORDER_FRACTION * height:
        return slice(0, height)
    return slice(top, height - bottom)


def _confirm_border(image: np.ndarray, rows: slice) -> slice:
    """Return `rows` if they start and end at straight edges, narrowed if those are blurred; otherwise all rows."""
    margin = _EDGE_PIXELS + round(_EDGE_FRACTION * len(image))
    if not rows.start or rows.stop - rows.start < _MIN_ARTWORK_SIDE + 2 * margin:
        return slice(None)
    samples = _sample_columns(image)
    border_color, inner_rows = np.median(samples[0], 0), slice(rows.start + margin, rows.stop - margin)
    edge_fraction, inner_fraction = (
        _match_color(samples[[bounds.start, bounds.stop - 1]], border_color).mean() for bounds in (rows, inner_rows)
    )
    if inner_fraction > _MAX_PLAIN_FRACTION_INSIDE:
        return slice(None)
    return inner_rows if edge_fraction > inner_fraction + _MIN_BLURRED_FRACTION else rows


def _sample_columns(image: np.ndarray) -> np.ndarray:
    return image[:, :: max(1, image.shape[1] // _SAMPLE_COUNT)]
