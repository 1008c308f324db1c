"""Distances to the content image. Images are SxRx3xHxW in 0..1, and each term has one value for each of S styles."""

import torch
from torch import Tensor
from torch.nn import functional

from brushcam.training.data.augmentation import blur_box

FEATURE_TERMS = {"shallow_content": 2, "content": 3}  # depths: relu3_1 and relu4_1
_REDUCTION = 4  # strokes finer than this are free
# The angle of skin in the Cb-Cr plane is nearly the same for light and dark skin.
_SKIN_HUE, _SKIN_HUE_STD = 2.13, 0.26
_MIN_SKIN_AREA = 0.05
_SKIN_LIGHTENING_MARGIN = 0.05
_SKIN_CONTRAST_GAIN = 1.3
_COLORFUL_LEVEL = 0.04
_FREE_MARK_CONTRAST = 0.008
_FLAT_LEVEL = 1.5 / 255


def compute_luminance(images: Tensor) -> Tensor:
    red, green, blue = images.unbind(-3)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def compute_decorrelation(first: Tensor, second: Tensor, variance_floor: float) -> Tensor:
    """Return one minus the correlation along axis 2."""
    first, second = (values - values.mean(2, keepdim=True) for values in (first, second))
    variances = [values.square().mean(2, dtype=torch.float32) + variance_floor for values in (first, second)]
    return 1 - (first * second).mean(2, dtype=torch.float32) * (variances[0] * variances[1]).rsqrt()


def estimate_skin(images: Tensor) -> Tensor:
    """Return how much each pixel's color is like skin of any lightness, in 0..1."""
    luminance = compute_luminance(images)
    blue, red = 0.564 * (images[..., 2, :, :] - luminance), 0.713 * (images[..., 0, :, :] - luminance)
    saturation = torch.hypot(red, blue) / (luminance + 0.03)
    hue_match = (-((torch.atan2(red, blue) - _SKIN_HUE) / _SKIN_HUE_STD).square() / 2).exp()
    return hue_match * ((saturation - 0.06) / 0.06).clamp(0, 1) * ((0.5 - saturation) / 0.12).clamp(0, 1)


def compare_pixels(outputs: Tensor, sources: Tensor, style_images: Tensor) -> dict[str, Tensor]:
    """Return the terms on luminance, chroma, skin and flat regions."""
    output, source = _reduce_images(outputs), _reduce_images(sources)
    luminance, source_luminance = compute_luminance(output), compute_luminance(source)
    smooth, source_smooth = blur_box(luminance, 5), blur_box(source_luminance, 5)
    band, source_band = luminance - smooth, source_luminance - source_smooth
    coarse, source_coarse = (functional.avg_pool2d(values, 4).flatten(2) for values in (luminance, source_luminance))

    skin = blur_box(estimate_skin(source), 5)
    skin = skin / (skin.mean((1, 2, 3), keepdim=True) + _MIN_SKIN_AREA)
    # Skin keeps the source's lightness, as far as the style has colors that light or that dark.
    style_std, style_mean = torch.std_mean(compute_luminance(style_images)[:, None], (2, 3), keepdim=True)
    darkening = (torch.minimum(source_smooth, style_mean + style_std) - smooth).relu()
    lightening = (smooth - torch.maximum(source_smooth + _SKIN_LIGHTENING_MARGIN, style_mean - 2 * style_std)).relu()
    # It also keeps its hue, unless the style has no colors.
    colorfulness = (_subtract_gray(style_images).abs().mean((1, 2, 3)) / _COLORFUL_LEVEL).clamp_max(1)
    chroma_error = blur_box(_subtract_gray(output - source).flatten(1, 2), 5).unflatten(1, (-1, 3)).abs().mean(2)
    wide_band, source_wide_band = (values - blur_box(values, 9) for values in (luminance, source_luminance))
    # Motion cannot be measured in a flat region, so strong strokes there are seen to slide.
    flatness = (-blur_box(source_band.square(), 5) / _FLAT_LEVEL**2).exp()
    return {
        "coarse_luminance": compute_decorrelation(coarse, source_coarse, 1e-4).mean(1),
        "fine_luminance": compute_decorrelation(band.flatten(2), source_band.flatten(2), 2e-5).mean(1),
        "chroma": compute_decorrelation(_extract_chroma(output), _extract_chroma(source), 2e-4).mean(1),
        "skin_tone": (skin * (darkening + lightening)).mean((1, 2, 3)),
        "skin_chroma": colorfulness * (skin * chroma_error).mean((1, 2, 3)),
        "skin_detail": (skin * (wide_band - _SKIN_CONTRAST_GAIN * source_wide_band).abs()).mean((1, 2, 3)),
        "flat_region": (flatness * band.abs()).mean((1, 2, 3)),
    }


def measure_skin_marks(gates: Tensor, layers: Tensor, sources: Tensor) -> Tensor:
    """Fine strokes of the texture layer are free on skin, but a bold mark reads as a scar or a third eye."""
    layer, source = _reduce_images(layers), _reduce_images(sources)
    return (blur_box(estimate_skin(source), 5) * ((gates * layer).abs().mean(2) - _FREE_MARK_CONTRAST).relu()).mean(
        (1, 2, 3)
    )


def _reduce_images(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images.flatten(0, 1), _REDUCTION).unflatten(0, images.shape[:2])


def _subtract_gray(images: Tensor) -> Tensor:
    return images - images.mean(-3, keepdim=True)


def _extract_chroma(images: Tensor) -> Tensor:
    chroma = _subtract_gray(images)
    return (chroma - chroma.mean((3, 4), keepdim=True)).flatten(2)
