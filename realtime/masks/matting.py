"""Refining a coarse segmentation with the image, so that its edges follow hair and shoulders.

Near an edge, each pixel is taken for a mix of the nearby foreground's and background's mean colors. The fraction of
foreground replaces the coarse value as far as the two colors differ, and as far as their mix explains the pixel.
"""

import cv2
import numpy as np

from brushcam.imaging.resize import get_size, resize_image, scale_size

_COLOR_SCALE = 1 / 4  # of the image's size, for the mean colors
_COLOR_WINDOW = (7, 7)
_BAND_WINDOW = (11, 11)  # in the image's pixels; an edge moves by at most half of it
# Distances between colors, in 8-bit levels, at which the color estimate has half of its weight.
_MIN_CONTRAST = 30
_MAX_RESIDUAL = 25
_MIN_SUPPORT = 0.02  # of the color window that is certainly one side, at which that side's color has half of its weight
_NOISE_LEVELS = 16
_MIN_WEIGHT = np.float32(1e-4)
_BAND_LEVELS = np.array(12), np.array(243)  # of the blurred matte
# Stretches the middle levels, so that noise leaves no haze beside an edge.
_CONTRAST_TABLE = np.interp(np.arange(256), (32, 223), (0, 255)).round().astype(np.uint8)


def refine_matte(probabilities: np.ndarray, image: np.ndarray, previous: np.ndarray | None = None) -> np.ndarray:
    """Return uint8 levels of the size of `image`, which is uint8 RGB. `probabilities` is float32, of any size.

    `previous` is the result for the frame before. Its levels are kept where they differ only by noise.
    """
    matte = cv2.resize(cv2.LUT(cv2.convertScaleAbs(probabilities, alpha=255), _CONTRAST_TABLE), get_size(image))
    blurred = cv2.blur(matte, _BAND_WINDOW)
    indices = np.flatnonzero(cv2.inRange(blurred, *_BAND_LEVELS).astype(bool))
    fractions, confidence = _estimate_fractions(blurred, image, indices)
    levels, coarse = blurred.take(indices) / np.float32(255), matte.take(indices)
    confidence *= np.minimum(1, 5 * levels * (1 - levels))
    matte.put(indices, (coarse + confidence * (255 * fractions - coarse)).round())
    matte = cv2.LUT(matte, _CONTRAST_TABLE)
    if previous is not None and previous.shape == matte.shape:
        edge = matte.take(indices).astype(np.int16)
        tolerance = np.minimum(np.minimum(edge, 255 - edge), _NOISE_LEVELS)  # 0 and 255 stay exact
        matte.put(indices, previous.take(indices).clip(edge - tolerance, edge + tolerance))
    return matte


def _estimate_fractions(blurred: np.ndarray, image: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fraction of foreground at the flat `indices`, and its confidence in 0..1."""
    (width, height), size = get_size(image), scale_size(get_size(image), _COLOR_SCALE)
    colors = cv2.cvtColor(resize_image(image, size), cv2.COLOR_RGB2RGBA).astype(np.float32)  # alpha sums the weights
    levels = cv2.resize(blurred, size) / np.float32(255)
    rows, columns = np.divmod(indices.astype(np.int32), width)
    cells = rows * size[1] // height * size[0] + columns * size[0] // width
    foreground, foreground_support = _sample_mean_colors(colors, levels, cells)
    background, background_support = _sample_mean_colors(colors, 1 - levels, cells)
    direction = foreground - background
    offset = np.ascontiguousarray(image.reshape(-1, 3).take(indices, 0).T) - background
    contrast = np.square(direction).sum(0)
    fractions = (offset * direction).sum(0) / (contrast + 1)
    residual = np.square(offset - fractions * direction).sum(0)
    support = np.minimum(foreground_support, background_support)
    confidence = contrast / (contrast + _MIN_CONTRAST**2) * support / (support + _MIN_SUPPORT)
    return fractions.clip(0, 1), confidence / (1 + residual / _MAX_RESIDUAL**2)


def _sample_mean_colors(colors: np.ndarray, levels: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the 3xN local means of the `colors` whose `levels` are close to 1, and the fraction that those are."""
    weights = cv2.pow(levels, 8) + _MIN_WEIGHT
    sums = cv2.blur(colors * cv2.merge([weights] * 4), _COLOR_WINDOW)
    samples = np.ascontiguousarray(sums.reshape(-1, 4).take(cells, 0).T)
    support = samples[3] / 255
    return samples[:3] / support, support
