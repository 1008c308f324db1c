"""The paper recipe's random samples, as HxWx3 uint8. Each is a pure function of its generator."""

import cv2
import numpy as np
from numpy.random import Generator

STYLE_CROP_SIDE = 320


def sample_crop(image: np.ndarray, side: int, zoom: float, rng: Generator) -> np.ndarray:
    """Return a square of `side` pixels, perhaps mirrored, from `image` at a short edge of `zoom * side`."""
    height, width = image.shape[:2]
    span = max(1, round(min(height, width) / zoom))
    top, left = rng.integers(height - span + 1), rng.integers(width - span + 1)
    crop = image[top : top + span, left : left + span][:, :: rng.choice([1, -1])]
    return cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA if span > side else cv2.INTER_LANCZOS4)


def augment_content(image: np.ndarray, side: int, rng: Generator) -> np.ndarray:
    """Return a crop at about the scale of a small video frame, sometimes as dim and soft as a webcam's."""
    image = sample_crop(image, side, max(1, np.exp(rng.uniform(np.log(256), np.log(560))) / side), rng)
    if rng.random() < 0.1:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 2))
    if rng.random() < 0.2:
        image = _convert_to_uint8(image * rng.uniform(0.25, 0.9) * rng.uniform(0.9, 1.1, 3) + rng.uniform(0, 30))
    return image


def augment_style(image: np.ndarray, recolor_probability: float, rng: Generator) -> np.ndarray:
    """Return a crop, recolored with that probability, and sometimes turned into a poster or a drawing."""
    image = sample_crop(image, STYLE_CROP_SIDE, rng.uniform(1, 1.4), rng).astype(np.float32)
    if rng.random() < 0.25:
        image = np.ascontiguousarray(np.rot90(image, int(rng.integers(1, 4))))
    if rng.random() < 0.3:  # small reproductions have lost the fine texture that a user's image has
        image += rng.uniform(0.3, 1.5) * (image - cv2.GaussianBlur(image, (0, 0), rng.uniform(0.7, 2.5)))
    if rng.random() < recolor_probability:
        image = _recolor_image(image, rng)
    selector = rng.random()
    if selector < 0.05:
        image = _convert_to_drawing(image, rng)
    elif selector < 0.1:
        image = _convert_to_poster(image, rng)
    return _convert_to_uint8(image)


def augment_surface(image: np.ndarray, side: int, rng: Generator) -> np.ndarray:
    """Return a crop, sometimes with the weave, hatching or stipple that small reproductions lose."""
    image = sample_crop(image, side, rng.uniform(1, len(image) / side), rng)
    if rng.random() > 0.3:
        return image
    smooth, speckle = (
        cv2.GaussianBlur(rng.standard_normal((side, side)), (0, 0), sigma) * 3.5 * sigma
        for sigma in (rng.uniform(4, 20), rng.uniform(0.5, 1.3))
    )
    angle, period, wander = rng.uniform(0, np.pi), rng.uniform(3, 10), rng.uniform(0, 5)
    down, across = np.mgrid[:side, :side] * 2 * np.pi / period
    warp = np.sin(across * np.cos(angle) + down * np.sin(angle) + wander * smooth)
    weft = np.sin(across * np.sin(angle) - down * np.cos(angle) + wander * smooth.T)
    marks = np.tensordot(rng.dirichlet([0.6] * 3), [warp, warp * weft * 2, speckle], 1)
    return _convert_to_uint8(image * (1 + rng.uniform(0.05, 0.4) * marks[..., None]))


def _recolor_image(image: np.ndarray, rng: Generator) -> np.ndarray:
    if rng.random() < 0.5:
        image = image[..., rng.permutation(3)]
    gray = image.mean(2, keepdims=True)
    image = gray + (image - gray) * (rng.uniform(0.7, 2.2) if rng.random() < 0.9 else 0)
    mean = image.mean((0, 1))
    return (image - mean) * rng.uniform(0.8, 1.6) + mean + rng.uniform(-20, 50)


def _convert_to_drawing(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Return dark lines on pale paper."""
    gray = image.mean(2)
    lines = np.maximum(cv2.GaussianBlur(gray, (0, 0), rng.uniform(1.5, 6)) - gray, 0)
    density = np.clip(lines / (lines.std() + 1e-3) - rng.uniform(0, 1), 0, None) * rng.uniform(0.15, 0.7)
    return np.exp(-density)[..., None] * (rng.uniform(215, 255) - rng.uniform(0, 12, 3))


def _convert_to_poster(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Return a few flat colors, sometimes leaded like stained glass."""
    smooth = cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 4))
    palette = smooth.reshape(-1, 3)[rng.integers(STYLE_CROP_SIDE**2, size=rng.integers(3, 9))]
    region = np.square(smooth[:, :, None] - palette).sum(3).argmin(2).astype(np.uint8)
    poster = _recolor_image(palette[region], rng)
    if rng.random() < 0.5:
        poster[cv2.morphologyEx(region, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0] = 15
    return cv2.GaussianBlur(poster, (0, 0), 0.6)


def _convert_to_uint8(image: np.ndarray) -> np.ndarray:
    return image.clip(0, 255).round().astype(np.uint8)
