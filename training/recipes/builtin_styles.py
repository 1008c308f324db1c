"""Learning one style vector for each of some style images, on a model that does not change."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np
import torch
from torch import Tensor

from brushcam.core.errors import BrushcamError
from brushcam.models.vectors import encode_style_image
from brushcam.networks.fast.module import FastModule
from brushcam.networks.fast.style_encoder import TunedStyles
from brushcam.styles.style import prepare_style_image
from brushcam.training.data.bank import ImageBank
from brushcam.training.data.sources import create_atlas_image
from brushcam.training.data.tensors import convert_to_batch
from brushcam.training.loop import Metrics, use_seed
from brushcam.training.loss_weights import TUNING_WEIGHTS, apply_emphasis, override_weights
from brushcam.training.losses.objective import Objective
from brushcam.training.optimizer import OptimizerSettings
from brushcam.training.options import ProgressTracker, TrainingOptions
from brushcam.training.recipes.base import TrainingImages
from brushcam.training.recipes.fast_base import FastRecipeBase

_LEARNING_RATE = 0.012
_CALIBRATION_IMAGE_COUNT = 128  # calibration takes few crops, so the other paintings need no decoding


def read_style_settings() -> dict[str, dict[str, Any]]:
    """Return the settings that differ from the defaults, by built-in style name."""
    return tomllib.loads((files("brushcam.training") / "builtin_styles.toml").read_text())


class BuiltinStylesRecipe(FastRecipeBase):
    """Trains all of `images.builtin_styles` in every step. `settings` is as `read_style_settings` returns it."""

    optimizer_settings = OptimizerSettings(adam_ratio=0.375)

    def __init__(
        self,
        images: TrainingImages,
        options: TrainingOptions,
        device: torch.device,
        settings: dict[str, dict[str, Any]] | None = None,
    ) -> None:
        if not (images.builtin_styles and options.start_from):
            raise BrushcamError("--styles-only needs --builtin and --start-from")
        super().__init__(images, options, device)
        self.learning_rate = options.learning_rate or _LEARNING_RATE
        settings = read_style_settings() if settings is None else settings
        self._atlas_images: dict[str, bytes] = {}
        crops, weights = [], []
        for name, image in images.builtin_styles.items():
            style_settings = settings.get(name, {})
            crop = create_atlas_image(image, style_settings.get("crop"), style_settings.get("tiles", 1))
            crops.append(prepare_style_image(crop))
            if style_settings.get("texture", True):
                self._atlas_images[name] = encode_style_image(crop)
            emphasized = apply_emphasis(TUNING_WEIGHTS, style_settings.get("emphasis", "balanced"))
            weights.append(override_weights(emphasized, style_settings.get("loss", {}) | dict(options.loss_overrides)))
        self.objective = Objective(self.loss_network, self.token_loss, weights)
        self.to(device).module.requires_grad_(False)
        self.style_images = convert_to_batch(np.stack(crops), device)
        self._has_layer = torch.tensor([name in self._atlas_images for name in images.builtin_styles], device=device)
        self.targets = self.objective.compute_targets(self.style_images)
        self.tuned_styles = TunedStyles(self.module.encode_style, self.style_images)
        self.identity_vector = torch.nn.Buffer(self.module.compute_identity_vector()[None])

    def initialize_state(self, start: FastModule, track_progress: ProgressTracker) -> None:
        stride = max(1, len(self.images.styles) // _CALIBRATION_IMAGE_COUNT)
        self.calibrate_loss(ImageBank(self.images.styles[::stride], self.device))
        self.module.load_state_dict(start.state_dict())
        self.tuned_styles.load_state_dict(TunedStyles(self.module.encode_style, self.style_images).state_dict())
        for index, name in enumerate(self.images.builtin_styles):
            if name in start.builtin_vectors:
                self.tuned_styles.load_vector(index, torch.tensor(start.builtin_vectors[name], device=self.device))
        self.identity_vector.copy_(self.module.compute_identity_vector())

    def compute_losses(self, step: int) -> tuple[Tensor, Metrics]:
        return self.compute_objective(self.tuned_styles(), self.identity_vector, self.targets)

    def sample_layers(self, style_images: Tensor, rows: Sequence[Tensor]) -> list[Tensor]:
        return [
            self._has_layer[: len(layers), None, None, None] * layers
            for layers in super().sample_layers(style_images, rows)
        ]

    @torch.no_grad()
    def export_module(self) -> FastModule:
        vectors = self.tuned_styles().cpu().numpy()
        self.module.builtin_vectors = dict(zip(self.images.builtin_styles, vectors, strict=True))
        self.module.style_images = self._atlas_images if self.module.spec.has_texture_layer else {}
        return self.module

    @torch.no_grad()
    def render_samples(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        with use_seed(self.options.seed, "samples"):
            return self.stylize_samples(self.tuned_styles()[:count], self.style_images[:count])
