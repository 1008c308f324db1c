"""Building style vectors from unconstrained kernels and modulation."""

import torch
from torch import Tensor

from brushcam.networks.fast.network import HIDDEN_LAYERS, PATCH_SIDE, WIDTHS
from brushcam.networks.layers import standardize_rows

BASIS_COUNT = 12  # the output layer draws this many gray images, and a color matrix maps them to RGB
MATRIX_SHAPES = [
    *((layer.out_channels, 9 * layer.in_channels) for layer in HIDDEN_LAYERS),
    (BASIS_COUNT * PATCH_SIDE**2, 9 * WIDTHS[0]),
]
# AdaIN's skip, std and mean; each hidden layer's gains and biases; the color matrix, with its bias as a last column.
MODULATION_SIZES = [3 * sum(WIDTHS), *(2 * layer.out_channels for layer in HIDDEN_LAYERS), 3 * (BASIS_COUNT + 1)]


def assemble_vectors(matrices: list[Tensor], modulation: Tensor, color_statistics: Tensor) -> Tensor:
    """Return NxD style vectors. `matrices` are N x `MATRIX_SHAPES`, and `modulation` is N x sum(`MODULATION_SIZES`).

    The color matrix works in the style image's whitened color space, so the palette is about right from the start.
    """
    decoder_modulation, color = modulation.split([sum(MODULATION_SIZES[:-1]), MODULATION_SIZES[-1]], 1)
    root, mean = color_statistics[:, :9].unflatten(1, (3, 3)), color_statistics[:, 9:]
    mixing = root @ (color.unflatten(1, (3, -1)) + torch.eye(3, BASIS_COUNT + 1, device=color.device))
    return join_parts(matrices, decoder_modulation, mixing[:, :, :-1], mean + mixing[:, :, -1], color_statistics)


def join_parts(
    matrices: list[Tensor], modulation: Tensor, color_matrix: Tensor, color_bias: Tensor, color_statistics: Tensor
) -> Tensor:
    """Like `assemble_vectors`, with the Nx3x12 color matrix and its bias given in RGB."""
    adain, *hidden = modulation.split(MODULATION_SIZES[:-1], 1)
    parts = [adain]
    for layer, matrix, values in zip(HIDDEN_LAYERS, matrices[:-1], hidden, strict=True):
        gain, bias = values.chunk(2, 1)
        parts += [standardize_rows(matrix, center=not layer.name.startswith("noise")) * gain[:, :, None], bias]
    # All positions of a patch get the same response to constant features, so a flat area cannot become a grid.
    basis = matrices[-1].unflatten(1, (BASIS_COUNT, -1)).unflatten(3, (-1, 9))
    response = basis.mean(4, keepdim=True)
    basis = basis - response + response.mean(2, keepdim=True)
    parts += [color_matrix @ basis.flatten(2), color_bias, color_statistics]
    return torch.cat([part.flatten(1) for part in parts], 1)
