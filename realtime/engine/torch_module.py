"""`StyleTransfer`: a model as one differentiable torch module."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from brushcam.backends.devices import RuntimeOptions
from brushcam.backends.step_arrays import compute_padding
from brushcam.backends.torch_model import TorchModel
from brushcam.core.errors import InvalidArgumentError
from brushcam.core.files import PathLike
from brushcam.core.validation import check_number
from brushcam.engine.regions import MIN_OPAQUE_STRENGTH
from brushcam.imaging.noise import NoiseTransform
from brushcam.models.directory import DEFAULT_MODEL, resolve_model_directory
from brushcam.models.protocol import StyleModel
from brushcam.models.spec import ModelSpec
from brushcam.networks.base import Texture
from brushcam.networks.loading import load_weights
from brushcam.networks.texture_layer import resize_style_images
from brushcam.styles.cache import StyleCache
from brushcam.styles.catalog import DEFAULT_STYLE
from brushcam.styles.style import Style


class StyleTransfer(nn.Module):
    """Stylizes each image by itself, at its own size. Gradients reach the content, and a style that is a tensor.

    The weights are frozen. After `requires_grad_()` the content encoder trains, and with a tensor style the style
    encoder too, which predicts the decoder. Raises `BrushcamError` for an invalid argument.
    """

    def __init__(self, model: PathLike = DEFAULT_MODEL) -> None:
        super().__init__()
        self.module = load_weights(model).requires_grad_(False)
        self._directory = resolve_model_directory(model).resolve()
        self._earlier_model_id = self.module.compute_model_id(with_texture_branch=False)

    def forward(
        self, content: Tensor, style: PathLike | np.ndarray | Image.Image | Tensor = DEFAULT_STYLE, alpha: float = 1.0
    ) -> Tensor:
        """Return RGB of the shape of `content`: 3xHxW or Nx3xHxW floats in 0..1. The result is not clamped.

        `style` is anything that `Stylizer` takes, or a tensor like `content` with one image or N.
        """
        alpha = check_number("alpha", alpha, 0, 1)
        images = _convert_to_batch("content", content)
        count, _, height, width = images.shape
        vectors, textures, style_strength, spec = self._encode_style(style)
        vectors, strength = vectors.to(images), alpha * style_strength
        if len(vectors) not in (1, count):
            raise InvalidArgumentError(f"style must have 1 image or {count}, like content, not {len(vectors)}", "style")
        if strength < 1:
            vectors = torch.lerp(
                self.module.compute_identity_vector().to(images), vectors, spec.ease_strength(strength)
            )
        bottom, right = compute_padding((height, width), spec.stride, spec.min_side)
        padded = functional.pad(images, (0, right, 0, bottom), "replicate")
        noise_field = torch.tensor(NoiseTransform().sample_field(*padded.shape[2:])).permute(2, 0, 1).to(images)
        textures = [Texture(style_images.to(images), strength * weight) for style_images, weight in textures]
        outputs = self.module.stylize_batch(
            padded, vectors.expand(count, -1), noise_field.expand(count, -1, -1, -1), textures
        )
        opacity = min(1, (style_strength if spec.reconstructs_at_zero_strength else strength) / MIN_OPAQUE_STRENGTH)
        return torch.lerp(images, outputs[:, :, :height, :width].to(images), opacity).reshape(content.shape)

    def _encode_style(
        self, style: PathLike | np.ndarray | Image.Image | Tensor
    ) -> tuple[Tensor, list[Texture], float, ModelSpec]:
        """Return the vectors, the textures, the weight of the styles other than `none`, and their model's spec."""
        if isinstance(style, Tensor):
            images = resize_style_images(_convert_to_batch("style", style))
            return self.module.create_style_step().style_encoder(images), [Texture(images)], 1.0, self.module.spec
        style_model, style_cache = _open_style_cache(self._directory)
        loaded = style_cache.load_blend(style)
        if loaded.model_id not in (style_model.manifest.model_id, self._earlier_model_id):
            raise InvalidArgumentError(f"style {loaded.name} was tuned on another model, so it runs only in Stylizer")
        return torch.tensor(loaded.vector)[None], list_textures(loaded), loaded.strength, loaded.model.manifest.spec


def list_textures(style: Style) -> list[Texture]:
    return [
        Texture(torch.tensor(embedding.style_image).permute(2, 0, 1)[None] / 255, weight)
        for embedding, weight in style.components.items()
        if embedding.style_image is not None and embedding.model.manifest.spec.has_texture_layer
    ]


@lru_cache(2)
def _open_style_cache(directory: Path) -> tuple[StyleModel, StyleCache]:
    """Outside the module, so that it stays on the CPU and the module can be copied and pickled."""
    options = RuntimeOptions("cpu", "torch", "fp32")
    model = TorchModel(directory, options)
    return model, StyleCache(model, options)


def _convert_to_batch(name: str, images: object) -> Tensor:
    if not (isinstance(images, Tensor) and images.is_floating_point()):
        kind = images.dtype if isinstance(images, Tensor) else type(images)
        raise InvalidArgumentError(f"{name} must be a tensor of floats, not {kind}", name)
    if images.ndim not in (3, 4) or images.shape[-3] != 3 or not images.numel():
        raise InvalidArgumentError(f"{name} must have the shape 3xHxW or Nx3xHxW, not {tuple(images.shape)}", name)
    return images.reshape(-1, *images.shape[-3:])
