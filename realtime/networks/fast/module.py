"""The fast architecture's weights, and the step that stylizes a frame with them."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.imaging.texture.constants import NEUTRAL_LEVEL
from brushcam.models.spec import ModelSpec
from brushcam.networks.adain import compute_moments
from brushcam.networks.base import StyleStep, StyleTransferModule, Texture
from brushcam.networks.fast.network import (
    ADAIN_PARTS,
    COLOR_SHAPES,
    DECODER_SHAPES,
    PATCH_SIDE,
    WIDTHS,
    FastNetwork,
    run_decoder,
    split_vectors,
    upsample_bilinear,
)
from brushcam.networks.fast.style_encoder import StyleEncoder
from brushcam.networks.fast.version1 import convert_vectors, load_version1_tensors
from brushcam.networks.layers import clamp_signed, join_patches, pad_by_reflection, split_into_patches
from brushcam.networks.texture_layer import choose_lattice, create_atlas, draw_layers, resize_style_images

_SPEC = ModelSpec(sum(WIDTHS), prod(COLOR_SHAPES["output.weight"]) // 3, ("fp32", "fp16", "int8"))
_ROW_STRIDES = (4, 2, 1)  # the statistics do not need every row of the finer features


class FastModule(StyleTransferModule):
    architecture = "fast"
    network: FastNetwork

    def __init__(self) -> None:
        super().__init__()
        self.network, self.encode_style = FastNetwork(), StyleEncoder()

    @property
    def spec(self) -> ModelSpec:
        return replace(_SPEC, has_texture_layer=self.network.texture is not None)

    @classmethod
    def from_stored(cls, tensors: dict[str, Tensor], metadata: dict[str, str]) -> Self:
        module = cls()
        module.load_state_dict(tensors)
        return module

    @classmethod
    def from_version1(cls, tensors: dict[str, Tensor], metadata: dict[str, str], builtin_names: list[str]) -> Self:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)  # for the experts that version 1 lacks, so that a conversion is repeatable
            module = cls()
        module.network.texture = None
        load_version1_tensors(module.network, module.encode_style, tensors)
        module.builtin_vectors = dict(zip(builtin_names, convert_vectors(module.encode_style, tensors), strict=True))
        return module

    def compute_identity_vector(self) -> Tensor:
        return self.encode_style.compute_identity_vector()

    def create_style_step(self) -> StyleStep:
        return StyleStep(self.encode_style)

    def create_frame_step(self, dtype: torch.dtype = torch.float32) -> nn.Module:
        return _FrameStep(copy.deepcopy(self.network), dtype)

    def stylize_batch(
        self, images: Tensor, vectors: Tensor, noise_field: Tensor, textures: Sequence[Texture] = ()
    ) -> Tensor:
        layers = torch.zeros_like(images)
        for style_images, weight in textures:
            atlas, contents = create_atlas(resize_style_images(style_images).float()), images.float()
            layers = layers + weight * draw_layers(atlas, choose_lattice(atlas, contents), contents).to(images)
        return self.network(images, vectors, noise_field, layers if textures else None)


class _FrameStep(nn.Module):
    """One region for each call: every layer of the decoder belongs to the style, so regions cannot share a pass."""

    def __init__(self, network: FastNetwork, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self.dtype = network, dtype

    def forward(
        self,
        image: Tensor,
        style: Tensor,
        noise_field: Tensor,
        weights: Tensor,
        statistics: Tensor,
        rate: Tensor,
        layer: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        # The exporter replaces the two outputs of this split, to make all but the colors constant.
        decoder_part, color_part = style.split([style.shape[1] - _SPEC.color_size, _SPEC.color_size], 1)
        # Cast before it is split, and AdaIN's terms for all levels at once: on a GPU each operation is a kernel.
        parts = split_vectors(decoder_part.to(self.dtype), DECODER_SHAPES) | split_vectors(color_part, COLOR_SHAPES)
        by_position = parts["output.weight"].unflatten(1, (3, -1)).transpose(1, 2).flatten(1, 2)
        parts |= {
            "output.weight": 255 * by_position,
            "output.bias": 255 * parts["output.bias"].repeat(1, PATCH_SIDE**2),
        }

        def apply_layer(features: Tensor, name: str) -> Tensor:
            kernel, bias = (parts[f"{name}.{part}"].squeeze(0).to(self.dtype) for part in ("weight", "bias"))
            return functional.conv2d(pad_by_reflection(features), kernel, bias)

        features = self.network.encoder(split_into_patches(image[None], PATCH_SIDE).to(self.dtype))
        sampled_moments = [
            compute_moments(
                level[:, :, ::stride], functional.interpolate(weights[None], scale_factor=(0.5, stride / 2))
            )
            for level, stride in zip(features, _ROW_STRIDES, strict=True)
        ]
        moments = statistics + (torch.cat(sampled_moments, 2) - statistics) * rate
        skip, std, mean = decoder_part[:, : len(ADAIN_PARTS) * sum(WIDTHS)].chunk(len(ADAIN_PARTS), 1)
        affine = (term[:, :, None, None] for term in self.network.adain.compute_affine(moments, mean, std, skip))
        scales, shifts = (term.split(WIDTHS, 1) for term in affine)
        skips = [
            clamp_signed((level * scale + shift).to(self.dtype))
            for level, scale, shift in zip(features, scales, shifts, strict=True)
        ]
        branch = self.network.texture
        if branch and layer is not None:
            patches = split_into_patches(layer[None], PATCH_SIDE).to(self.dtype) - NEUTRAL_LEVEL
            skips = branch.add_features(skips, patches)
        noise_field = noise_field[None].permute(0, 3, 1, 2).to(self.dtype)
        decoded = run_decoder(skips, noise_field, apply_layer, upsample_bilinear)
        levels = apply_layer(decoded, "output").clamp(0, 255).round().to(torch.uint8)
        base = join_patches(levels.permute(0, 2, 3, 1), PATCH_SIDE).squeeze(0)
        return (
            (base, moments, branch.compute_gate([decoded, *features[1:]]).squeeze((0, 1)))
            if branch
            else (base, moments)
        )
