"""The fast network's second input, the texture layer, and the gate that adds it: `output = base + gate * layer`."""

from itertools import accumulate, pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.networks.layers import KERNEL_NORM, clamp_signed, create_matrix, pad_by_reflection

_INPUT_GAIN = 8.0
_MAX_GATE = 1.5
_MAX_LOGIT = 8.0  # of each level's term, which gives it its int8 range
_GATE_KERNEL_GAIN = 0.25
_PARAMETER_GAIN = 4.0  # Adam moves the gains and the gate's bias this much faster than the other parameters


class TextureBranch(nn.Module):
    """Shared by all styles. The layer passes through no bias, so a zero layer leaves the base image unchanged."""

    def __init__(self, patch_side: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self._level_ranges = list(pairwise(accumulate(widths, initial=0)))
        input_sizes = 3 * patch_side**2, *(9 * width for width in widths[:-1])
        self.encoder_matrices = nn.ParameterList(map(create_matrix, widths, input_sizes, strict=True))
        self.gains = nn.Parameter(torch.full([sum(widths)], 0.01))
        self.gate_kernels = nn.ParameterList(torch.zeros(9 * width) for width in widths)
        self.gate_bias = nn.Parameter(torch.tensor([-0.2]))

    def add_features(self, skips: list[Tensor], patches: Tensor) -> list[Tensor]:
        """Add a layer's features to AdaIN's outputs. `patches` is its `split_into_patches`, in levels around 0."""
        first, *others = (KERNEL_NORM * matrix.to(patches.dtype) for matrix in self.encoder_matrices)
        by_position = first.unflatten(1, (3, -1)).mT.flatten(1)[:, :, None, None]
        features = [clamp_signed(functional.conv2d(patches * (_INPUT_GAIN / 255), by_position))]
        for matrix in others:
            inputs = pad_by_reflection(functional.relu6(features[-1]))
            features.append(clamp_signed(functional.conv2d(inputs, matrix.unflatten(1, (-1, 3, 3)), stride=2)))
        all_gains = (_PARAMETER_GAIN * self.gains).to(patches.dtype)[:, None, None]
        gains = (all_gains[start:end] for start, end in self._level_ranges)  # the exporter does not fold a split
        terms = (clamp_signed(level * gain) for level, gain in zip(features, gains, strict=True))
        return [clamp_signed(skip + term) for skip, term in zip(skips, terms, strict=True)]

    def compute_gate(self, features: list[Tensor]) -> Tensor:
        """Return the Nx1 gate in fp32, from the decoder's last features and the content's two coarser levels."""
        logits = _PARAMETER_GAIN * self.gate_bias
        for level, (inputs, kernel) in enumerate(zip(features, self.gate_kernels, strict=True)):
            # One output channel would leave most vector lanes idle, so each position computes a block of outputs.
            side = 2 ** (len(features) - 1 - level)
            kernel = (_GATE_KERNEL_GAIN * kernel).to(inputs.dtype).view(-1, 3, 3)
            offsets = product(range(side), repeat=2)
            shifted = torch.stack([functional.pad(kernel, (x, side - 1 - x, y, side - 1 - y)) for y, x in offsets])
            blocks = functional.conv2d(pad_by_reflection(inputs), shifted, stride=side)
            term = functional.pixel_shuffle(functional.hardtanh(blocks, -_MAX_LOGIT, _MAX_LOGIT), side).float()
            logits = logits + (
                functional.interpolate(term, scale_factor=2.0**level, mode="bilinear") if level else term
            )
        return _MAX_GATE * torch.sigmoid(logits)


def apply_gate(gates: Tensor, layers: Tensor) -> Tensor:
    """Return what is added to the base images, for NCHW arguments."""
    return functional.interpolate(gates, layers.shape[2:], mode="bilinear") * layers
