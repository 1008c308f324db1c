"""Winograd's F(4x4, 3x3) convolution (Lavin and Gray, 2016), which needs a quarter of the multiplications.

torch has none for the CPU, where the loss network is most of a training step.
"""

import torch
from torch import Tensor
from torch.nn import functional

_OUTPUT_SIDE, _INPUT_SIDE = 4, 6  # of a tile


def _create_transform(rows: list[list[float]]) -> Tensor:
    """Return the matrix that applies `rows` along both axes of a flattened tile."""
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)


# For the interpolation points 0, 1, -1, 2, -2 and infinity.
_INPUT_TRANSFORM = _create_transform(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL_TRANSFORM = _create_transform([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24**2
_OUTPUT_TRANSFORM = _create_transform(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def transform_kernel(weight: Tensor) -> Tensor:
    """From a Cout x Cin x 3 x 3 kernel to the 36 x Cin x Cout that `convolve_tiles` takes."""
    return (_KERNEL_TRANSFORM @ weight.permute(2, 3, 1, 0).reshape(9, -1)).unflatten(1, weight.shape[1::-1])


def convolve_tiles(inputs: Tensor, kernel: Tensor) -> Tensor:
    """Convolve NCHW `inputs` with zero padding. They and the result are channels last in memory."""
    count, channel_count, height, width = inputs.shape
    padding = 0, 0, 1, 1 + -width % _OUTPUT_SIDE, 1, 1 + -height % _OUTPUT_SIDE
    padded = functional.pad(inputs.permute(0, 2, 3, 1), padding)
    tiles = padded.unfold(1, _INPUT_SIDE, _OUTPUT_SIDE).unfold(2, _INPUT_SIDE, _OUTPUT_SIDE)
    row_count, column_count = tiles.shape[1:3]
    transformed = _INPUT_TRANSFORM @ tiles.permute(4, 5, 0, 1, 2, 3).reshape(_INPUT_SIDE**2, -1)
    products = transformed.unflatten(1, (-1, channel_count)) @ kernel
    outputs = (_OUTPUT_TRANSFORM @ products.flatten(1)).view(
        _OUTPUT_SIDE, _OUTPUT_SIDE, count, row_count, column_count, -1
    )
    joined = outputs.permute(2, 3, 0, 4, 1, 5).flatten(3, 4).flatten(1, 2)
    return joined[:, :height, :width].contiguous().permute(0, 3, 1, 2)
