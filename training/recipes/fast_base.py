"""What the fast architecture's two training stages share."""

from collections.abc import Sequence
from math import gcd
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from brushcam.core.errors import BrushcamError
from brushcam.networks.fast.module import FastModule
from brushcam.networks.texture_layer import create_atlas, draw_layers, sample_lattice
from brushcam.training.data.augmentation import sample_contents, sample_noise_fields, sample_styles
from brushcam.training.data.bank import ImageBank
from brushcam.training.loop import Metrics, choose_dtype
from brushcam.training.loss_weights import FAST_WEIGHTS
from brushcam.training.losses.loss_network import LossNetwork
from brushcam.training.losses.objective import ROW_COUNT, Objective, Targets
from brushcam.training.losses.temporal import MAX_SHIFT
from brushcam.training.losses.tokens import TokenLoss
from brushcam.training.options import TrainingOptions
from brushcam.training.recipes.base import ModelRecipe, TrainingImages, check_loss_names

_DROP_PROBABILITY, _WEAKEN_PROBABILITY = 0.15, 0.1  # of a style's layers, so that it works at any --texture
_MAX_SAMPLE_SIDE = 320


class DeviceDefaults(NamedTuple):
    batch_size: int  # styles
    max_column_count: int  # content images in each row; adjacent styles share one
    crop_side: int
    learning_rate: float
    calibration_count: int


DEVICE_DEFAULTS = {"cpu": DeviceDefaults(2, 1, 176, 0.003, 16), "cuda": DeviceDefaults(16, 4, 256, 0.005, 64)}


class FastRecipeBase(ModelRecipe):
    module: FastModule
    objective: Objective
    supports_cuda_graph = True

    def __init__(self, images: TrainingImages, options: TrainingOptions, device: torch.device) -> None:
        super().__init__(images, options, device)
        check_loss_names(options, FAST_WEIGHTS)
        if (options.merge, options.norm) != (TrainingOptions.merge, TrainingOptions.norm):
            raise BrushcamError("--merge and --norm are for --network paper")
        self.defaults = DEVICE_DEFAULTS[device.type]
        self.crop_side = options.crop_side or self.defaults.crop_side
        self.module = FastModule()
        # With the shared layers unchanged, the vectors of earlier built-in and tuned styles stay valid.
        self.module.network.requires_grad_(options.start_from is None)
        self.loss_network = LossNetwork(options.vgg, device, choose_dtype(device))
        self.token_loss = TokenLoss(options.deit, self.crop_side, device, choose_dtype(device))
        self.content_bank = ImageBank(images.contents, device)

    def compute_objective(self, vectors: Tensor, identity_vector: Tensor, targets: Targets) -> tuple[Tensor, Metrics]:
        style_count, layers = len(vectors), None
        column_count = gcd(style_count, self.defaults.max_column_count)
        contents = sample_contents(self.content_bank, ROW_COUNT * column_count, self.crop_side + MAX_SHIFT)
        if self.module.spec.has_texture_layer:
            rows = contents.repeat_interleave(style_count // column_count, 0).chunk(ROW_COUNT)
            draws = torch.rand(2, style_count, 1, 1, 1, device=self.device)
            amounts = (draws[0] > _DROP_PROBABILITY) * torch.where(draws[0] > 1 - _WEAKEN_PROBABILITY, draws[1], 1.0)
            layers = torch.stack([amounts * row for row in self.sample_layers(targets.features.images, rows)], 1)
        return self.objective(self.module.network, vectors, identity_vector, targets, contents, layers)

    def sample_layers(self, style_images: Tensor, rows: Sequence[Tensor]) -> list[Tensor]:
        """Return texture layers for each row of content images, which has one image for each style."""
        atlas = create_atlas(style_images)
        return [draw_layers(atlas, sample_lattice(atlas, row), row) for row in rows]

    def calibrate_loss(self, style_bank: ImageBank) -> None:
        images = sample_styles(style_bank, self.defaults.calibration_count, self.crop_side)
        self.objective.style_loss.calibrate_scales(images)

    def migrate_version1(self, checkpoint: dict[str, Any]) -> None:
        """The weights convert exactly. The discriminator and the optimizer belonged to another objective."""
        prefix, names = "weights.", checkpoint["identity"][4:]
        tensors = {key.removeprefix(prefix): tensor.cpu() for key, tensor in checkpoint["recipe"].items()}
        self.initialize_state(FastModule.from_version1(tensors, {}, names), lambda steps, _: steps)

    def stylize_samples(self, vectors: Tensor, style_images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        count, side = len(vectors), min(style_images.shape[2], _MAX_SAMPLE_SIDE)
        contents = sample_contents(self.content_bank, count, side)
        noise = sample_noise_fields(count, side // 8, self.device)
        (layers,) = self.sample_layers(style_images, [contents])
        shown_images = functional.interpolate(style_images, side, mode="area")
        return contents, shown_images, self.module.network(contents, vectors, noise, layers)
