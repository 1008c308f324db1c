"""LapStyle's revision network (Lin et al., 2021), reduced so that nothing in it runs at the output's size."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.networks.layers import clamp_signed, join_patches

_FINE_WIDTH, _COARSE_WIDTH = 16, 32  # channels at 1/2 and 1/4 of the output
_LEVELS_PER_UNIT = 64


def _create_convolution(in_channels: int, out_channels: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    # Zero padding: reflection would copy every map, and a network this shallow cannot draw a border.
    layer = nn.Conv2d(in_channels, out_channels, size, stride, (size - 1) // 2)
    nn.init.kaiming_normal_(layer.weight)
    return layer


class RefinementNetwork(nn.Module):
    """Maps a coarse image (Nx3) and the source's fine detail at twice its size (Nx1) to a residual of that size (Nx3).

    All are in 8-bit levels minus 128. The residual is added to the enlarged coarse image, and is zero at first.
    Every activation is clamped, which gives it its int8 range.
    """

    def __init__(self) -> None:
        super().__init__()
        self.coarse_input = _create_convolution(3, _FINE_WIDTH)
        self.detail_input = _create_convolution(1, _FINE_WIDTH, size=4, stride=2)
        self.downsampler = _create_convolution(_FINE_WIDTH, _COARSE_WIDTH, stride=2)
        self.block = nn.Sequential(
            _create_convolution(_COARSE_WIDTH, _COARSE_WIDTH),
            nn.ReLU6(),
            _create_convolution(_COARSE_WIDTH, _COARSE_WIDTH),
        )
        self.reducer = _create_convolution(_COARSE_WIDTH, _FINE_WIDTH, size=1)
        self.merger = _create_convolution(_FINE_WIDTH, _FINE_WIDTH)
        self.output = nn.Conv2d(_FINE_WIDTH, 2 * 2 * 3, 3, padding=1, bias=False)
        nn.init.zeros_(self.output.weight)

    def compute_patches(self, coarse_image: Tensor, detail: Tensor) -> Tensor:
        """Return the residual as 2x2 patches, at the coarse image's size."""
        image_features = clamp_signed(self.coarse_input(coarse_image * (1 / _LEVELS_PER_UNIT)))
        fine = functional.relu6(image_features + clamp_signed(self.detail_input(detail * (2 / _LEVELS_PER_UNIT))))
        coarse = functional.relu6(self.downsampler(fine))
        coarse = clamp_signed(self.reducer(clamp_signed(coarse + clamp_signed(self.block(coarse)))))
        joined = clamp_signed(functional.interpolate(coarse, scale_factor=2.0, mode="bilinear") + fine)
        return self.output(functional.relu6(self.merger(joined))) * _LEVELS_PER_UNIT

    def forward(self, coarse_image: Tensor, detail: Tensor) -> Tensor:
        return join_patches(self.compute_patches(coarse_image, detail).permute(0, 2, 3, 1), 2).permute(0, 3, 1, 2)


class RefinementStep(nn.Module):
    """Maps an HxWx3 coarse image with even sides and 2Hx2W detail to a 2Hx2Wx3 residual: uint8, centered on 128."""

    def __init__(self, network: RefinementNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, coarse_image: Tensor, detail: Tensor) -> Tensor:
        inputs = coarse_image.permute(2, 0, 1)[None].float() - 128, detail[None, None].float() - 128
        levels = (self.network.compute_patches(*inputs).clamp(-128, 127).round() + 128).to(torch.uint8)
        return join_patches(levels.permute(0, 2, 3, 1), 2).squeeze(0)
