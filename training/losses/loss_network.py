"""The frozen VGG-16 loss network, to relu5_1, and feature moments with a one-pass backward."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from brushcam.networks.vgg import IMAGENET_MEAN, IMAGENET_STD, TO_RELU5_1, read_vgg
from brushcam.training.losses.winograd import convolve_tiles, transform_kernel

TAP_WIDTHS = (64, 128, 256, 512, 512)
_TAP_INDICES = (0, 2, 4, 7, 10)  # each but the first follows a pooling
_EXTRA_CHANNELS = 5  # tensor cores need 8 input channels
_CHUNK_SIZE = 1024
_MIN_WINOGRAD_WIDTH = 128

type Moments = tuple[Tensor, Tensor]  # the Gram matrices (NxCxC) and the means (NxC)


class _DirectLayer:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight, self._bias = weight.contiguous(memory_format=torch.channels_last), bias

    def compute_outputs(self, inputs: Tensor) -> Tensor:
        if inputs.is_cuda:  # one kernel
            return torch.cudnn_convolution_relu(inputs, self._weight, self._bias, (1, 1), (1, 1), (1, 1), 1)
        return functional.conv2d(inputs, self._weight, self._bias, padding=1).relu_()

    def propagate_gradient(self, gradient: Tensor) -> Tensor:
        return functional.conv_transpose2d(gradient, self._weight, padding=1)


class _WinogradLayer:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._kernel, self._bias = transform_kernel(weight), bias[:, None, None]
        self._transposed_kernel = transform_kernel(weight.transpose(0, 1).flip(2, 3))

    def compute_outputs(self, inputs: Tensor) -> Tensor:
        return convolve_tiles(inputs, self._kernel).add_(self._bias).relu_()

    def propagate_gradient(self, gradient: Tensor) -> Tensor:
        return convolve_tiles(gradient, self._transposed_kernel)


class _FrozenConvRelu(torch.autograd.Function):
    """Computes no gradient for the weights."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, layer: _DirectLayer | _WinogradLayer) -> Tensor:
        context.layer, outputs = layer, layer.compute_outputs(inputs)
        context.save_for_backward(outputs)
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (outputs,) = context.saved_tensors
        masked = torch.ops.aten.threshold_backward(gradient.contiguous(memory_format=torch.channels_last), outputs, 0)
        return context.layer.propagate_gradient(masked), None


class LossNetwork:
    """Not an `nn.Module`, so that checkpoints leave it out."""

    def __init__(self, source: str, device: torch.device, dtype: torch.dtype) -> None:
        self.dtype, self._layers = dtype, []
        for index, (weight, bias) in enumerate(read_vgg(source, TO_RELU5_1)):
            weight = weight if index else functional.pad(weight, (0, 0, 0, 0, 0, _EXTRA_CHANNELS))
            # Winograd's transforms lose too much in bf16, and cost more than they save on narrow layers.
            is_tiled = device.type == "cpu" and dtype == torch.float32 and len(weight) >= _MIN_WINOGRAD_WIDTH
            layer_class = _WinogradLayer if is_tiled else _DirectLayer
            self._layers.append(layer_class(weight.to(device, dtype), bias.to(device, dtype)))
        self._mean, self._std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)[:, :, None, None]

    def extract_features(self, images: Tensor, tap_count: int = len(TAP_WIDTHS)) -> list[Tensor]:
        """Return relu1_1, relu2_1 and so on of NCHW images in 0..1, as NxHxWxC."""
        normalized = ((images - self._mean) / self._std).to(self.dtype).permute(0, 2, 3, 1)
        features, taps = functional.pad(normalized, (0, _EXTRA_CHANNELS)).contiguous().permute(0, 3, 1, 2), []
        for index, layer in enumerate(self._layers[: _TAP_INDICES[tap_count - 1] + 1]):
            is_tap = index in _TAP_INDICES
            pooled = functional.max_pool2d(features, 2) if is_tap and index else features
            features = _FrozenConvRelu.apply(pooled, layer)
            if is_tap:
                taps.append(features.permute(0, 2, 3, 1))
        return taps


class GramAndMean(torch.autograd.Function):
    """Returns the `Moments` of groups x samples x C features."""

    @staticmethod
    def forward(context: Any, features: Tensor) -> Moments:
        context.save_for_backward(features)
        group_count, sample_count, channel_count = features.shape
        # cuBLAS does not split a batched product along its summed axis.
        chunk_size = _CHUNK_SIZE if sample_count % _CHUNK_SIZE == 0 and channel_count <= 256 else sample_count
        chunks = features.reshape(-1, chunk_size, channel_count)
        gram = (chunks.mT @ chunks).unflatten(0, (group_count, -1)).sum(1, dtype=torch.float32)
        total = chunks.sum(1, dtype=torch.float32).unflatten(0, (group_count, -1)).sum(1)
        return gram / sample_count, total / sample_count

    @staticmethod
    def backward(context: Any, gram_gradient: Tensor, mean_gradient: Tensor) -> Tensor:
        (features,) = context.saved_tensors
        symmetric = ((gram_gradient + gram_gradient.mT) / features.shape[1]).to(features.dtype)
        return (features @ symmetric).add_((mean_gradient / features.shape[1]).to(features.dtype)[:, None])


def compute_tap_moments(taps: list[Tensor], group_count: int) -> list[Moments]:
    """Pool adjacent images into `group_count` groups. The deep maps lose their border, which has seen zero padding."""
    trimmed = [tap if depth < 3 else tap[:, 1:-1, 1:-1] for depth, tap in enumerate(taps)]
    return [GramAndMean.apply(tap.reshape(group_count, -1, tap.shape[3])) for tap in trimmed]
