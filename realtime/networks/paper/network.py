"""The network of Huang and Belongie (2017): a frozen VGG to relu4_1, one AdaIN, and the mirrored decoder."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from brushcam.networks.adain import AdaIN, compute_mean_and_std, compute_moments
from brushcam.networks.paper.norms import ACTIVATIONS
from brushcam.networks.paper.variants import Merge, Norm

FEATURE_COUNT = 512
FEATURE_STRIDE = 8


@dataclass(frozen=True)
class Variant:
    """The defaults are the bundled model. The published one has a `depth` of 19, and the rest are ablations."""

    depth: int = 16
    merge: Merge = "adain"
    norm: Norm = "none"

    @property
    def levels(self) -> list[tuple[int, ...]]:
        """The encoder's widths at each scale, from its input's on."""
        return [(3, 64, 64), (64, 128, 128), (128, *[256] * {16: 3, 19: 4}[self.depth]), (256, FEATURE_COUNT)]


def _create_convolution(in_channels: int, out_channels: int) -> nn.Conv2d:
    layer = nn.Conv2d(in_channels, out_channels, 3, padding=1, padding_mode="reflect")
    nn.init.kaiming_normal_(layer.weight)
    return layer


def list_convolutions(module: nn.Module) -> list[nn.Conv2d]:
    return [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]


class Encoder(nn.Module):
    """VGG with reflection padding. Its first layer turns 0..1 RGB into whatever the rest was trained on."""

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.color = nn.Conv2d(3, 3, 1)
        self.levels = nn.ModuleList(
            nn.ModuleList(_create_convolution(*widths) for widths in pairwise(level)) for level in variant.levels
        )
        self.requires_grad_(False)

    def iterate_activations(self, images: Tensor) -> Iterator[tuple[bool, Tensor]]:
        """After each 3x3 convolution, and whether it is its scale's first."""
        x = self.color(images)
        for depth, level in enumerate(self.levels):
            x = nn.functional.max_pool2d(x, 2, ceil_mode=True) if depth else x
            for index, layer in enumerate(level.children()):
                yield index == 0, (x := layer(x).relu_())

    def extract_taps(self, images: Tensor) -> list[Tensor]:
        """relu1_1, relu2_1, relu3_1 and relu4_1."""
        return [x for is_first, x in self.iterate_activations(images) if is_first]

    def forward(self, images: Tensor) -> Tensor:
        """relu4_1."""
        for _, x in self.iterate_activations(images):  # noqa: B007, as keeping every map would double the memory
            pass
        return x


def _create_decoder(variant: Variant) -> nn.Sequential:
    layers = nn.Sequential()
    for level in reversed(variant.levels):
        for out_channels, in_channels in reversed(list(pairwise(level))):
            doubled = not layers and variant.merge == "concat"
            layers.extend([_create_convolution(in_channels * (2 if doubled else 1), out_channels)])
            layers.extend([ACTIVATIONS[variant.norm](out_channels)] if out_channels > 3 else [])
        layers.append(nn.Upsample(scale_factor=2))
    del layers[-1]
    return layers


class PaperNetwork(nn.Module):
    """Stylizes NCHW batches in 0..1 whose sides are multiples of 8, from 16 up. A new one has random weights."""

    def __init__(self, variant: Variant = Variant()) -> None:
        super().__init__()
        self.variant = variant
        self.encoder, self.adain, self.decoder = Encoder(variant), AdaIN(), _create_decoder(variant)

    def compute_statistics(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Each channel's mean and std."""
        return compute_mean_and_std(compute_moments(features), self.adain.epsilon)

    def decode_features(self, target: Tensor, content: Tensor, style: Tensor) -> Tensor:
        """From AdaIN's `target`; or, in the concatenation ablation, from the two feature maps themselves."""
        return self.decoder(target if self.variant.merge == "adain" else torch.cat([content, style], 1))

    def forward(self, images: Tensor, style_images: Tensor, alpha: float = 1.0) -> Tensor:
        """The result is not clamped."""
        content, style = self.encoder(images), self.encoder(style_images)
        mean, std = self.compute_statistics(style)
        return self.decode_features(self.adain(content, alpha * mean, alpha * std, skip=1 - alpha), content, style)
