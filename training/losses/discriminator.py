"""A projection discriminator on single loss-network feature vectors, conditioned on the style's statistics.

Statistics alone can be met by one motif repeated everywhere, which the discriminator learns to detect.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.networks.layers import create_matrix

_HIDDEN_SIZE = 256


class Discriminator(nn.Module):
    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.first_matrix = create_matrix(_HIDDEN_SIZE, channel_count)
        self.second_matrix = create_matrix(_HIDDEN_SIZE, _HIDDEN_SIZE)
        self.projection_matrix = create_matrix(_HIDDEN_SIZE, 2 * channel_count)
        self.biases = nn.Parameter(0.1 * torch.randn(3, _HIDDEN_SIZE))

    def forward(self, samples: Tensor, condition: Tensor, is_frozen: bool) -> Tensor:
        """Map SxNxC samples and an Sx2C condition to SxN logits, which are positive for the style image's own."""
        weights = self.first_matrix, self.second_matrix, self.projection_matrix, self.biases
        first, second, projection, biases = (
            (weight.detach() if is_frozen else weight).to(samples.dtype) for weight in weights
        )
        hidden = functional.leaky_relu(functional.linear(samples, first, biases[0]), 0.2)
        hidden = functional.leaky_relu(functional.linear(hidden, second, biases[1]), 0.2)
        readout = functional.linear(condition.to(samples.dtype), projection, biases[2])
        return (hidden @ readout[:, :, None])[:, :, 0].float() / 4
