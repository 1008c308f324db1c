"""Distances to a style image. Each has one value for each of S styles, pooled over that style's outputs."""

from math import log
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.training.losses.content import compute_luminance
from brushcam.training.losses.discriminator import Discriminator
from brushcam.training.losses.loss_network import TAP_WIDTHS, LossNetwork, Moments, compute_tap_moments

_DISCRIMINATOR_DEPTHS = (1, 2, 3)  # relu2_1, relu3_1, relu4_1
_FEATURE_SAMPLE_COUNT, _PIXEL_SAMPLE_COUNT = 1024, 2048
_DEPTH_WEIGHTS = (0.5, 1.0, 1.25, 1.25, 1.0)
_OCTAVE_COUNT = 4


class StyleTargets(NamedTuple):
    images: Tensor  # Sx3xHxW
    taps: list[Tensor]  # to relu4_1
    moments: list[Moments]


class StyleLoss(nn.Module):
    """The terms that use the loss network's features. Its trained parameters are the discriminators'."""

    def __init__(self, loss_network: LossNetwork) -> None:
        super().__init__()
        self.loss_network = loss_network
        self.channel_scales = nn.ParameterList(torch.ones(width) for width in TAP_WIDTHS).requires_grad_(False)
        self.gram_norms = nn.Buffer(torch.ones(len(TAP_WIDTHS)))
        self.depth_weights = nn.Buffer(torch.tensor(_DEPTH_WEIGHTS), persistent=False)
        self.discriminators = nn.ModuleList(Discriminator(TAP_WIDTHS[depth]) for depth in _DISCRIMINATOR_DEPTHS)

    @torch.no_grad()
    def calibrate_scales(self, images: Tensor) -> None:
        """Scale each channel to an RMS of 1 on NCHW `images`, and record each layer's typical Gram norm."""
        for depth, (gram, _) in enumerate(self.compute_targets(images).moments):
            rms = gram.diagonal(dim1=1, dim2=2).mean(0).sqrt()
            self.channel_scales[depth].copy_(1 / rms.clamp_min(0.3 * rms.mean()))
            self.gram_norms[depth] = gram.norm(dim=(1, 2)).mean()

    @torch.no_grad()
    def compute_targets(self, style_images: Tensor) -> StyleTargets:
        taps = self.loss_network.extract_features(style_images)
        return StyleTargets(style_images, taps[:-1], compute_tap_moments(taps, len(style_images)))

    def compare_moments(self, taps: list[Tensor], targets: list[Moments], depth_tilt: Tensor) -> dict[str, Tensor]:
        """Return `gram` and `mean_std`. `taps` may end before relu5_1."""
        gram_terms, mean_std_terms = [], []
        for depth, (gram, mean) in enumerate(compute_tap_moments(taps, len(depth_tilt))):
            (target_gram, target_mean), scale = targets[depth], self.channel_scales[depth]
            typical_norm = self.gram_norms[depth]
            normalizer = ((target_gram.norm(dim=(1, 2)) + 0.1 * typical_norm) * typical_norm).sqrt()
            gram_terms.append((gram - target_gram).norm(dim=(1, 2)) / normalizer)
            std_error = _compute_std(gram, mean, scale) - _compute_std(target_gram, target_mean, scale)
            mean_error = (mean - target_mean) * scale
            mean_std_terms.append((mean_error.norm(dim=1) + std_error.norm(dim=1)) / len(scale) ** 0.5)
        tilt = torch.linspace(-1, 1, len(TAP_WIDTHS), device=depth_tilt.device) * depth_tilt[:, None]
        weights = functional.normalize((self.depth_weights * (log(2.5) * tilt).exp())[:, : len(taps)], 1, 1)
        return {
            "gram": (torch.stack(gram_terms, 1) * weights).sum(1),
            "mean_std": (torch.stack(mean_std_terms, 1) * weights).sum(1),
        }

    def compare_samples(self, taps: list[Tensor], targets: StyleTargets) -> dict[str, Tensor]:
        """Return `nearest`, `adversarial`, and `discriminator`, which is the discriminators' own loss."""
        style_count, dtype = len(targets.images), self.loss_network.dtype
        terms: dict[str, list[Tensor]] = {"nearest": [], "adversarial": [], "discriminator": []}
        for depth, discriminator in zip(_DISCRIMINATOR_DEPTHS, self.discriminators, strict=True):
            scale, (style_gram, style_mean) = self.channel_scales[depth], targets.moments[depth]
            fake = _sample_positions(taps[depth], style_count, _FEATURE_SAMPLE_COUNT) * scale.to(dtype)
            real = _sample_positions(targets.taps[depth], style_count, 2 * _FEATURE_SAMPLE_COUNT) * scale.to(dtype)
            condition = 2 * torch.cat([style_mean * scale - 0.45, _compute_std(style_gram, style_mean, scale) - 0.8], 1)
            terms["adversarial"].append(functional.softplus(-discriminator(fake, condition, is_frozen=True)).mean(1))
            samples = torch.cat([fake.detach(), real[:, : fake.shape[1]]], 1)
            fake_logits, real_logits = discriminator(samples, condition, is_frozen=False).chunk(2, 1)
            terms["discriminator"].append(
                (functional.softplus(fake_logits) + functional.softplus(-real_logits)).mean(1)
            )
            if depth > 1:
                center = (style_mean * scale).to(dtype)[:, None]
                terms["nearest"].append(_compare_nearest(fake - center, real - center))
        return {name: torch.stack(values).mean(0) for name, values in terms.items()}


