"""The frame network: an encoder, AdaIN at three scales, and a decoder whose kernels belong to the style.

Nothing runs at full resolution: images enter and leave as 4x4 patches. Every activation is clamped, so one int8 range
suits every style.
"""

from collections.abc import Callable
from itertools import pairwise
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.imaging.noise import NOISE_CHANNELS
from brushcam.networks.adain import AdaIN, compute_moments
from brushcam.networks.fast.texture_branch import TextureBranch, apply_gate
from brushcam.networks.layers import (
    clamp_signed,
    create_matrix,
    pad_by_reflection,
    split_into_patches,
    standardize_rows,
)

PATCH_SIDE = 4
WIDTHS = (32, 64, 96)  # at 1/4, 1/8 and 1/16 of the frame
_DEPTHS = (2, 2, 3)
_VARIANCE_FLOOR = 0.02  # stops AdaIN from amplifying sensor noise on a flat frame
_INPUT_OFFSET, _INPUT_SCALE = 128, 4 / 255


class LayerSpec(NamedTuple):
    name: str
    in_channels: int
    out_channels: int


def _list_hidden_layers() -> list[LayerSpec]:
    layers = [LayerSpec("noise16", NOISE_CHANNELS, WIDTHS[2]), LayerSpec("noise8", NOISE_CHANNELS, WIDTHS[1])]
    for level, width in reversed(list(enumerate(WIDTHS))):
        layers += [LayerSpec(f"level{level}_{index}", width, width) for index in range(_DEPTHS[level])]
        if level:
            layers.append(LayerSpec(f"level{level}_reduce", width, WIDTHS[level - 1]))
    return layers


HIDDEN_LAYERS = _list_hidden_layers()
ADAIN_PARTS = ("skip", "std", "mean")
# The parts of a style vector, in order. The output is not linear in them, but blends of vectors are blends of styles.
DECODER_SHAPES: dict[str, tuple[int, ...]] = {name: (sum(WIDTHS),) for name in ADAIN_PARTS} | {
    f"{name}.{part}": shape
    for name, in_channels, out_channels in HIDDEN_LAYERS
    for part, shape in (("weight", (out_channels, in_channels, 3, 3)), ("bias", (out_channels,)))
}
COLOR_SHAPES: dict[str, tuple[int, ...]] = {
    "output.weight": (3 * PATCH_SIDE**2, WIDTHS[0], 3, 3),  # by color, then by position in the patch
    "output.bias": (3,),
    "color_statistics": (12,),  # only color matching reads these
}


