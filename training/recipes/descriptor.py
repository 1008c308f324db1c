"""The stage before a run from random weights: distill the style descriptor from the loss network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.networks.fast.descriptor import CODE_SIZE, TAP_WIDTHS, StyleDescriptor
from brushcam.training.data.augmentation import sample_styles
from brushcam.training.data.bank import ImageBank
from brushcam.training.loop import Metrics, Recipe, TrainingLoop
from brushcam.training.losses import loss_network
from brushcam.training.losses.style import StyleLoss
from brushcam.training.optimizer import OptimizerSettings
from brushcam.training.options import ProgressTracker, TrainingOptions, compute_rate_factor

_BATCH_SIZE, _CROP_SIDE = 8, 80
_PROJECTION_SIDE = 320
_WHITENED_COMPONENT_COUNT = 40


class _DistillationRecipe(Recipe):
    """Trains the descriptor until a linear map gives the loss network's features, position by position."""

    learning_rate, optimizer_settings = 6e-3, OptimizerSettings(adam_ratio=0.35, max_gradient_norm=2.0)

    def __init__(self, descriptor: StyleDescriptor, style_loss: StyleLoss, bank: ImageBank) -> None:
        super().__init__()
        self.descriptor, self._bank, self.device = descriptor, bank, bank.device
        self._loss_network, self._scales = style_loss.loss_network, list(style_loss.channel_scales)
        widths = zip(TAP_WIDTHS, loss_network.TAP_WIDTHS, strict=False)
        self.heads = nn.ModuleList(nn.Linear(*pair) for pair in widths).to(bank.device)
        for layer in descriptor.layers:
            nn.init.kaiming_normal_(layer.get_parameter("weight"))

    def compute_losses(self, step: int) -> tuple[Tensor, Metrics]:
        images = sample_styles(self._bank, _BATCH_SIZE, _CROP_SIDE)
        targets = self._loss_network.extract_features(images, len(self.heads))
        levels = zip(self.heads, self.descriptor.extract_features(images), targets, self._scales, strict=False)
        errors = [
            functional.smooth_l1_loss(head(features.permute(0, 2, 3, 1)), target * scale)
            for head, features, target, scale in levels
        ]
        loss = torch.stack(errors).sum()
        return loss, {"distillation": loss.detach()}


def distill_descriptor(
    descriptor: StyleDescriptor,
    style_loss: StyleLoss,
    bank: ImageBank,
    options: TrainingOptions,
    track_progress: ProgressTracker,
) -> None:
    step_count = options.descriptor_step_count
    loop = TrainingLoop(_DistillationRecipe(descriptor.requires_grad_(), style_loss, bank), options.seed)
    for step in track_progress(range(1, step_count + 1), "Style descriptor"):
        loop.run_step(step, compute_rate_factor("cooldown", step, step_count, 20))
    descriptor.requires_grad_(False)
    indices = track_progress(range(1, max(8, step_count) + 1), "Style space")
    statistics = [descriptor.compute_statistics(sample_styles(bank, 1, _PROJECTION_SIDE)) for _ in indices]
    _fit_projection(descriptor, torch.cat(statistics))


def _fit_projection(descriptor: StyleDescriptor, statistics: Tensor) -> None:
    """Principal components, with the leading ones whitened so that brightness does not outweigh texture."""
    center, std = statistics.mean(0), statistics.std(0) + 0.01
    variances, directions = torch.linalg.eigh(torch.cov(((statistics - center) / std).T.double()))
    variances, directions = variances.flip(0)[:CODE_SIZE].clamp_min(0), directions.flip(1)[:, :CODE_SIZE]
    projection = (directions / (variances + variances[_WHITENED_COMPONENT_COUNT] + 1e-3).sqrt()).float() / std[:, None]
    descriptor.center.copy_(center)
    descriptor.projection.copy_(projection * 0.7 / ((statistics - center) @ projection).std())
