"""Muon (Jordan et al., 2024) for kernels and matrices, and Adam for the rest, without host synchronization."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.backends.torch_devices import has_fast_bf16

_MOMENTUM = 0.95
_KERNEL_STEP_GAIN, _KERNEL_WEIGHT_DECAY = 6.0, 0.03


class OptimizerSettings(NamedTuple):
    adam_ratio: float  # Adam's learning rate over Muon's
    max_gradient_norm: float = 5.0
    adam_weight_decay: float = 0.0
    min_kernel_rms: float = 0.0  # a plain kernel moves as if it were at least this large, so that zeros can move


class _MuonGroup:
    """Parameters of one matrix shape, updated as one batch.

    torch's own Muon always works in bf16, which doubles the time of a step on a processor that emulates it.
    """

    def __init__(self, parameters: dict[str, nn.Parameter], shape: tuple[int, int], has_unit_rows: bool) -> None:
        self.parameters, self._shape, self._has_unit_rows = parameters, shape, has_unit_rows
        self._momentum = torch.zeros_like(self._stack_tensors(parameters.values()))

    def get_momenta(self) -> dict[str, Tensor]:
        """Return views, by parameter name."""
        return dict(zip(self.parameters, self._split_stack(self._momentum), strict=True))

    def update_parameters(self, learning_rate: Tensor, min_kernel_rms: float) -> None:
        values = self._stack_tensors(self.parameters.values())
        gradient = self._stack_tensors(parameter.grad for parameter in self.parameters.values())
        direction = _orthogonalize_matrices(gradient.lerp(self._momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM))
        row_count, column_count = self._shape
        if self._has_unit_rows:
            step = direction * (learning_rate * max(1, row_count / column_count) ** 0.5)
            values = functional.normalize(values - step, dim=-1)
        else:  # plain kernels differ a hundredfold in size, so each moves relative to its own
            rms = values.square().mean((1, 2), keepdim=True).sqrt().clamp_min(min_kernel_rms)
            size = rms * _KERNEL_STEP_GAIN * max(self._shape) ** 0.5
            values = values - learning_rate * (_KERNEL_WEIGHT_DECAY * values + size * direction)
        for parameter, updated in zip(self.parameters.values(), self._split_stack(values), strict=True):
            parameter.copy_(updated)

    def _stack_tensors(self, tensors: Iterable[Any]) -> Tensor:
        return torch.cat([tensor.detach().reshape(-1, *self._shape) for tensor in tensors])

    def _split_stack(self, stack: Tensor) -> list[Tensor]:
        parameters = self.parameters.values()
        parts = stack.flatten().split([parameter.numel() for parameter in parameters])
        return [part.view(parameter.shape) for part, parameter in zip(parts, parameters, strict=True)]


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize_matrices(matrices.mT).mT
    dtype = torch.bfloat16 if has_fast_bf16(matrices.device) else torch.float32
    result = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for _ in range(5):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), result, beta=3.4445)
    return result


class Optimizer:
    """Trains the parameters that require gradients. Muon keeps the rows of those from `create_matrix` at norm 1."""

    def __init__(self, named_parameters: Iterable[tuple[str, nn.Parameter]], settings: OptimizerSettings) -> None:
        trained = {name: parameter for name, parameter in named_parameters if parameter.requires_grad}
        self._parameters, self._settings = list(trained.values()), settings
        device = self._parameters[0].device
        self.learning_rate = torch.zeros((), device=device)  # a tensor, so that a CUDA graph sees it change
        groups: dict[tuple[tuple[int, int], bool], dict[str, nn.Parameter]] = defaultdict(dict)
        adam_parameters = []
        for name, parameter in trained.items():
            if "matrix" in name or "matrices" in name:
                groups[(parameter.shape[-2], parameter.shape[-1]), True][name] = parameter
            elif parameter.shape[2:] == (3, 3):
                groups[(len(parameter), parameter[0].numel()), False][name] = parameter
            else:
                adam_parameters.append(parameter)
        self._muon_groups = [_MuonGroup(parameters, *key) for key, parameters in groups.items()]
        self._adam = torch.optim.AdamW(
            adam_parameters,
            torch.zeros((), device=device),
            betas=(0.9, 0.99),
            eps=1e-10,
            weight_decay=settings.adam_weight_decay,
            fused=True,
            capturable=device.type == "cuda",
        )

    def step(self, loss: Tensor) -> Tensor:
        """Return 1 if the gradients were not finite, and so were taken as zero, and otherwise 0."""
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        with torch.no_grad():
            flat = torch.cat([gradient.flatten() for gradient in gradients])
            is_finite = flat.norm().isfinite()
            flat = flat.nan_to_num_(0, 0, 0) * is_finite
            flat *= (self._settings.max_gradient_norm / (flat.norm() + 1e-9)).clamp_max(1)
            parts = flat.split([parameter.numel() for parameter in self._parameters])
            for parameter, gradient in zip(self._parameters, parts, strict=True):
                parameter.grad = gradient.view(parameter.shape)
            for group in self._muon_groups:
                group.update_parameters(self.learning_rate, self._settings.min_kernel_rms)
            self._adam.param_groups[0]["lr"].copy_(self.learning_rate * self._settings.adam_ratio)
            self._adam.step()
        return 1 - is_finite.float()

    def get_momenta(self) -> dict[str, Tensor]:
        """Return views of Muon's momentum, by parameter name."""
        return {name: momentum for group in self._muon_groups for name, momentum in group.get_momenta().items()}

    def state_dict(self) -> dict[str, Any]:
        return {"muon": self.get_momenta(), "adam": self._adam.state_dict()["state"]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        momenta = self.get_momenta()
        for name, momentum in state["muon"].items():
            momenta[name].copy_(momentum)
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state["adam"]})
