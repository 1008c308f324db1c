import pytest
import torch
from torch.nn import functional

from brushcam.networks.registry import DEFAULT_VGG
from brushcam.training.losses.loss_network import LossNetwork
from brushcam.training.losses.winograd import convolve_tiles, transform_kernel


@pytest.mark.parametrize(("height", "width"), [(1, 1), (4, 8), (5, 7), (10, 3)])
def test_tiled_convolution_equals_direct_convolution(height, width):
    torch.manual_seed(height)
    inputs, weight = torch.randn(2, 5, height, width), torch.randn(7, 5, 3, 3)
    expected = functional.conv2d(inputs, weight, padding=1)
    torch.testing.assert_close(convolve_tiles(inputs, transform_kernel(weight)), expected, atol=1e-3, rtol=0)


def test_gradient_matches_a_finite_difference_in_double_precision():
    torch.manual_seed(0)
    images, cpu = torch.rand(1, 3, 32, 32, requires_grad=True), torch.device("cpu")
    tiled, direct = (LossNetwork(DEFAULT_VGG, cpu, dtype) for dtype in (torch.float32, torch.float64))
    (gradient,) = torch.autograd.grad(tiled.extract_features(images)[-1].square().mean(), images)
    direction, step = functional.normalize(gradient.double(), dim=(1, 2, 3)), 1e-5
    lower, upper = (
        direct.extract_features(images.detach() + offset * direction)[-1].square().mean() for offset in (-step, step)
    )
    assert gradient.norm().item() == pytest.approx((upper - lower).item() / (2 * step), rel=0.01)
