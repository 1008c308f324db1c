"""The fast architecture's random samples, as NCHW batches in 0..1 on the bank's device."""

from functools import partial
from math import pi

import torch
from torch import Tensor
from torch.nn import functional

from brushcam.imaging.noise import NOISE_CHANNELS, NOISE_SIGMA
from brushcam.training.data.bank import ImageBank


def blur_box(images: Tensor, side: int) -> Tensor:
    return functional.avg_pool2d(images, side, 1, side // 2, count_include_pad=False)


def sample_contents(bank: ImageBank, count: int, side: int) -> Tensor:
    uniform = partial(bank.sample_uniform, count)
    images = bank.sample_crops(side * uniform(-0.6, 0.3).exp(), side).clamp(0, 1)
    # Webcam frames have large blank walls, which are rare in photo collections.
    blank = functional.interpolate(functional.avg_pool2d(images, side // 2), side, mode="bilinear")
    field = functional.interpolate(torch.randn(count, 1, 3, 3, device=bank.device), side, mode="bicubic")
    images = torch.lerp(images, blank, torch.sigmoid(40 * field) * (uniform() < 0.25))
    tint = 1 + 0.06 * torch.randn(count, 3, 1, 1, device=bank.device)
    dimmed = images * uniform(0.3, 1.0) * tint + uniform(0, 0.1)
    return torch.where(uniform() < 0.2, dimmed, images).clamp(0, 1)


def sample_styles(bank: ImageBank, count: int, side: int) -> Tensor:
    """Crops that are sometimes sharpened, recolored, or made as graphic as a print."""
    uniform = partial(bank.sample_uniform, count)
    images = bank.sample_crops(side * uniform(0.8, 1.35).clamp_min(1), side, rotation_probability=0.25)
    images = images + (images - blur_box(images, 3)) * uniform() * (uniform() < 0.5)
    gray = images.mean(1, keepdim=True)
    chroma, angle = images - gray, uniform(-pi, pi) * (uniform() < 0.25)
    chroma = angle.cos() * chroma + angle.sin() * (chroma.roll(1, 1) - chroma.roll(-1, 1)) / 3**0.5
    chroma = chroma * torch.where(uniform() < 0.4, uniform(0.9, 1.9), 1.0) * (uniform() > 0.05)
    std, mean = torch.std_mean(gray, (2, 3), keepdim=True)
    stretched = (gray - mean) * uniform(1.0, 1.6) + mean + (0.55 - mean) * uniform(0, 0.7)
    graphic = torch.sigmoid((gray - mean) / (std + 0.02) * uniform(1.5, 4) + uniform(-0.5, 2.5))
    selector = uniform()
    return (torch.where(selector < 0.1, graphic, torch.where(selector < 0.45, stretched, gray)) + chroma).clamp(0, 1)


def add_sensor_noise(images: Tensor) -> Tensor:
    """Add white noise, and coarser noise that stands for compression, each at a random level."""
    levels = torch.rand(2, len(images), 1, 1, 1, device=images.device).square()
    coarse = functional.interpolate(torch.randn_like(images[:, :, ::4, ::4]), scale_factor=4.0, mode="bilinear")
    return (images + torch.randn_like(images) * levels[0] * (4 / 255) + coarse * levels[1] * (2 / 255)).clamp(0, 1)


def sample_noise_fields(count: int, side: int, device: torch.device) -> Tensor:
    """Return count x 4 x side x side of blurred noise with unit variance. `side` counts cells."""
    taps = (-torch.arange(-2, 3, device=device).square() / (2 * NOISE_SIGMA**2)).exp()
    kernel = functional.normalize(torch.outer(taps, taps).flatten(), dim=0).reshape(1, 1, 5, 5)
    white = torch.randn(count * NOISE_CHANNELS, 1, side + 4, side + 4, device=device)
    return functional.conv2d(white, kernel).unflatten(0, (count, NOISE_CHANNELS))[:, :, 0]
