"""Operations on planes that the graphs share."""

import torch
from torch import Tensor
from torch.nn import functional


def convert_to_planes(image: Tensor) -> Tensor:
    return image.permute(2, 0, 1)[None].float()


def round_to_bytes(planes: Tensor) -> Tensor:
    """`planes` must be in 0..255."""
    return (planes + 0.5).to(torch.uint8)


def convert_to_image(planes: Tensor) -> Tensor:
    return round_to_bytes(planes).squeeze(0).permute(1, 2, 0)


def convert_to_luma(planes: Tensor) -> Tensor:
    red, green, blue = planes.split(1, 1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def compute_levels(planes: Tensor) -> Tensor:
    """Return the largest channel. On CUDA this is several times faster than a reduction."""
    red, green, blue = planes.split(1, 1)
    return torch.maximum(torch.maximum(red, green), blue)


def resize_planes(planes: Tensor, shape: tuple[int, ...], mode: str = "bilinear") -> Tensor:
    return functional.interpolate(planes, tuple(shape), mode=mode)


def stretch_map(values: Tensor, planes: Tensor) -> Tensor:
    return resize_planes(values[None, None], planes.shape[2:])


def blend_planes(foreground: Tensor, background: Tensor, weight: Tensor) -> Tensor:
    return background + (foreground - background) * weight


def blur_planes(planes: Tensor, side: int) -> Tensor:
    return functional.avg_pool2d(planes, side, 1, side // 2, count_include_pad=False)


def dilate_planes(planes: Tensor, side: int) -> Tensor:
    return functional.max_pool2d(planes, side, 1, side // 2)


def create_pixel_grid(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Return each pixel's own (x, y), as two planes."""
    rows, columns = (torch.arange(side, device=device).float() for side in shape)
    return torch.stack([columns[None].expand(*shape), rows[:, None].expand(*shape)])[None]


def create_size_vector(planes: Tensor) -> Tensor:
    """Return (width, height) as 1x2x1x1."""
    sides = [torch.full((1, 1, 1, 1), side, device=planes.device).float() for side in planes.shape[2:]]
    return torch.cat(sides[::-1], 1)


def create_unit_grid(planes: Tensor) -> Tensor:
    """Return each pixel's position in grid units, in which every image spans -1..1."""
    return (2 * create_pixel_grid(planes.shape[2:], planes.device) + 1) / create_size_vector(planes) - 1


def sample_planes(planes: Tensor, positions: Tensor, mode: str = "bilinear") -> Tensor:
    """`positions` are in grid units."""
    return functional.grid_sample(planes, positions.permute(0, 2, 3, 1), mode, "border", align_corners=False)


def warp_planes(planes: Tensor, flow: Tensor, mode: str = "bilinear") -> Tensor:
    """`flow` is in grid units, which are the same at every resolution."""
    return sample_planes(planes, create_unit_grid(planes) + flow, mode)
