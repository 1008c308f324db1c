"""What can follow each convolution of the paper's decoder. EvoNorm is from Liu et al. (2020)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from brushcam.networks.paper.variants import Norm


class _EvoNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gamma, self.beta, self.v = (nn.Parameter(torch.full((channels, 1, 1), start)) for start in (1.0, 0.0, 1.0))

    def normalize_features(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return (self.gamma * self.normalize_features(x.float()) + self.beta).to(x.dtype)


class EvoNormS0(_EvoNorm):
    groups, epsilon = 32, 1e-5

    def normalize_features(self, x: Tensor) -> Tensor:
        variance = x.unflatten(1, (self.groups, -1)).var((2, 3, 4), correction=0)
        std = (variance + self.epsilon).sqrt().repeat_interleave(len(self.v) // self.groups, 1)
        return x * (self.v * x).sigmoid() / std[:, :, None, None]


class EvoNormB0(_EvoNorm):
    momentum, epsilon = 0.1, 1e-3

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.running_variance = nn.Buffer(torch.ones(channels, 1, 1))

    def normalize_features(self, x: Tensor) -> Tensor:
        batch_variance: Tensor = self.running_variance
        if self.training:
            batch_variance, count = x.var((0, 2, 3), correction=0)[:, None, None], x[:, 0].numel()
            self.running_variance.lerp_(batch_variance.detach() * count / (count - 1), self.momentum)
        instance_variance = x.var((2, 3), correction=0, keepdim=True)
        return x / torch.maximum(
            (batch_variance + self.epsilon).sqrt(), self.v * x + (instance_variance + self.epsilon).sqrt()
        )


ACTIVATIONS: dict[Norm, Callable[[int], nn.Module]] = {
    "none": lambda channels: nn.ReLU(inplace=True),
    "bn": lambda channels: nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU()),
    "in": lambda channels: nn.Sequential(nn.GroupNorm(channels, channels), nn.ReLU()),
    "evonorm-b0": EvoNormB0,
    "evonorm-s0": EvoNormS0,
}
