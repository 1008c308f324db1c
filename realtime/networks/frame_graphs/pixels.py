"""The graphs that resize, expose, recolor and blend. Most mirror the host function of the same name."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from brushcam.imaging.detail import DETAIL_GAIN, NOISE_LEVEL
from brushcam.networks.frame_graphs.planes import (
    blend_levels,
    blur_planes,
    convert_to_image,
    convert_to_luma,
    convert_to_planes,
    resize_planes,
    round_levels,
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


def scale_levels(image: Tensor, gain: Tensor, pivot: Tensor, offset: Tensor) -> tuple[Tensor]:
    """Multiply each level's distance from `pivot` by the map `gain`, and add `offset`."""
    return (round_levels((image.float() - pivot) * stretch_map(gain, image) + (pivot + offset)),)


def blend_warped(previous: Tensor, current: Tensor, flow: Tensor, retention: Tensor) -> tuple[Tensor]:
    """`flow` is two planes in grid units."""
    warped = warp_planes(convert_to_planes(previous), resize_planes(flow, current.shape[:2]))
    weights = resize_planes(retention[None, None], current.shape[:2])
    return (convert_to_image(blend_levels(warped, convert_to_planes(current), weights)),)


def restore_size(stylized: Tensor, reduced: Tensor, source: Tensor) -> tuple[Tensor]:
    planes = convert_to_planes(stylized), convert_to_luma(reduced)
    base, low_band = (resize_planes(values, source.shape[:2], "bicubic") for values in planes)
    detail = convert_to_luma(source) - low_band
    return (convert_to_image(base + DETAIL_GAIN * (detail - detail.clamp(-NOISE_LEVEL, NOISE_LEVEL))),)


def blend_images(foreground: Tensor, background: Tensor, weight: Tensor) -> tuple[Tensor]:
    return (round_levels(blend_levels(foreground.float(), background.float(), stretch_map(weight, foreground))),)


def preserve_colors(stylized: Tensor, source: Tensor, weights: Tensor) -> tuple[Tensor]:
    change, weights = convert_to_luma(stylized.float() - source.float()), weights[None, None]
    sums = torch.cat([weights * _reduce_planes(change, weights.shape[2:]), weights], 1)
    weighted_sum, weight_sum = reduce(blur_planes, _BRIGHTNESS_BOX_SIDES, sums).split(1, 1)
    change = change - resize_planes(weighted_sum / weight_sum, source.shape[:2])
    return (convert_to_image(convert_to_planes(source) + change),)


def _reduce_planes(planes: Tensor, shape: tuple[int, ...]) -> Tensor:
    return functional.avg_pool2d(resize_planes(planes, tuple(_SAMPLE_COUNT * side for side in shape)), _SAMPLE_COUNT)
