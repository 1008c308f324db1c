"""Training the fast architecture's style predictor, on any style image."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from brushcam.networks.fast.module import FastModule
from brushcam.training.data.augmentation import sample_styles
from brushcam.training.data.bank import ImageBank
from brushcam.training.loop import Metrics, use_reduced_precision, use_seed
from brushcam.training.loss_weights import FAST_WEIGHTS, override_weights
from brushcam.training.losses.objective import Objective, Targets
from brushcam.training.losses.style import StyleTargets
from brushcam.training.optimizer import OptimizerSettings
from brushcam.training.options import ProgressTracker, TrainingOptions
from brushcam.training.recipes.base import TrainingImages
from brushcam.training.recipes.descriptor import distill_descriptor
from brushcam.training.recipes.fast_base import FastRecipeBase

_CODE_NOISE = 0.1
_POOL_SIZE, _STYLE_REUSE_COUNT = 32, 4


class FastRecipe(FastRecipeBase):
    optimizer_settings = OptimizerSettings(adam_ratio=0.08)

    def __init__(self, images: TrainingImages, options: TrainingOptions, device: torch.device) -> None:
        super().__init__(images, options, device)
        self.learning_rate = options.learning_rate or self.defaults.learning_rate
        self._style_count = options.batch_size or self.defaults.batch_size
        self._style_side = min(384, 2 * self.crop_side - 32)
        self._style_bank = ImageBank(images.styles, device)
        weights = override_weights(FAST_WEIGHTS, options.loss_overrides)
        self.objective = Objective(self.loss_network, self.token_loss, [weights] * self._style_count)
        self._get_pooled_style = lru_cache(2 * _POOL_SIZE)(self._encode_pooled_style)
        self.to(device)

    def initialize_state(self, start: FastModule | None, track_progress: ProgressTracker) -> None:
        self.calibrate_loss(self._style_bank)
        if start:
            self.module.load_state_dict(start.state_dict())
        else:
            descriptor = self.module.encode_style.descriptor
            distill_descriptor(descriptor, self.objective.style_loss, self._style_bank, self.options, track_progress)

    def compute_losses(self, step: int) -> tuple[Tensor, Metrics]:
        is_cpu = self.device.type == "cpu"
        statistics, targets = self._sample_pooled_styles(step) if is_cpu else self._encode_styles(self._style_count)
        code, color_statistics = self.module.encode_style.descriptor.project_statistics(statistics)
        vectors = self.module.encode_style.predict_vectors(
            code + _CODE_NOISE * torch.randn_like(code), color_statistics
        )
        return self.compute_objective(vectors[:-1], vectors[-1:], targets)

    @torch.no_grad()
    def render_samples(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        with use_seed(self.options.seed, "samples"):
            style_images = sample_styles(self._style_bank, count, self._style_side)
            return self.stylize_samples(self.module.encode_style(style_images), style_images)

    @torch.no_grad()
    def _encode_styles(self, count: int) -> tuple[Tensor, Targets]:
        images = sample_styles(self._style_bank, count, self._style_side)
        with use_reduced_precision(self.device):
            channels_last = images.contiguous(memory_format=torch.channels_last)
            statistics = self.module.encode_style.descriptor.compute_statistics(channels_last)
        return statistics, self.objective.compute_targets(images)

    def _encode_pooled_style(self, index: int) -> tuple[Tensor, Targets]:
        with use_seed(self.options.seed, "style", index):
            return self._encode_styles(1)

    def _sample_pooled_styles(self, step: int) -> tuple[Tensor, Targets]:
        """Encoding a style costs a third of a CPU step, so each is used several times."""
        end = step * self._style_count // _STYLE_REUSE_COUNT + self._style_count
        indices = torch.randint(max(0, end - _POOL_SIZE), end, (self._style_count,)).tolist()
        statistics, (features, tokens) = _concatenate_nested(list(map(self._get_pooled_style, indices)))
        return statistics, Targets(StyleTargets(*features), tokens)


def _concatenate_nested(items: Any) -> Any:
    if torch.is_tensor(items[0]):
        return torch.cat(items)
    return [_concatenate_nested(parts) for parts in zip(*items, strict=True)]
