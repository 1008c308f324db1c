"""The paper's weights, and the steps that encode a style and stylize a frame with them."""

import copy
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.core.errors import BrushcamError
from brushcam.models.spec import ModelSpec
from brushcam.networks.adain import compute_moments
from brushcam.networks.base import StyleStep, StyleTransferModule, Texture
from brushcam.networks.layers import compute_color_statistics
from brushcam.networks.paper.network import FEATURE_COUNT, FEATURE_STRIDE, PaperNetwork, Variant, list_convolutions
from brushcam.networks.registry import DEFAULT_VGG
from brushcam.networks.vgg import IMAGENET_MEAN, IMAGENET_STD, read_vgg

# The decoder's RGB are the first three basis channels. The color matrix is the identity unless colors are matched.
_BASIS_SIZE = 12
# AdaIN's skip, std and mean; the color matrix and bias; the style image's color statistics.
_PART_SIZES = (1, FEATURE_COUNT, FEATURE_COUNT, 3 * _BASIS_SIZE, 3, 12)
_ENCODER_PREFIX = "network.encoder."


class PaperModule(StyleTransferModule):
    """The encoder is not stored. It is `vgg`, with each channel multiplied by one of `scales`."""

    architecture = "paper"
    spec = ModelSpec(
        FEATURE_COUNT,
        _BASIS_SIZE,
        ("fp32", "fp16"),
        joins_regions=True,
        reconstructs_at_zero_strength=True,
        reencodes_for_color=True,
    )
    network: PaperNetwork

    def __init__(self, variant: Variant, vgg: str = DEFAULT_VGG) -> None:
        super().__init__()
        self.network, self.vgg = PaperNetwork(variant), vgg
        self._widths = [layer.out_channels for layer in list_convolutions(self.network.encoder.levels)]
        self.scales = nn.Buffer(torch.ones(sum(self._widths)))

    @classmethod
    def from_stored(cls, tensors: dict[str, Tensor], metadata: dict[str, str]) -> Self:
        module = cls(Variant(**json.loads(metadata["variant"])), metadata["vgg"])
        module.load_state_dict({name: tensors[name] for name in module.get_stored()[0]}, strict=False)
        module.load_encoder()
        return module

    @classmethod
    def from_version1(cls, tensors: dict[str, Tensor], metadata: dict[str, str], builtin_names: list[str]) -> Self:
        module = cls.from_stored(tensors, metadata)
        module.builtin_vectors = dict(zip(builtin_names, tensors["builtin_vectors"].numpy(), strict=True))
        return module

    def get_stored(self) -> tuple[dict[str, Tensor], dict[str, str]]:
        tensors = {name: tensor for name, tensor in self.state_dict().items() if not name.startswith(_ENCODER_PREFIX)}
        return tensors, {"variant": json.dumps(asdict(self.network.variant)), "vgg": self.vgg}

    @torch.no_grad()
    def load_encoder(self) -> None:
        encoder, input_scale = self.network.encoder, torch.ones(3)
        mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD])
        encoder.color.load_state_dict({"weight": (1 / std).diag()[..., None, None], "bias": -mean / std})
        parts = list_convolutions(encoder.levels), read_vgg(self.vgg), self.scales.cpu().split(self._widths)
        for layer, (kernel, bias), scale in zip(*parts, strict=True):
            weight = kernel * (scale[:, None] / input_scale)[..., None, None]
            layer.load_state_dict({"weight": weight, "bias": bias * scale})
            input_scale = scale

    def compute_identity_vector(self) -> Tensor:
        zeros = self.scales.new_zeros(1, FEATURE_COUNT)
        return _assemble_vectors(1, zeros, zeros, compute_color_statistics(zeros.new_full((1, 3, 1, 1), 0.5)))[0]

    def create_style_step(self) -> StyleStep:
        return StyleStep(_StyleEncoder(self.network))

    def create_frame_step(self, dtype: torch.dtype = torch.float32) -> nn.Module:
        self._check_has_statistics()
        return _FrameStep(copy.deepcopy(self.network).eval(), dtype)

    def stylize_batch(
        self, images: Tensor, vectors: Tensor, noise_field: Tensor, textures: Sequence[Texture] = ()
    ) -> Tensor:
        self._check_has_statistics()
        skip, std, mean, *_ = vectors.split(_PART_SIZES, 1)
        return self.network.decoder(self.network.adain(self.network.encoder(images), mean, std, skip=skip))

    def _check_has_statistics(self) -> None:
        if self.network.variant.merge != "adain":
            raise BrushcamError("a model trained with merge concat has no style statistics, so it cannot be run")


def _assemble_vectors(skip: float, mean: Tensor, std: Tensor, color_statistics: Tensor) -> Tensor:
    color_matrix = torch.eye(3, _BASIS_SIZE, device=mean.device).flatten().expand(len(mean), -1)
    color_bias = torch.zeros_like(mean[:, :3])
    return torch.cat([torch.full_like(mean[:, :1], skip), std, mean, color_matrix, color_bias, color_statistics], 1)


class _StyleEncoder(nn.Module):
    def __init__(self, network: PaperNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        mean, std = self.network.compute_statistics(self.network.encoder(images))
        return _assemble_vectors(0, mean, std, compute_color_statistics(images))


class _FrameStep(nn.Module):
    """Any number of regions for each call, each with AdaIN on its own statistics. It ignores the noise field."""

    def __init__(self, network: PaperNetwork, dtype: torch.dtype) -> None:
        super().__init__()
        self.network = network.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dtype = dtype

    def forward(
        self, image: Tensor, style: Tensor, noise_field: Tensor, weights: Tensor, statistics: Tensor, rate: Tensor
    ) -> tuple[Tensor, Tensor]:
        skip, std, mean, color_matrix, color_bias, _ = style.split(_PART_SIZES, 1)
        features = self.network.encoder((image[None].permute(0, 3, 1, 2) / 255).to(self.dtype))
        moments = statistics + (compute_moments(features, weights[:, None]) - statistics) * rate
        fractions = weights / weights.sum(0)

        def spread_over_positions(region_values: Tensor) -> Tensor:
            return (fractions.permute(1, 2, 0) @ region_values).permute(2, 0, 1)[None]

        scale, shift = map(spread_over_positions, self.network.adain.compute_affine(moments, mean, std, skip))
        decoded = self.network.decoder((features * scale + shift).to(self.dtype)).float()
        affine = torch.cat([color_matrix.unflatten(1, (3, _BASIS_SIZE))[:, :, :3], color_bias[:, :, None]], 2).flatten(
            1
        )
        matrix = functional.interpolate(spread_over_positions(affine), scale_factor=float(FEATURE_STRIDE))
        matrix = matrix[0].unflatten(0, (3, 4))
        result = (matrix[:, :3] * decoded).sum(1) + matrix[:, 3]
        return (255 * result.clamp(0, 1)).round().to(torch.uint8).permute(1, 2, 0), moments
