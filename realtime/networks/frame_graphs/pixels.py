"""The graphs that resize, expose, recolor and blend. Most mirror the host function of the same name."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from brushcam.imaging.exposure import BLACK_LEVEL, LIGHT_LEVEL, LIGHT_WINDOW_SIDE, MIN_DIVISOR, TILE_SIDE
from brushcam.imaging.noise import NOISE_PERIOD, NOISE_TILE_MARGIN
from brushcam.imaging.resize import DETAIL_GAIN
from brushcam.networks.frame_graphs.planes import (
    blend_planes,
    blur_planes,
    compute_levels,
    convert_to_image,
    convert_to_luma,
    convert_to_planes,
    create_pixel_grid,
    dilate_planes,
    resize_planes,
    round_to_bytes,
    sample_planes,
    stretch_map,
    warp_planes,
)

_SAMPLE_COUNT = 4  # along each side of a reduced pixel
_BRIGHTNESS_BOX_SIDES = (5, 3, 3)  # these add up to the variance of the host's Gaussian


def resize_image(image: Tensor, size: Tensor) -> tuple[Tensor]:
    """Bilinear, so one call must not reduce by more than half."""
    return (convert_to_image(resize_planes(convert_to_planes(image), size.shape[:2])),)


def pad_image(image: Tensor, row_indices: Tensor, column_indices: Tensor) -> tuple[Tensor]:
    return (image.index_select(0, row_indices).index_select(1, column_indices),)


def crop_image(image: Tensor, size: Tensor) -> tuple[Tensor]:
    return (image.narrow(0, 0, size.shape[0]).narrow(1, 0, size.shape[1]),)


def measure_image(image: Tensor, size: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return a thumbnail of `size` as planes; and for each tile of `weights`, its weighted mean and its peak level."""
    thumbnail = _reduce_planes(convert_to_planes(image), size.shape[:2])
    levels = compute_levels(resize_planes(thumbnail, weights.shape))
    tiles = functional.avg_pool2d(levels * weights, TILE_SIDE), functional.max_pool2d(levels, TILE_SIDE)
    return thumbnail, torch.cat(tiles, 1).squeeze(0)


def normalize_exposure(image: Tensor, thumbnail: Tensor, gain: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return both images divided by `gain`, raised around lights; and that map of gains."""
    envelope = blur_planes(dilate_planes(compute_levels(thumbnail), LIGHT_WINDOW_SIDE), LIGHT_WINDOW_SIDE)
    gains = torch.maximum(((envelope - BLACK_LEVEL) / LIGHT_LEVEL).clamp_max(1), gain)
    divisors = gains.clamp_min(MIN_DIVISOR)
    normalized = convert_to_planes(image) / resize_planes(divisors, image.shape[:2])
    return convert_to_image(normalized.clamp_max(255)), (thumbnail / divisors).clamp_max(255), gains[0, 0]


def restore_exposure(image: Tensor, gains: Tensor, offset: Tensor) -> tuple[Tensor]:
    planes = convert_to_planes(image)
    return (convert_to_image((planes * stretch_map(gains, planes) + offset).clamp_max(255)),)


def sample_noise(tile: Tensor, size: Tensor, offset: Tensor, gain: Tensor, scale: Tensor) -> tuple[Tensor]:
    """Return the step's noise field. `tile` is one period of it as planes, with a margin on each side."""
    positions = create_pixel_grid(size.shape[:2], tile.device) + offset * scale
    wrapped = positions - (positions / NOISE_PERIOD).floor() * NOISE_PERIOD + NOISE_TILE_MARGIN
    field = sample_planes(tile, (2 * wrapped + 1) / (NOISE_PERIOD + 2 * NOISE_TILE_MARGIN) - 1, "bicubic")
    return ((field * resize_planes(gain, size.shape[:2])).squeeze(0).permute(1, 2, 0),)


def smooth_output(
    image: Tensor, size: Tensor, previous: Tensor, flow: Tensor, retention: Tensor
) -> tuple[Tensor, Tensor]:
    """Crop `image` to `size`, and blend in `previous`. Returns the result as an image, and as uint8 planes."""
    planes = convert_to_planes(*crop_image(image, size))
    warped = warp_planes(previous.float(), resize_planes(flow, size.shape[:2]))
    blended = round_to_bytes(blend_planes(warped, planes, resize_planes(retention, size.shape[:2])))
    return blended.squeeze(0).permute(1, 2, 0), blended


def restore_size(stylized: Tensor, reduced: Tensor, source: Tensor) -> tuple[Tensor]:
    # Interpolation is linear, so the low band is subtracted before it.
    coarse = convert_to_planes(stylized) - DETAIL_GAIN * convert_to_luma(convert_to_planes(reduced))
    detail = DETAIL_GAIN * convert_to_luma(convert_to_planes(source))
    return (convert_to_image((resize_planes(coarse, source.shape[:2], "bicubic") + detail).clamp(0, 255)),)


def blend_images(foreground: Tensor, background: Tensor, weight: Tensor) -> tuple[Tensor]:
    planes = convert_to_planes(foreground)
    return (convert_to_image(blend_planes(planes, convert_to_planes(background), stretch_map(weight, planes))),)


def preserve_colors(stylized: Tensor, source: Tensor, weights: Tensor) -> tuple[Tensor]:
    planes = convert_to_planes(source)
    change, weights = convert_to_luma(convert_to_planes(stylized) - planes), weights[None, None]
    sums = torch.cat([weights * _reduce_planes(change, weights.shape[2:]), weights], 1)
    weighted_sum, weight_sum = reduce(blur_planes, _BRIGHTNESS_BOX_SIDES, sums).split(1, 1)
    change = change - resize_planes(weighted_sum / weight_sum, source.shape[:2])
    return (convert_to_image((planes + change).clamp(0, 255)),)


def compute_color_moments(image: Tensor, weights: Tensor) -> tuple[Tensor]:
    colors = resize_planes(convert_to_planes(image), weights.shape, "nearest") / 255
    samples = functional.pad(colors.flatten(2).squeeze(0), (0, 0, 0, 1), value=1.0)
    # Not a matrix product, which CUDA would round to TF32.
    return (((samples * weights.flatten())[:, None] * samples).mean(2) / weights.mean(),)


def _reduce_planes(planes: Tensor, shape: tuple[int, ...]) -> Tensor:
    return functional.avg_pool2d(resize_planes(planes, tuple(_SAMPLE_COUNT * side for side in shape)), _SAMPLE_COUNT)
