"""The recipes that `brushcam train` runs, by architecture."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from brushcam.core.errors import BrushcamError
from brushcam.media.images.files import list_images
from brushcam.models.vectors import MAX_STYLE_IMAGE_SIDE, encode_style_image
from brushcam.networks.base import StyleTransferModule
from brushcam.networks.registry import ARCHITECTURES
from brushcam.styles.style import prepare_style_image
from brushcam.training.data.sources import ImageSource, create_atlas_image, load_image
from brushcam.training.loop import Recipe
from brushcam.training.loss_weights import get_public_name
from brushcam.training.options import ProgressTracker, TrainingOptions


@dataclass(frozen=True)
class TrainingImages:
    contents: Sequence[ImageSource]
    styles: Sequence[ImageSource]
    builtin_styles: dict[str, np.ndarray]  # whole images, by style name

    @classmethod
    def from_options(cls, options: TrainingOptions) -> Self:
        builtin_paths = list_images(options.builtin_directory) if options.builtin_directory else []
        return cls(
            list_images(options.content_directory),
            list_images(options.style_directory),
            {
                path.stem: image
                for path in builtin_paths
                if (image := load_image(path, MAX_STYLE_IMAGE_SIDE)) is not None
            },
        )


class ModelRecipe(Recipe):
    """A recipe whose result is a model directory."""

    module: StyleTransferModule

    def __init__(self, images: TrainingImages, options: TrainingOptions, device: torch.device) -> None:
        super().__init__()
        self.images, self.options, self.device = images, options, device

    @abstractmethod
    def initialize_state(self, start: Any, track_progress: ProgressTracker) -> None:
        """Begin a new run, from the `StyleTransferModule` `start` or, if that is None, from nothing."""

    def migrate_version1(self, checkpoint: dict[str, Any]) -> dict[str, Any] | None:
        """Load the state of a version 1 checkpoint. Return the optimizer's state, if it still applies."""
        raise BrushcamError(f"the {self.options.network} network has no version 1 checkpoints")

    @torch.no_grad()
    def export_module(self) -> StyleTransferModule:
        """Return the module, with its built-in styles up to date."""
        style_step = self.module.create_style_step()
        self.module.builtin_vectors = {
            name: style_step(torch.tensor(prepare_style_image(image), device=self.device)).cpu().numpy()
            for name, image in self.images.builtin_styles.items()
        }
        if self.module.spec.has_texture_layer:
            images = self.images.builtin_styles
            self.module.style_images = {name: encode_style_image(create_atlas_image(images[name])) for name in images}
        return self.module

    @abstractmethod
    def render_samples(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return content images, style images and outputs: NCHW of one size, with the same inputs on every call."""


def create_recipe(images: TrainingImages, options: TrainingOptions, device: torch.device) -> ModelRecipe:
    """Raises `BrushcamError` if the options do not fit the architecture."""
    architecture = ARCHITECTURES[options.network]
    class_name = architecture.styles_recipe if options.styles_only else architecture.recipe
    if class_name is None:
        raise BrushcamError(f"the {options.network} network cannot be trained with styles_only={options.styles_only}")
    return resolve_name(class_name)(images, options, device)


def check_loss_names(options: TrainingOptions, weights: dict[str, float]) -> None:
    names = list(map(get_public_name, weights))
    if unknown := options.loss_overrides.keys() - names:
        raise BrushcamError(
            f"no loss called {min(unknown)}: the {options.network} network's are {', '.join(names)}", "loss"
        )
