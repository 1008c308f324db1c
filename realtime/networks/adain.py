"""Adaptive instance normalization (Huang and Belongie, 2017)."""

import torch
from torch import Tensor, nn


def compute_moments(features: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return the mean and mean square of each channel of an NCHW batch, as Nx2xC. `weights` is Nx1xHxW.

    Raw moments average correctly over frames, which standard deviations do not. They are summed in fp32,
    because half precision overflows on one frame's pixels.
    """
    if weights is None:
        features = features.float()
        return torch.stack([features.mean((2, 3)), (features * features).mean((2, 3))], 1)
    weights, samples = weights.flatten(2), features.permute(0, 2, 3, 1).flatten(1, 2).float()
    return torch.cat([weights @ samples, weights @ (samples * samples)], 1) / weights.sum(2, keepdim=True)


def compute_mean_and_std(moments: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """From ...x2xC moments, return the mean, and the root of the biased variance plus `epsilon`."""
    mean, mean_square = moments.unbind(-2)
    return mean, ((mean_square - mean * mean).clamp_min(0) + epsilon).sqrt()


class AdaIN(nn.Module):
    """Gives each channel of an NCHW batch a target mean and standard deviation (NxC each). It has no parameters."""

    def __init__(self, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.epsilon = epsilon

    def compute_affine(self, moments: Tensor, mean: Tensor, std: Tensor, skip: Tensor | float) -> tuple[Tensor, Tensor]:
        """Return the whole operation as one scale and one shift for each channel."""
        content_mean, content_std = compute_mean_and_std(moments, self.epsilon)
        gain = std / content_std
        return gain + skip, mean - gain * content_mean

    def forward(
        self,
        features: Tensor,
        mean: Tensor,
        deviation: Tensor,
        moments: Tensor | None = None,
        skip: Tensor | float = 0.0,
    ) -> Tensor:
        """`moments` replaces the features' own, as a stream's running moments do.

        `skip` times the unchanged features is added, which makes strength linear in the arguments.
        """
        moments = compute_moments(features) if moments is None else moments
        scale, shift = self.compute_affine(moments, mean, deviation, skip)
        # In fp32: on a flat frame the two terms are large and nearly cancel.
        return (features * scale[:, :, None, None] + shift[:, :, None, None]).to(features.dtype)
