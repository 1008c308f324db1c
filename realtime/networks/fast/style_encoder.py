"""Where style vectors come from: predicted from a style image, or learned for one style."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.networks.fast.descriptor import CODE_SIZE, StyleDescriptor
from brushcam.networks.fast.network import ADAIN_PARTS, HIDDEN_LAYERS, WIDTHS, split_vectors
from brushcam.networks.fast.vectors import BASIS_COUNT, MATRIX_SHAPES, MODULATION_SIZES, assemble_vectors
from brushcam.networks.layers import KERNEL_NORM, create_matrix

_HIDDEN_SIZE = 384
_EXPERT_COUNT = 8
_GROUP_SIZE = 8  # rows of a kernel that share their expert coefficients
_RESIDUAL_GAIN = 0.12  # limits how far one Adam step on `residual_head` moves its outputs
_MODULATION_SIZE = sum(MODULATION_SIZES)
COEFFICIENT_SIZES = [row_count // _GROUP_SIZE * _EXPERT_COUNT for row_count, _ in MATRIX_SHAPES]


def _create_modulation(skip: float, std: float, noise_gain: float) -> Tensor:
    parts = [torch.full([sum(WIDTHS)], value) for value in (skip, std, 0.0)]
    for layer in HIDDEN_LAYERS:
        gain = noise_gain if layer.name.startswith("noise") else 1.0
        parts += [torch.full([layer.out_channels], gain), torch.zeros(layer.out_channels)]
    return torch.cat([*parts, torch.zeros(MODULATION_SIZES[-1])])


class StylePredictor(nn.Module):
    """Maps a style code to modulation, and to a mixture of expert kernels for each layer."""

    def __init__(self) -> None:
        super().__init__()
        last_layer = nn.Linear(_HIDDEN_SIZE, _MODULATION_SIZE)
        last_layer.load_state_dict({"weight": 0.3 * last_layer.weight, "bias": _create_modulation(0.0, 0.7, 0.2)})
        self.head = nn.Sequential(
            nn.Linear(CODE_SIZE, _HIDDEN_SIZE), nn.SiLU(), nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE), nn.SiLU(), last_layer
        )
        self.input_matrix = create_matrix(_HIDDEN_SIZE, CODE_SIZE)
        self.hidden_matrices = create_matrix(4, _HIDDEN_SIZE, _HIDDEN_SIZE)
        self.residual_head = nn.Parameter(torch.zeros(_MODULATION_SIZE + sum(COEFFICIENT_SIZES), _HIDDEN_SIZE))
        identity_values = functional.pad(_create_modulation(1.0, 0.0, 0.0), (0, sum(COEFFICIENT_SIZES)))
        self.identity_values = nn.Parameter(identity_values[None])
        self.expert_matrices = nn.ParameterList(create_matrix(_EXPERT_COUNT + 1, *shape) for shape in MATRIX_SHAPES)
        self.output_norms = nn.Buffer(torch.full((MATRIX_SHAPES[-1][0], 1), 0.1))

    def predict_values(self, code: Tensor) -> Tensor:
        """Return the modulation followed by the expert coefficients, in the layout of `identity_values`."""
        hidden = functional.linear(code, self.input_matrix)
        for first, second in self.hidden_matrices.unflatten(0, (2, 2)):
            activation = functional.silu(1.5 * functional.linear(_normalize_rms(hidden), first))
            hidden = hidden + functional.linear(activation, second)
        residual = _RESIDUAL_GAIN * functional.linear(_normalize_rms(hidden), self.residual_head)
        return residual + functional.pad(self.head(code), (0, sum(COEFFICIENT_SIZES)))

    def mix_experts(self, values: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the matrices and the modulation that `assemble_vectors` takes."""
        modulation, *coefficients = values.split([_MODULATION_SIZE, *COEFFICIENT_SIZES], 1)
        matrices = []
        for experts, layer_coefficients in zip(self.expert_matrices, coefficients, strict=True):
            weights = functional.pad(layer_coefficients.unflatten(1, (-1, _EXPERT_COUNT)), (1, 0), value=1.0)
            grouped = experts.reshape(len(experts), weights.shape[1], -1)
            mixed = (weights.transpose(0, 1) @ grouped.transpose(0, 1)).transpose(0, 1)
            matrices.append(mixed.reshape(len(values), *experts.shape[1:]))
        return [*matrices[:-1], matrices[-1] * self.output_norms], modulation


