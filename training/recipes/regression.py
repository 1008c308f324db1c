"""Setting a convolution by least squares, which does in seconds what gradient descent does in minutes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, unfold


def fit_convolution(layer: nn.Module, inputs: Tensor, targets: Tensor, ridge: float) -> None:
    """Give a 3x3 `nn.Conv2d` the kernel and bias that best map `inputs` to `targets`."""
    stride, mode = 3 if inputs.shape[-1] > 48 else 1, "constant" if layer.padding_mode == "zeros" else "reflect"
    targets = targets[:, :, ::stride, ::stride].flatten(2).mT
    unknown_count, sample_count = 9 * inputs.shape[1] + 1, targets[..., 0].numel()
    patches = (pad(unfold(pad(x, [1] * 4, mode), 3, stride=stride), (0, 0, 0, 1), value=1) for x in inputs)

    def solve_system(gram: Tensor, values: Tensor) -> Tensor:
        gram.diagonal().add_(ridge * gram.trace() / unknown_count)
        return torch.cholesky_solve(values, torch.linalg.cholesky(gram))  # the ridge keeps fp32 accurate

    if sample_count < unknown_count:  # the dual form has the same solution, from a smaller system
        rows = torch.cat(list(patches), 1)
        solution = rows @ solve_system(rows.T @ rows, targets.flatten(0, 1))
    else:
        gram, cross = inputs.new_zeros(unknown_count, unknown_count), inputs.new_zeros(unknown_count, targets.shape[2])
        for rows, values in zip(patches, targets, strict=True):
            gram.addmm_(rows, rows.T)
            cross.addmm_(rows, values)
        solution = solve_system(gram, cross)
    layer.load_state_dict({"weight": solution[:-1].T.unflatten(1, (-1, 3, 3)), "bias": solution[-1]})
