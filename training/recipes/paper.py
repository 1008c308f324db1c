"""Training the paper's decoder, on its content loss and its style loss alone."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from brushcam.core.errors import BrushcamError
from brushcam.networks.paper.module import PaperModule
from brushcam.networks.paper.network import FEATURE_STRIDE, Variant
from brushcam.training.data.paper_augmentation import STYLE_CROP_SIDE, augment_content, augment_style, augment_surface
from brushcam.training.data.sources import ImageSource, create_unreadable_error, load_image
from brushcam.training.data.tensors import convert_to_batch
from brushcam.training.loop import Metrics, derive_seed, use_reduced_precision
from brushcam.training.loss_weights import PAPER_WEIGHTS, override_weights
from brushcam.training.optimizer import OptimizerSettings
from brushcam.training.options import ProgressTracker, TrainingOptions
from brushcam.training.recipes.base import ModelRecipe, TrainingImages, check_loss_names
from brushcam.training.recipes.regression import fit_convolution

_DEFAULT_CROP_SIDE, _DEFAULT_BATCH_SIZE, _DEFAULT_LEARNING_RATE = 224, 4, 5e-4
_MAX_STYLE_CROP_SIDE = 208
_READ_SHORT_EDGE = 640  # no sample needs more of an image
# Encoding a sample costs about as much as training on it, so each is reused while it is among the newest.
_REUSE_COUNT, _POOL_SIZE, _MIN_POOL_SIZE = 3, 600, 50
# relu4_1 says little about hue, so the decoder needs many style images in their real colors.
_RECOLOR_PROBABILITY = 0.15
_INITIALIZATION_COUNT = 48  # samples of each kind
_RIDGE = 0.05
_MIN_RELATIVE_RMS = 0.3  # of the layer's mean, so that a faint channel is not amplified
_FIRST_LAYER_RMS = 3  # relu1_1 is where the style loss sees color, which is the slowest thing to learn


class EncodedStyle(NamedTuple):
    statistics: list[Tensor]  # the mean and then the std, for each of the four layers
    features: Tensor  # relu4_1 at the content's size, for the concatenation ablation


class PaperRecipe(ModelRecipe):
    module: PaperModule
    optimizer_settings = OptimizerSettings(adam_ratio=0.35, max_gradient_norm=2.0, adam_weight_decay=0.01)

    def __init__(self, images: TrainingImages, options: TrainingOptions, device: torch.device) -> None:
        super().__init__(images, options, device)
        check_loss_names(options, PAPER_WEIGHTS)
        self._weights = override_weights(PAPER_WEIGHTS, options.loss_overrides)
        self._crop_side = options.crop_side or _DEFAULT_CROP_SIDE
        self._batch_size = options.batch_size or _DEFAULT_BATCH_SIZE
        self.learning_rate = options.learning_rate or _DEFAULT_LEARNING_RATE
        vgg = str(Path(options.vgg).resolve()) if Path(options.vgg).is_dir() else options.vgg  # the weights name it
        self.module = PaperModule(Variant(merge=options.merge, norm=options.norm), vgg)
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        cache = lru_cache(_POOL_SIZE + _POOL_SIZE // 4)
        self._get_content, self._get_style = cache(self._encode_content), cache(self._encode_style)

    @torch.no_grad()
    def initialize_state(self, start: PaperModule | None, track_progress: ProgressTracker) -> None:
        if start:
            if start.network.variant != self.module.network.variant:
                raise BrushcamError(f"{self.options.start_from} is another variant: {start.network.variant}")
            self.module.load_state_dict(start.state_dict())
            return
        indices, side = range(min(_INITIALIZATION_COUNT, 2 * len(self.images.contents))), min(self._crop_side, 128)
        crops = [self._sample_content(index, side) for index in indices]
        crops += [self._sample_style(index)[:side, :side] for index in indices]
        batch = convert_to_batch(np.stack(crops), self.device)
        self._scale_encoder(batch)
        self._invert_encoder(batch)

    def migrate_version1(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        """Only names changed, and the order of the parameters did not."""
        state = {
            key.replace("weights.", "module.", 1).replace(".colour.", ".color."): tensor
            for key, tensor in checkpoint["recipe"].items()
            if key != "weights.builtin_vectors"
        }
        self.load_state_dict(state)
        (optimizer,) = checkpoint["optimizers"]
        kernel_names = [
            name for name, value in self.named_parameters() if value.requires_grad and value.shape[2:] == (3, 3)
        ]
        momenta = {kernel_names[index]: entry["momentum_buffer"] for index, entry in optimizer["muon"]["state"].items()}
        return {"muon": momenta, "adam": optimizer["adam"]["state"]}

    def compute_losses(self, step: int) -> tuple[Tensor, Metrics]:
        network, end = self.module.network, step * self._batch_size // _REUSE_COUNT + _MIN_POOL_SIZE
        content_indices, style_indices = torch.randint(max(0, end - _POOL_SIZE), end, (2, self._batch_size)).tolist()
        content = torch.cat(list(map(self._get_content, content_indices)))
        styles = list(map(self._get_style, style_indices))
        target_statistics = [torch.cat(parts) for parts in zip(*(style.statistics for style in styles), strict=True)]
        target = network.adain(content, *target_statistics[-2:])
        with use_reduced_precision(self.device):
            outputs = network.decode_features(target, content, torch.cat([style.features for style in styles]))
            taps = network.encoder.extract_taps(outputs)
        statistics = (part for tap in taps for part in network.compute_statistics(tap))
        terms = {
            "content": _compute_distance(taps[-1].float(), target.float()),
            "style": torch.stack(list(map(_compute_distance, statistics, target_statistics, strict=True))).sum(),
        }
        loss = torch.stack([self._weights[name] * term for name, term in terms.items()]).sum()
        return loss, {name: term.detach() for name, term in terms.items()}

    @torch.no_grad()
    def render_samples(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        contents = np.stack([self._sample_content(index, STYLE_CROP_SIDE) for index in range(count)])
        styles = np.stack([self._sample_style(index) for index in range(count)])
        content_batch, style_batch = convert_to_batch(contents, self.device), convert_to_batch(styles, self.device)
        with use_reduced_precision(self.device):
            return content_batch, style_batch, self.module.network(content_batch, style_batch).float()

    def _scale_encoder(self, images: Tensor) -> None:
        """Give each channel an RMS of 1. With the paper's mean of 1, a few that seldom fire outweigh the rest."""
        self.module.load_encoder()
        activations = self.module.network.encoder.iterate_activations(images)
        levels = [features.square().mean((0, 2, 3)).sqrt() for _, features in activations]
        scales = [1 / rms.clamp_min(_MIN_RELATIVE_RMS * rms.mean()) for rms in levels]
        scales[0] *= _FIRST_LAYER_RMS
        self.module.scales.copy_(torch.cat(scales).half())  # as they are stored
        self.module.load_encoder()

    def _invert_encoder(self, images: Tensor) -> None:
        """Start each decoder layer as the inverse of its mirror image. From random weights, color takes hours."""
        network = self.module.network
        *targets, features = [images, *(features for _, features in network.encoder.iterate_activations(images))]
        if network.variant.merge != "adain":
            features = torch.cat([features, features.roll(1, 0)], 1)
        for layer in network.decoder:
            if isinstance(layer, nn.Conv2d):
                target = targets.pop()
                pooled_target = functional.max_pool2d(target, target.shape[-1] // features.shape[-1])
                fit_convolution(layer, features, pooled_target, _RIDGE)
            features = layer(features)

    def _choose_image(self, sources: Sequence[ImageSource], purpose: str, index: int) -> tuple[np.ndarray, Generator]:
        generator = np.random.default_rng(derive_seed(self.options.seed, purpose, index))
        first_index = int(generator.integers(len(sources)))
        for offset in range(len(sources)):
            if (image := load_image(sources[first_index - offset], _READ_SHORT_EDGE)) is not None:
                return image, generator
        raise create_unreadable_error(sources)

    def _sample_content(self, index: int, side: int) -> np.ndarray:
        image, generator = self._choose_image(self.images.contents, "content", index)
        return augment_content(image, side, generator)

    def _sample_style(self, index: int) -> np.ndarray:
        image, generator = self._choose_image(self.images.styles, "style", index)
        return augment_style(image, _RECOLOR_PROBABILITY, generator)

    @torch.no_grad()
    def _encode_content(self, index: int) -> Tensor:
        with use_reduced_precision(self.device):
            return self.module.network.encoder(
                convert_to_batch(self._sample_content(index, self._crop_side), self.device)
            )

    @torch.no_grad()
    def _encode_style(self, index: int) -> EncodedStyle:
        network, side = self.module.network, min(_MAX_STYLE_CROP_SIDE, 2 * self._crop_side)
        generator = np.random.default_rng(derive_seed(self.options.seed, "surface", index))
        image = augment_surface(self._sample_style(index), side, generator)
        with use_reduced_precision(self.device):
            taps = network.encoder.extract_taps(convert_to_batch(image, self.device))
        cell_count = self._crop_side // FEATURE_STRIDE
        repeat_count = -(-cell_count // taps[-1].shape[-1])
        features = taps[-1].tile(repeat_count, repeat_count)[:, :, :cell_count, :cell_count].clone()
        return EncodedStyle([part for tap in taps for part in network.compute_statistics(tap)], features)


def _compute_distance(actual: Tensor, target: Tensor) -> Tensor:
    """Each sample's Euclidean distance, over the root of its size so that wide layers do not outweigh narrow ones."""
    return (functional.mse_loss(actual, target, reduction="none").flatten(1).mean(1) + 1e-8).sqrt().mean()
