"""Temporal consistency: the same output for a shifted copy of the content with new sensor noise."""

import torch
from torch import Tensor
from torch.nn import functional

from brushcam.imaging.noise import NOISE_STRIDE
from brushcam.networks.fast.network import FastNetwork
from brushcam.training.data.augmentation import add_sensor_noise, blur_box, sample_noise_fields

MAX_SHIFT = 16
_BORDER = 8  # pixels next to the padding, which are left out
_TEXTURE_LEVEL = 2.5 / 255
_MAX_REDRAWN = 0.7


def compute_temporal_loss(
    network: FastNetwork,
    vectors: Tensor,
    contents: Tensor,
    noise_fields: Tensor,
    outputs: Tensor,
    layers: Tensor | None,
    dtype: torch.dtype,
) -> Tensor:
    """Return one L1 distance for each of S styles.

    `outputs` (Sx3xHxW) stylize the top left of `contents` and `layers`, which are `MAX_SHIFT` larger.
    `noise_fields` cover `contents` with a margin of one cell.
    """
    device, side = vectors.device, outputs.shape[2]
    shift, positions = torch.randint(MAX_SHIFT + 1, (2, 1), device=device), torch.arange(side, device=device)

    def crop_shifted(images: Tensor, indices: Tensor = positions) -> Tensor:
        return images.index_select(2, indices + shift[0]).index_select(3, indices + shift[1])

    shifted, cell_count = crop_shifted(contents), side // NOISE_STRIDE
    centers = (positions[:cell_count] + 1.5 + shift / NOISE_STRIDE) * (2 / noise_fields.shape[2]) - 1
    grid = torch.stack(torch.broadcast_tensors(centers[1][None, :], centers[0][:, None]), 2)
    noise = functional.grid_sample(noise_fields, grid.expand(len(contents), -1, -1, -1), "bicubic", "border", False)

    # Where the content has texture, the noise is partly redrawn, so strokes there must follow the content.
    reduced = functional.avg_pool2d(shifted, 4)
    energy = functional.avg_pool2d((reduced - blur_box(reduced, 3)).square().mean(1, keepdim=True), 2)
    redrawn = _MAX_REDRAWN * (1 - (-blur_box(energy, 3) / _TEXTURE_LEVEL**2).exp())
    noise = (1 - redrawn.square()).sqrt() * noise + redrawn * sample_noise_fields(len(contents), cell_count, device)

    features = network.encode_content(add_sensor_noise(shifted), dtype)
    second = network.decode_grid(
        features, vectors, noise, 1, None if layers is None else crop_shifted(layers)[None]
    ).images[0]
    overlap = slice(_BORDER, side - MAX_SHIFT - _BORDER)
    return (crop_shifted(outputs, positions[overlap]) - second[:, :, overlap, overlap]).abs().mean((1, 2, 3))
