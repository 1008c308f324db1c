"""Texture and color statistics of a style image, reduced to a short code. The main training does not change it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.networks.adain import compute_mean_and_std, compute_moments
from brushcam.networks.layers import compute_color_statistics

_LAYERS = ((3, 32, 1), (32, 48, 2), (48, 96, 2), (96, 96, 1), (96, 128, 2), (128, 128, 1))  # in, out, stride
_TAP_INDICES = (0, 1, 3, 5)
TAP_WIDTHS = tuple(_LAYERS[index][1] for index in _TAP_INDICES)
CODE_SIZE = 224
_STATISTICS_SIZE = 4 * sum(TAP_WIDTHS) + 12


class StyleDescriptor(nn.Module):
    """A small network distilled from VGG, so that encoding a style needs no download."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels, 3, stride, 1) for in_channels, out_channels, stride in _LAYERS
        )
        self.center = nn.Buffer(torch.zeros(_STATISTICS_SIZE))
        self.projection = nn.Buffer(torch.eye(_STATISTICS_SIZE, CODE_SIZE))

    def extract_features(self, images: Tensor) -> list[Tensor]:
        features, taps = images * 4 - 2, []
        for index, layer in enumerate(self.layers):
            features = layer(features).relu_()
            if index in _TAP_INDICES:
                taps.append(features)
        return taps

    def compute_statistics(self, images: Tensor) -> Tensor:
        """Return the feature statistics at full and half size, and then the 12 color statistics."""
        taps = [*self.extract_features(images), *self.extract_features(functional.avg_pool2d(images, 2))]
        # A map's border has seen the zero padding, and would encode the image's size instead of its texture.
        mean, std = compute_mean_and_std(torch.cat([compute_moments(tap[:, :, 1:-1, 1:-1]) for tap in taps], 2), 1e-4)
        with torch.autocast(images.device.type, enabled=False):
            color_statistics = compute_color_statistics(images)
        return torch.cat([(mean + 1e-3).sqrt(), std.sqrt(), color_statistics], 1)

    def project_statistics(self, statistics: Tensor) -> tuple[Tensor, Tensor]:
        """Return the code and the color statistics."""
        code = (statistics - self.center) @ self.projection
        # This pulls an image unlike any painting toward the range that training covered.
        return 2 * code * (1 + code.square().mean(1, keepdim=True)).rsqrt(), statistics[:, -12:]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.project_statistics(self.compute_statistics(images))
