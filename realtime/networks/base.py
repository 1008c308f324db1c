"""The base class of every architecture."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from brushcam.models.manifest import Manifest
from brushcam.models.spec import ModelSpec
from brushcam.models.vectors import Part


class Texture(NamedTuple):
    style_images: Tensor  # 1x3xHxW or Nx3xHxW, in 0..1
    weight: float = 1.0


class StyleStep(nn.Module):
    """Maps an HxWx3 uint8 style image to its style vector."""

    def __init__(self, style_encoder: nn.Module) -> None:
        super().__init__()
        self.style_encoder = style_encoder

    def forward(self, style_image: Tensor) -> Tensor:
        return self.style_encoder(style_image[None].permute(0, 3, 1, 2).float() / 255)[0]


class StyleTransferModule(nn.Module, ABC):
    """All the weights of a model. The backends run its two steps, and the ONNX graphs are exported from them."""

    architecture: ClassVar[str]
    network: nn.Module  # what a frame step runs

    def __init__(self) -> None:
        super().__init__()
        self.builtin_vectors: Mapping[str, np.ndarray] = {}
        self.style_images: Mapping[str, Part] = {}  # as in `Manifest`

    @property
    @abstractmethod
    def spec(self) -> ModelSpec: ...

    @classmethod
    @abstractmethod
    def from_stored(cls, tensors: dict[str, Tensor], metadata: dict[str, str]) -> Self:
        """The inverse of `get_stored`."""

    @classmethod
    def from_version1(cls, tensors: dict[str, Tensor], metadata: dict[str, str], builtin_names: list[str]) -> Self:
        """Convert the content of a version 1 weights file, which held the built-in vectors too."""
        raise ValueError(f"{cls.architecture} has no version 1 weights")

    @abstractmethod
    def compute_identity_vector(self) -> Tensor:
        """Return the style vector of strength 0."""

    @abstractmethod
    def create_style_step(self) -> StyleStep: ...

    @abstractmethod
    def create_frame_step(self, dtype: torch.dtype = torch.float32) -> nn.Module:
        """Return a copy of the network in `dtype`, with the inputs and outputs that `spec` names."""

    @abstractmethod
    def stylize_batch(
        self, images: Tensor, vectors: Tensor, noise_field: Tensor, textures: Sequence[Texture] = ()
    ) -> Tensor:
        """Stylize Nx3xHxW RGB in 0..1 with NxD style vectors and Nx4x(H/8)x(W/8) noise. Differentiable, not clamped.

        If `spec.has_texture_layer`, the layer is the weighted sum of those of `textures`.
        """

    def get_stored(self) -> tuple[dict[str, Tensor], dict[str, str]]:
        """Return the tensors and the metadata of the weights file."""
        return self.state_dict(), {}

    def compute_model_id(self, with_texture_branch: bool = True) -> str:
        """Without the branch, this is the id of the earlier model whose style vectors also run on this one."""
        digest = hashlib.sha256(self.architecture.encode())
        for name, tensor in self.network.state_dict().items():
            if with_texture_branch or not name.startswith("texture."):
                digest.update(tensor.half().cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()

    @torch.no_grad()
    def create_manifest(self, path: Path) -> Manifest:
        description = self.architecture, self.spec, self.compute_model_id()
        identity_vector = self.compute_identity_vector().cpu().numpy()
        return Manifest(path, *description, identity_vector, self.builtin_vectors, style_images=self.style_images)
