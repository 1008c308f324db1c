"""The graphs that resize, expose, recolor and blend. Most mirror the host function of the same name."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from brushcam.imaging.resize import DETAIL_GAIN
from brushcam.imaging.texture.constants import NEUTRAL_LEVEL
from brushcam.imaging.texture.drawing import GATE_UNIT
from brushcam.networks.frame_graphs.planes import (
    blend_planes,
    blur_planes,
    convert_to_image,
    convert_to_luma,
    convert_to_planes,
    resize_planes,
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
    planes = convert_to_planes(image)
    return (convert_to_image(((planes - pivot) * stretch_map(gain, planes) + (pivot + offset)).clamp(0, 255)),)


def blend_warped(previous: Tensor, current: Tensor, flow: Tensor, retention: Tensor) -> tuple[Tensor]:
    """`flow` is two planes in grid units."""
    planes = convert_to_planes(current)
    warped = warp_planes(convert_to_planes(previous), resize_planes(flow, current.shape[:2]))
    return (convert_to_image(blend_planes(warped.clamp(0, 255), planes, stretch_map(retention, planes))),)


def restore_size(stylized: Tensor, reduced: Tensor, source: Tensor) -> tuple[Tensor]:
    # Interpolation is linear, so the low band is subtracted before it.
    coarse = convert_to_planes(stylized) - DETAIL_GAIN * convert_to_luma(convert_to_planes(reduced))
    detail = DETAIL_GAIN * convert_to_luma(convert_to_planes(source))
    return (convert_to_image((resize_planes(coarse, source.shape[:2], "bicubic") + detail).clamp(0, 255)),)


def convert_gate(gate: Tensor, size: Tensor) -> tuple[Tensor]:
    """Also crops it to `size`."""
    return crop_image(convert_to_image((GATE_UNIT * gate).expand(1, 3, -1, -1)), size)


def add_texture(
    image: Tensor, gate: Tensor, layer: Tensor, gain: Tensor, min_gate: Tensor, is_excess: Tensor
) -> tuple[Tensor]:
    planes, own = convert_to_planes(image), convert_to_planes(gate)[:, :1] / GATE_UNIT
    raised = torch.maximum(own, min_gate)
    weights = resize_planes(blend_planes(own - raised, raised, is_excess) * stretch_map(gain, own), image.shape[:2])
    return (convert_to_image((planes + weights * (convert_to_planes(layer) - NEUTRAL_LEVEL)).clamp(0, 255)),)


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


def _reduce_planes(planes: Tensor, shape: tuple[int, ...]) -> Tensor:
    return functional.avg_pool2d(resize_planes(planes, tuple(_SAMPLE_COUNT * side for side in shape)), _SAMPLE_COUNT)
