"""Operations on planes that the graphs share."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def convert_to_planes(image: Tensor) -> Tensor:
    return image.permute(2, 0, 1)[None].float()


def convert_to_image(planes: Tensor) -> Tensor:
    return round_levels(planes).squeeze(0).permute(1, 2, 0)


def round_levels(levels: Any) -> Tensor:
    """The exporter makes this one operator."""
    return levels.clamp(0, 255).round().to(torch.uint8)


def convert_to_luma(image: Tensor) -> Tensor:
    """Return one plane. The weights come from a range, since a CUDA graph cannot capture a copy from the host."""
    channels = torch.arange(3, device=image.device)[:, None]
    weights = torch.where(channels == 1, 0.587, torch.where(channels == 0, 0.299, 0.114))
    return (image.float() @ weights).reshape(1, 1, *image.shape[:2])


def resize_planes(planes: Tensor, shape: tuple[int, ...], mode: str = "bilinear") -> Tensor:
    return functional.interpolate(planes, tuple(shape), mode=mode)


def stretch_map(values: Tensor, image: Tensor) -> Tensor:
    """Return HxWx1. What needs no interpolation is done in an image's own layout, which saves two transposes."""
    return resize_planes(values[None, None], image.shape[:2]).reshape(*image.shape[:2], 1)


def blend_levels(foreground: Tensor, background: Tensor | float, weight: Tensor) -> Tensor:
    return background + (foreground - background) * weight


def blur_planes(planes: Tensor, side: int) -> Tensor:
    return functional.avg_pool2d(planes, side, 1, side // 2, count_include_pad=False)


def warp_planes(planes: Tensor, flow: Tensor) -> Tensor:
    """`flow` is in grid units, in which every image spans -1..1."""
    rows, columns = ((2 * torch.arange(side, device=flow.device).float() + 1) / side - 1 for side in planes.shape[2:])
    x, y = flow.unbind(1)
    positions = torch.stack([x + columns, y + rows[:, None]], 3)
    return functional.grid_sample(planes, positions, "bicubic", "border", align_corners=False)
