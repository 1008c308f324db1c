"""Floating-point samples, converted to 8 bits."""

import av
import numpy as np

# Highlights exceed a white level of 1, but the median does so only if the samples are in 0..255.
_MAX_UNIT_RANGE_MEDIAN = 4


def quantize_samples(samples: np.ndarray, white_level: float | None = None) -> np.ndarray:
    """Return uint8, clipped, with NaN as 0. `white_level` defaults to 1 or 255, whichever fits the samples."""
    if white_level is None:
        positive_samples = samples[np.isfinite(samples) & (samples > 0)]
        white_level = 255 if positive_samples.size and np.median(positive_samples) > _MAX_UNIT_RANGE_MEDIAN else 1
    clipped = np.nan_to_num(samples.clip(0, white_level).astype(np.float32), copy=False)
    return (clipped * np.float32(255 / white_level)).round().astype(np.uint8)


def encode_linear_frame(frame: av.VideoFrame) -> np.ndarray:
    """Convert planar floating-point linear light, with premultiplied alpha, to HxWx3 or HxWx4 uint8 sRGB."""
    dtype = f"<f{frame.format.components[0].bits // 8}"
    planes = [np.frombuffer(plane, dtype).reshape(frame.height, -1)[:, : frame.width] for plane in frame.planes]
    colors = np.dstack([planes[index] for index in ((2, 0, 1) if frame.format.is_rgb else (0, 0, 0))]).astype("f4")
    alphas = planes[3:]
    colors = (unpremultiply_colors(colors, alphas[0][..., None]) if alphas else colors).clip(0, 1)
    encoded = np.where(colors <= 0.0031308, 12.92 * colors, 1.055 * colors ** (1 / 2.4) - 0.055)
    return quantize_samples(np.dstack([encoded, *alphas]), 1)


def unpremultiply_colors(colors: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.where(alpha > 0, colors / alpha, 0)
