"""Building blocks that several networks share."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.imaging.color import COLOR_FLOOR

SIGNED_RANGE = (-4.0, 6.2)  # with relu6, this gives every activation a fixed int8 range
KERNEL_NORM = 1.6


def clamp_signed(features: Tensor) -> Tensor:
    return functional.hardtanh(features, *SIGNED_RANGE)


def create_matrix(*shape: int) -> nn.Parameter:
    """Return a weight with unit-norm rows. Its name must end in `matrix` or `matrices`, so that training keeps them."""
    return nn.Parameter(functional.normalize(torch.randn(*shape), dim=-1))


def standardize_rows(matrix: Tensor, center: bool = True) -> Tensor:
    """Scale kernels so that activations keep their size from layer to layer, instead of saturating their clamps."""
    return KERNEL_NORM * functional.normalize(matrix - matrix.mean(-1, keepdim=True) if center else matrix, dim=-1)


def pad_by_reflection(features: Tensor) -> Tensor:
    """Zero padding tells a network where the edge is, and it learns to draw a border there."""
    return functional.pad(features, [1] * 4, "reflect")


def split_into_patches(images: Tensor, side: int) -> Tensor:
    """From NxHxWx3 to Nx(side * side * 3)x(H/side)x(W/side), channels last in memory."""
    count, height, width, _ = images.shape
    runs = _transpose_runs(images.reshape(count, height // side, width, 3 * side), side, width // side)
    return runs.reshape(count, height // side, width // side, 3 * side**2).permute(0, 3, 1, 2)


def join_patches(patches: Tensor, side: int) -> Tensor:
    """From NxHxWx(side * side * 3) to Nx(H * side)x(W * side)x3."""
    count, height, width, _ = patches.shape
    runs = _transpose_runs(patches.reshape(count, height, width * side, 3 * side), width, side)
    return runs.reshape(count, height * side, width * side, 3)


def _transpose_runs(runs: Tensor, row_count: int, column_count: int) -> Tensor:
    """Transpose within the third axis. ONNX Runtime gathers on every core, but transposes on one."""
    indices = torch.arange(row_count * column_count, device=runs.device).reshape(row_count, column_count)
    return runs.index_select(2, indices.T.flatten())


def compute_color_statistics(images: Tensor) -> Tensor:
    """Return the 3x3 root of the color covariance and then the mean color of an NCHW batch, as Nx12."""
    mean = images.mean(3, keepdim=True).mean(2, keepdim=True)
    rows = (images - mean).transpose(1, 2)  # summed row by row: one long fp32 sum can give a negative variance
    identity = torch.eye(3, device=images.device)
    # From scalars, because a CUDA graph cannot capture a copy from the host.
    floor = float(COLOR_FLOOR[0, 1]) + float(COLOR_FLOOR[0, 0] - COLOR_FLOOR[0, 1]) * identity
    covariance = (rows @ rows.mT).mean(1) / images.shape[3] + floor
    # Newton-Schulz iteration, because ONNX has no eigendecomposition.
    trace = (covariance * identity).sum((1, 2), keepdim=True)
    root, inverse = covariance / trace, identity
    for _ in range(18):
        correction = 1.5 * identity - 0.5 * inverse @ root
        root, inverse = root @ correction, correction @ inverse
    return torch.cat([(root * trace.sqrt()).flatten(1), mean.flatten(1)], 1)


def select_weights(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}