def split_vectors(vectors: Tensor, shapes: dict[str, tuple[int, ...]] | None = None) -> dict[str, Tensor]:
    """Split NxD vectors into named parts. By default they are whole style vectors."""
    shapes = shapes or DECODER_SHAPES | COLOR_SHAPES
    parts = vectors.split([prod(shape) for shape in shapes.values()], 1)
    return {name: part.unflatten(1, shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


class Convolution(nn.Module):
    """A weight-standardized convolution without padding."""

    def __init__(self, in_channels: int, out_channels: int, size: int, stride: int = 1, center: bool = True) -> None:
        super().__init__()
        self.size, self.stride, self.center = size, stride, center
        self.matrix = create_matrix(out_channels, in_channels * size * size)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def compute_kernel(self) -> Tensor:
        return standardize_rows(self.matrix, self.center).unflatten(1, (-1, self.size, self.size))

    def forward(self, features: Tensor) -> Tensor:
        kernel, bias = self.compute_kernel().to(features.dtype), self.bias.to(features.dtype)
        return functional.conv2d(features, kernel, bias, self.stride)


class ContentEncoder(nn.Module):
    """Maps Nx48x(H/4)x(W/4) patches in 0..255, by position and then by color, to one feature map for each level."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = Convolution(3 * PATCH_SIDE**2, WIDTHS[0], 2, center=False)
        self.downsamplers = nn.ModuleList(Convolution(*widths, 3, stride=2) for widths in pairwise(WIDTHS))
        self.last = Convolution(WIDTHS[-1], WIDTHS[-1], 3)

    def forward(self, patches: Tensor) -> list[Tensor]:
        padded = functional.pad((patches - _INPUT_OFFSET) * _INPUT_SCALE, (0, 1, 0, 1), "reflect")
        features = [functional.relu6(self.stem(padded))]
        for layer in self.downsamplers:
            features.append(functional.relu6(layer(pad_by_reflection(features[-1]))))
        return [*features[:-1], functional.relu6(self.last(pad_by_reflection(features[-1])))]


def run_decoder(
    skips: list[Tensor],
    noise_field: Tensor,
    apply_layer: Callable[[Tensor, str], Tensor],
    upsample_features: Callable[[Tensor], Tensor],
) -> Tensor:
    """Return the input of the output layer. `skips` are AdaIN's outputs, and `apply_layer` applies a named layer."""
    fine, middle, coarse = skips
    middle = clamp_signed(middle + apply_layer(noise_field, "noise8"))
    features = clamp_signed(coarse + apply_layer(functional.avg_pool2d(noise_field, 2), "noise16"))
    for level, skip in ((2, middle), (1, fine), (0, None)):
        for index in range(_DEPTHS[level]):
            features = functional.relu6(apply_layer(features, f"level{level}_{index}"))
        if skip is not None:
            features = clamp_signed(
                upsample_features(functional.relu6(apply_layer(features, f"level{level}_reduce"))) + skip
            )
    return features


def upsample_bilinear(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="bilinear")


class Decoded(NamedTuple):
    images: Tensor  # rows x S x 3 x H x W, with the texture layers added
    gates: Tensor | None = None  # rows x S x 1 x H/4 x W/4, if there are layers


def _convert_to_patches(images: Tensor, dtype: torch.dtype) -> Tensor:
    return split_into_patches((images * 255).to(dtype).permute(0, 2, 3, 1), PATCH_SIDE)


def _remove_absent_branch(network: FastNetwork, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    if f"{prefix}texture.gains" not in state:
        network.texture = None


class FastNetwork(nn.Module):
    """Stylizes NCHW batches in 0..1, whose sides are multiples of 16 from 32 up. The results are not clamped."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.adain = ContentEncoder(), AdaIN(_VARIANCE_FLOOR)
        self.texture: TextureBranch | None = TextureBranch(PATCH_SIDE, WIDTHS)  # None for weights before version 3
        self.register_load_state_dict_pre_hook(_remove_absent_branch)

    def encode_content(self, images: Tensor, dtype: torch.dtype) -> list[Tensor]:
        return self.encoder(_convert_to_patches(images, dtype))

    def decode_grid(
        self, features: list[Tensor], vectors: Tensor, noise_field: Tensor, row_count: int, layers: Tensor | None = None
    ) -> Decoded:
        """Decode with S styles at once, as grouped convolutions.

        `features` and `noise_field` hold row_count * K images. Image k of a row is decoded by S / K adjacent styles.
        `layers` has the shape of the result's images.
        """
        dtype, style_count, column_count = features[0].dtype, len(vectors), len(features[0]) // row_count
        parts, kernels = split_vectors(vectors), split_vectors(vectors.to(dtype))

        def apply_layer(inputs: Tensor, name: str) -> Tensor:
            bias = None if name == "output" else kernels[f"{name}.bias"].flatten()
            weight = kernels[f"{name}.weight"].flatten(0, 1)
            return functional.conv2d(pad_by_reflection(inputs), weight, bias, groups=style_count)

        def upsample_features(inputs: Tensor) -> Tensor:
            # On CUDA, the NCHW kernel loops over the channels in each thread.
            return upsample_bilinear(inputs.contiguous(memory_format=torch.channels_last)).contiguous()

        def repeat_for_styles(values: Tensor) -> Tensor:
            return values.unflatten(0, grid_shape).expand(-1, -1, style_count // column_count, -1, -1, -1).flatten(1, 2)

        skips, grid_shape = [], (row_count, column_count, 1)
        targets = (parts[name].unflatten(0, (column_count, -1)).split(WIDTHS, 2) for name in ADAIN_PARTS)
        for level, skip, std, mean in zip(features, *targets, strict=True):
            affine = self.adain.compute_affine(compute_moments(level).unflatten(0, grid_shape), mean, std, skip)
            scale, shift = (values[..., None, None].to(dtype) for values in affine)
            skips.append(clamp_signed(torch.addcmul(shift, level.unflatten(0, grid_shape), scale)).flatten(1, 3))
        branch = self.texture
        if branch and layers is not None:
            by_image = [skip.unflatten(1, (style_count, -1)).flatten(0, 1) for skip in skips]
            textured = branch.add_features(by_image, _convert_to_patches(layers.flatten(0, 1), dtype))
            skips = [skip.unflatten(0, (row_count, -1)).flatten(1, 2) for skip in textured]
        decoded = run_decoder(
            skips, repeat_for_styles(noise_field.to(dtype)).flatten(1, 2), apply_layer, upsample_features
        )
        pixels = functional.pixel_shuffle(apply_layer(decoded, "output"), PATCH_SIDE).unflatten(1, (style_count, 3))
        # The bias is added in fp32: bf16 is too coarse for the faint strokes of a pale style.
        bases = pixels.float() + parts["output.bias"][:, :, None, None]
        if not branch or layers is None:
            return Decoded(bases)
        gate_inputs = decoded.unflatten(1, (style_count, -1)), *map(repeat_for_styles, features[1:])
        gates = branch.compute_gate([level.flatten(0, 1) for level in gate_inputs])
        images = bases + apply_gate(gates, layers.flatten(0, 1)).view(bases.shape)
        return Decoded(images, gates.unflatten(0, bases.shape[:2]))

    def forward(self, images: Tensor, vectors: Tensor, noise_field: Tensor, layers: Tensor | None = None) -> Tensor:
        """`vectors` is NxD, one for each image, `noise_field` is Nx4x(H/8)x(W/8), and `layers` is Nx3xHxW."""
        features = self.encode_content(images, images.dtype)
        return self.decode_grid(features, vectors, noise_field, 1, None if layers is None else layers[None]).images[0]
