"""Training a refinement network for one tuned style, on coarse images from a network that no longer changes."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from brushcam.backends.refinement import enlarge_coarse_image
from brushcam.imaging.detail import extract_detail
from brushcam.imaging.noise import NoiseTransform
from brushcam.imaging.resize import resize_image
from brushcam.networks.fast.texture_branch import apply_gate
from brushcam.networks.refinement import RefinementNetwork
from brushcam.networks.texture_layer import compute_blur, create_atlas, draw_layers, sample_lattice
from brushcam.styles.style import STYLE_IMAGE_SIDE, prepare_style_image
from brushcam.training.data.augmentation import add_sensor_noise, sample_contents
from brushcam.training.data.tensors import convert_to_batch, convert_to_images
from brushcam.training.loop import Metrics, Recipe, use_seed
from brushcam.training.losses.objective import ROW_COUNT, sum_terms
from brushcam.training.losses.style import StyleLoss, compare_contrast
from brushcam.training.optimizer import OptimizerSettings
from brushcam.training.recipes.builtin_styles import BuiltinStylesRecipe

REFINEMENT_WEIGHTS = {
    "gram": 0.8,
    "mean_std": 0.7,
    "nearest": 0.65,
    "adversarial": 0.05,
    "contrast": 0.2,
    "low_frequency": 2.0,
    "high_frequency": 1.0,
    "temporal": 4.5,
}
_DEPTH_TILT = -0.7  # the shallow layers are the ones that it can reach
_TAP_COUNT = 4
_COARSE_SIDE, _CROP_SIDE = 192, 128
_SHIFT = 3  # odd, so that texture tied to the coarse image's pixel grid counts as flicker
_POOL_SIZE = 48
_VALIDATION_VIEW_COUNT = 4  # the first views, which only step 0 draws


class RefinementRecipe(Recipe):
    learning_rate = 3e-3
    optimizer_settings = OptimizerSettings(adam_ratio=0.5, max_gradient_norm=2.0, min_kernel_rms=0.03)

    def __init__(self, tuning: BuiltinStylesRecipe, style_image: np.ndarray) -> None:
        super().__init__()
        self.device, self._seed, self._bank = tuning.device, tuning.options.seed, tuning.content_bank
        self.coarse_network, self._vectors = tuning.module.network, tuning.tuned_styles().detach()
        self.network, self.style_loss = RefinementNetwork(), StyleLoss(tuning.loss_network)
        self.to(self.device).style_loss.load_state_dict(tuning.objective.style_loss.state_dict())
        # At twice the coarse image's scale, as far as the style image has the pixels for it.
        side = int(np.clip(min(style_image.shape[:2]), STYLE_IMAGE_SIDE, 2 * STYLE_IMAGE_SIDE))
        style_images = convert_to_batch(prepare_style_image(style_image, side), self.device)
        self._targets, self._atlas = self.style_loss.compute_targets(style_images), create_atlas(tuning.style_images)
        self._details = style_images - compute_blur(tuning.style_images, side)
        self._get_views = lru_cache(2 * _POOL_SIZE)(self._render_views)

    def compute_losses(self, step: int) -> tuple[Tensor, Metrics]:
        end = _VALIDATION_VIEW_COUNT + step
        start = max(_VALIDATION_VIEW_COUNT, end - _POOL_SIZE) if step else 0
        indices = torch.randint(start, end, (ROW_COUNT,)).tolist()
        crops = [self._crop_views(*self._get_views(index)) for index in indices]
        # The first view of each sample, and then the shifted views.
        coarse, detail, enlarged = (torch.stack(views, 1).flatten(0, 1) for views in zip(*crops, strict=True))
        residual, shifted_residual = (self.network(coarse, detail) / 255).chunk(2)
        outputs = enlarged[:ROW_COUNT] + residual
        outputs = outputs + (outputs.clamp(0, 1) - outputs).detach()
        taps = self.style_loss.loss_network.extract_features(outputs, _TAP_COUNT)
        terms = self.style_loss.compare_moments(taps, self._targets.moments, outputs.new_full([1], _DEPTH_TILT))
        terms |= self.style_loss.compare_samples(taps, self._targets)
        terms["contrast"] = compare_contrast(outputs[None], self._targets.images)
        errors = {
            "low_frequency": functional.avg_pool2d(residual, 16),
            # A pixel shuffle's cheapest texture is a checkerboard.
            "high_frequency": residual[:, :, 1:-1, 1:-1]
            - functional.avg_pool2d(functional.avg_pool2d(residual, 2, 1), 2, 1),
            "temporal": residual[:, :, _SHIFT:, _SHIFT:] - shifted_residual[:, :, :-_SHIFT, :-_SHIFT],
        }
        return sum_terms(terms | {name: error.abs().mean()[None] for name, error in errors.items()}, REFINEMENT_WEIGHTS)

    def _crop_views(self, coarse: Tensor, detail: Tensor, enlarged: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        top, left = torch.randint(_COARSE_SIDE - _CROP_SIDE // 2, (2,)).tolist()

        def crop_images(images: Tensor, scale: int) -> Tensor:
            side = scale * _CROP_SIDE // 2
            return images[:, :, scale * top : scale * top + side, scale * left : scale * left + side]

        return crop_images(coarse, 1), crop_images(detail, 2), crop_images(enlarged, 2)

    @torch.no_grad()
    def _render_views(self, index: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the network's two inputs and the image that it adds to, for a content image and a shifted copy."""
        with use_seed(self._seed, "refinement", index):
            content = sample_contents(self._bank, 1, 2 * _COARSE_SIDE + _SHIFT)
            images = convert_to_images(add_sensor_noise(_split_views(content)))
            halved = functional.avg_pool2d(content, 2)
            lattice = sample_lattice(self._atlas, halved)
        size = content.shape[2], content.shape[3]
        layers = _split_views(draw_layers(self._atlas, lattice, halved, self._details, size))
        reduced = np.stack([resize_image(image, (_COARSE_SIDE, _COARSE_SIDE)) for image in images])
        transforms = NoiseTransform((index, 0)), NoiseTransform((index + _SHIFT / 16, _SHIFT / 16))
        noise = np.stack([transform.sample_field(_COARSE_SIDE, _COARSE_SIDE) for transform in transforms])
        features = self.coarse_network.encode_content(convert_to_batch(reduced, self.device), torch.float32)
        noise_fields, coarse_layers = convert_to_batch(noise, self.device), functional.avg_pool2d(layers, 2)
        outputs, gates = self.coarse_network.decode_grid(
            features, self._vectors, noise_fields, 2, coarse_layers[:, None]
        )
        assert gates is not None
        coarse = convert_to_images(outputs[:, 0] - apply_gate(gates[:, 0], coarse_layers))  # the base images
        detail = np.stack(list(map(extract_detail, images, reduced, strict=True)))
        enlarged = np.stack(list(map(enlarge_coarse_image, coarse, detail, strict=True)))
        return (
            convert_to_batch(coarse - np.float32(128), self.device),
            convert_to_batch(detail[..., None] - np.float32(128), self.device),
            convert_to_batch(enlarged, self.device) + apply_gate(gates[:, 0], layers),
        )


def _split_views(images: Tensor) -> Tensor:
    return torch.cat([images[:, :, :-_SHIFT, :-_SHIFT], images[:, :, _SHIFT:, _SHIFT:]])
