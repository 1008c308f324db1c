"""Converting version 1 weights, which are the special case of one expert and no noise at 1/16."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from brushcam.networks.fast.network import HIDDEN_LAYERS, WIDTHS, FastNetwork
from brushcam.networks.fast.style_encoder import COEFFICIENT_SIZES, StyleEncoder
from brushcam.networks.fast.vectors import BASIS_COUNT, MODULATION_SIZES, join_parts
from brushcam.networks.layers import select_weights

_ENCODER_KEYS = [f"network.encoder.{key}" for key in ("0.0", "1.0", "2.0", "2.1")]
_DECODER_KEYS = [
    "network.grain",
    *(f"network.decoder.{level}.{index}" for level, count in enumerate((4, 3, 2)) for index in range(count)),
]
_DESCRIPTOR_KEYS = [f"encode_style.reader.levels.{key}" for key in ("0.0", "1.0", "2.0", "2.2", "3.0", "3.2")]
_DECODER_SIZES = [sum(WIDTHS), sum(WIDTHS), *(layer.out_channels for layer in HIDDEN_LAYERS[1:])]  # std, mean, gains


@torch.no_grad()
def load_version1_tensors(network: FastNetwork, style_encoder: StyleEncoder, tensors: dict[str, Tensor]) -> None:
    encoder, descriptor, predictor = network.encoder, style_encoder.descriptor, style_encoder.predictor
    for layer, key in zip([encoder.stem, *encoder.downsamplers, encoder.last], _ENCODER_KEYS, strict=True):
        matrix = functional.normalize(_reorder_matrix(tensors[f"{key}.matrix"], layer.size), dim=1)
        layer.load_state_dict({"matrix": matrix, "bias": tensors[f"{key}.bias"]})
    for layer, key in zip(descriptor.layers, _DESCRIPTOR_KEYS, strict=True):
        weight = _reorder_matrix(tensors[f"{key}.matrix"]).unflatten(1, (-1, 3, 3))
        layer.load_state_dict({"weight": weight, "bias": tensors[f"{key}.bias"]})
    descriptor.center.copy_(tensors["encode_style.centre"])
    descriptor.projection.copy_(tensors["encode_style.projection"])

    basis = (
        _reorder_matrix(tensors["network.output.matrix"]).unflatten(0, (-1, BASIS_COUNT)).transpose(0, 1).flatten(0, 1)
    )
    predictor.output_norms.copy_(basis.norm(dim=1, keepdim=True))
    matrices = [*(_reorder_matrix(tensors[f"{key}.matrix"]) for key in _DECODER_KEYS), basis]
    for experts, matrix in zip(list(predictor.expert_matrices)[1:], matrices, strict=True):
        experts[0] = functional.normalize(matrix, dim=1)

    def convert_settings(settings: Tensor, skip: float = 0.0) -> Tensor:
        decoder_settings, color = settings.split([sum(_DECODER_SIZES), MODULATION_SIZES[-1]], -1)
        return torch.cat([_convert_modulation(decoder_settings, skip, tensors), color], -1)

    prefix = "encode_style.head."
    head = select_weights(tensors, prefix)
    # The conversion is linear, so it applies to the last layer's rows too.
    head |= {"4.weight": convert_settings(head["4.weight"].T).T, "4.bias": convert_settings(head["4.bias"])}
    predictor.head.load_state_dict(head)
    identity_settings = tensors["encode_style.plain_settings"].clone()
    std, _, noise_gain, *_ = identity_settings[: sum(_DECODER_SIZES)].split(_DECODER_SIZES)
    std.zero_()
    noise_gain.zero_()
    predictor.identity_values.copy_(
        functional.pad(convert_settings(identity_settings, 1.0), (0, sum(COEFFICIENT_SIZES)))
    )


@torch.no_grad()
def convert_vectors(style_encoder: StyleEncoder, tensors: dict[str, Tensor]) -> np.ndarray:
    """Return the built-in vectors. `style_encoder` must have been loaded from the same `tensors`."""
    vectors, predictor = tensors["builtin_vectors"], style_encoder.predictor
    _, settings, color_matrix, *colors = vectors.split([1, sum(_DECODER_SIZES), 3 * BASIS_COUNT, 3, 12], 1)
    matrices, _ = predictor.mix_experts(predictor.identity_values)
    modulation = _convert_modulation(settings, 0.0, tensors)
    return join_parts(matrices, modulation, color_matrix.unflatten(1, (3, BASIS_COUNT)), *colors).numpy()


def _convert_modulation(settings: Tensor, skip: float, tensors: dict[str, Tensor]) -> Tensor:
    std, mean, *gains = settings.split(_DECODER_SIZES, -1)
    unused_noise_layer = std.new_zeros(*std.shape[:-1], MODULATION_SIZES[1])
    parts = [torch.full_like(std, skip), std, mean, unused_noise_layer]
    for key, gain in zip(_DECODER_KEYS, gains, strict=True):
        parts += [gain, gain * tensors[f"{key}.bias"]]
    return torch.cat(parts, -1)


def _reorder_matrix(matrix: Tensor, size: int = 3) -> Tensor:
    """From channels-last to channels-first kernel rows."""
    return matrix.unflatten(1, (size * size, -1)).mT.flatten(1)