def _normalize_rms(hidden: Tensor) -> Tensor:
    return hidden * (hidden.square().mean(1, keepdim=True) + 1e-7).rsqrt()


class StyleEncoder(nn.Module):
    """Maps NCHW style images in 0..1 to NxD style vectors."""

    def __init__(self) -> None:
        super().__init__()
        self.descriptor, self.predictor = StyleDescriptor().requires_grad_(False), StylePredictor()

    def predict_vectors(self, code: Tensor, color_statistics: Tensor) -> Tensor:
        """Return the styles' vectors, and the identity vector as one more row."""
        values = torch.cat([self.predictor.predict_values(code), self.predictor.identity_values])
        root = 0.25 * torch.eye(3, device=code.device).reshape(1, 9)
        color_statistics = torch.cat([color_statistics, functional.pad(root, (0, 3), value=0.5)])
        return assemble_vectors(*self.predictor.mix_experts(values), color_statistics)

    def compute_identity_vector(self) -> Tensor:
        center = self.descriptor.center
        return self.predict_vectors(center.new_zeros(0, CODE_SIZE), center.new_zeros(0, 12))[0]

    def forward(self, images: Tensor) -> Tensor:
        code, color_statistics = self.descriptor(images)
        return assemble_vectors(*self.predictor.mix_experts(self.predictor.predict_values(code)), color_statistics)


class TunedStyles(nn.Module):
    """Free kernels and modulation for each of some NCHW style images, initialized from the predictor."""

    def __init__(self, style_encoder: StyleEncoder, images: Tensor) -> None:
        super().__init__()
        with torch.no_grad():
            code, color_statistics = style_encoder.descriptor(images)
            matrices, modulation = style_encoder.predictor.mix_experts(style_encoder.predictor.predict_values(code))
        self.color_statistics = nn.Buffer(color_statistics)
        self.output_norms = nn.Buffer(matrices[-1].norm(dim=-1, keepdim=True))
        self.matrices = nn.ParameterList(functional.normalize(matrix, dim=-1) for matrix in matrices)
        self.modulation = nn.Parameter(modulation.clone())

    @torch.no_grad()
    def load_vector(self, index: int, vector: Tensor) -> None:
        """Set style `index` so that it assembles to `vector`, to continue an earlier training."""
        parts = {name: part[0] for name, part in split_vectors(vector[None]).items()}
        *hidden_matrices, output_matrix = self.matrices
        modulation = [parts[name] for name in ADAIN_PARTS]
        for layer, matrix in zip(HIDDEN_LAYERS, hidden_matrices, strict=True):
            norms = _copy_directions(matrix[index], parts[f"{layer.name}.weight"].flatten(1))
            modulation += [norms / KERNEL_NORM, parts[f"{layer.name}.bias"]]
        # The first three basis images become the whitened colors, and the others start unused.
        root, mean = self.color_statistics[index].split([9, 3])
        whitening = root.reshape(3, 3).inverse()
        basis = (whitening @ parts["output.weight"].reshape(3, -1)).reshape(-1, output_matrix.shape[-1])
        self.output_norms[index, : len(basis), 0] = _copy_directions(output_matrix[index, : len(basis)], basis)
        color = functional.pad((whitening @ (parts["output.bias"] - mean))[:, None], (BASIS_COUNT, 0))
        self.modulation[index] = torch.cat([*modulation, color.flatten()])

    def forward(self) -> Tensor:
        """Return the NxD style vectors."""
        *hidden, output = self.matrices
        return assemble_vectors([*hidden, output * self.output_norms], self.modulation, self.color_statistics)


def _copy_directions(target: Tensor, rows: Tensor) -> Tensor:
    """Write the nonzero `rows` to `target` at norm 1, and return the norms."""
    norms = rows.norm(dim=1)
    target[norms > 0] = functional.normalize(rows[norms > 0], dim=1)
    return norms
