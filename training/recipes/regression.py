"""Setting a convolution by least squares, which does in seconds what gradient descent does in minutes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, unfold


def fit_convolution(layer: nn.Module, inputs: Tensor, targets: Tensor, ridge: float) -> None:
    """Give a 3x3 `nn.Conv2d` the kernel and bias that best map `inputs` to `targets`."""
    stride, mode = 3 if inputs.shape[-1] > 48 else 1, "constant" if layer.padding_mode == "zeros" else "reflect"
    count = 9 * inputs.shape[1] + 1
    gram, cross = inputs.new_zeros(count, count), inputs.new_zeros(count, targets.shape[1])
    for x, y in zip(inputs, targets, strict=True):
        rows = unfold(pad(x, [1] * 4, mode), 3, stride=stride)
        rows = torch.cat([rows, torch.ones_like(rows[:1])])
        gram.addmm_(rows, rows.T)
        cross.addmm_(rows, y[:, ::stride, ::stride].flatten(1).T)
    gram.diagonal().add_(ridge * gram.diagonal().mean())
    solution = torch.cholesky_solve(cross, torch.linalg.cholesky(gram))  # the ridge keeps fp32 accurate
    layer.load_state_dict({"weight": solution[:-1].T.unflatten(1, (-1, 3, 3)), "bias": solution[-1]})