def compare_palettes(outputs: Tensor, style_images: Tensor) -> Tensor:
    """The sliced Wasserstein distance between the colors of SxRx3xHxW outputs and of Sx3xHxW style images."""
    directions = torch.randn(24, 3, device=outputs.device)
    directions = functional.normalize(directions - 0.6 * directions.mean(1, keepdim=True), dim=1)  # favors chroma
    actual, target = (
        (directions @ _sample_positions(images.permute(0, 2, 3, 1), len(outputs), _PIXEL_SAMPLE_COUNT).mT)
        .sort(2)
        .values
        for images in (outputs.flatten(0, 1), style_images)
    )
    return (actual - target).abs().mean((1, 2))


def compare_contrast(outputs: Tensor, style_images: Tensor) -> Tensor:
    """The log ratio of contrast in each octave. The feature terms alone are met by a duller image."""
    actual, target = (_measure_octaves(compute_luminance(images)) for images in (outputs, style_images[:, None]))
    return (actual - target).abs().mean(1)


def _compare_nearest(fake: Tensor, real: Tensor) -> Tensor:
    """The mean cosine distance from each of SxNxC `fake` to the nearest of SxMxC `real`, and the reverse."""
    fake, real = functional.normalize(fake, dim=2), functional.normalize(real, dim=2)
    similarity = fake.detach() @ real.mT  # only the matched pairs need a gradient
    nearest_real = real.take_along_dim(similarity.argmax(2)[:, :, None], 1)
    nearest_fake = fake.take_along_dim(similarity.argmax(1)[:, :, None], 1)
    precision = (fake * nearest_real).sum(2, dtype=torch.float32).mean(1)
    recall = (real * nearest_fake).sum(2, dtype=torch.float32).mean(1)
    return 1 - (precision + recall) / 2


def _measure_octaves(luminance: Tensor) -> Tensor:
    energies = []
    for _ in range(_OCTAVE_COUNT):
        coarse = functional.avg_pool2d(luminance, 2)
        band = luminance - functional.interpolate(coarse, luminance.shape[2:], mode="bilinear")
        energies.append(band.square().mean((1, 2, 3)))
        luminance = coarse
    return (torch.stack(energies, 1) + 1e-5).log() / 2


def _compute_std(gram: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    return (((gram.diagonal(dim1=1, dim2=2) - mean.square()) * scale.square()).clamp_min(0) + 0.01).sqrt()


def _sample_positions(maps: Tensor, group_count: int, sample_count: int) -> Tensor:
    """Return group_count x sample_count x C random interior vectors of NxHxWxC maps, pooling adjacent maps."""
    count, height, width, channel_count = maps.shape
    shape = (sample_count * group_count // count,)
    rows, columns = (torch.randint(1, side - 1, shape, device=maps.device) for side in (height, width))
    return maps.flatten(1, 2).index_select(1, rows * width + columns).reshape(group_count, -1, channel_count)
