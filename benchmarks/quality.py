"""How close an output is to its style image, and how much of its content image it keeps.

Images are HxWx3 uint8 RGB.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from brushcam.benchmarks import StylizerFactory
from brushcam.benchmarks.dino import DinoExtractor
from brushcam.benchmarks.resnet import ResNetExtractor


class ImageFeatures(NamedTuple):
    image: np.ndarray
    resnet_statistics: list[Tensor]
    dino_tokens: Tensor


class QualityEvaluator:
    """Downloads two pretrained networks on first use. Raises `BrushcamError` if that fails."""

    def __init__(self) -> None:
        self._resnet, self._dino = ResNetExtractor(), DinoExtractor()

    def extract_features(self, image: np.ndarray) -> ImageFeatures:
        return ImageFeatures(image, self._resnet.extract_statistics(image), self._dino.extract_tokens(image))

    def measure_late_gap(
        self, create_stylizer: StylizerFactory, style_path: str, style_image: np.ndarray, frames: Sequence[np.ndarray]
    ) -> float:
        """Return how much higher the last frame's `style_gap` is at the end of the stream than as a first frame."""
        stylize = create_stylizer(style_path)
        for frame in frames:
            late_output = stylize(frame.copy())
        images = late_output, create_stylizer(style_path)(frames[-1].copy()), frames[-1], style_image
        late, first, content, style = map(self._resnet.extract_statistics, images)
        return _compute_gap(late, content, style) - _compute_gap(first, content, style)


def compute_quality_scores(output: ImageFeatures, content: ImageFeatures, style: ImageFeatures) -> dict[str, float]:
    """A gap is 1 for the content image and 0 for the style image. The other scores are 1 for the content image."""
    images = output, content, style
    return {
        "style_gap": _compute_gap(*(features.resnet_statistics for features in images)),
        "structure": compute_ssim(output.image, content.image),
        "dino_gap": _compute_gap(*(features.dino_tokens.mean(1) for features in images)),
        "dino_content": float(torch.cosine_similarity(output.dino_tokens[-1], content.dino_tokens[-1]).mean()),
    }


def compute_ssim(first: np.ndarray, second: np.ndarray) -> float:
    """Return the structural similarity of the luminance (Wang et al., 2004)."""

    def blur_image(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (11, 11), 1.5)

    x, y = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(float) for image in (first, second))
    product, squares = blur_image(x) * blur_image(y), blur_image(x) ** 2 + blur_image(y) ** 2
    luminance_term = (2 * product + 2.55**2) / (squares + 2.55**2)
    structure_term = (2 * (blur_image(x * y) - product) + 7.65**2) / (blur_image(x * x + y * y) - squares + 7.65**2)
    return float(np.mean(luminance_term * structure_term))


def _compute_gap(output: Iterable[Tensor], content: Iterable[Tensor], style: Iterable[Tensor]) -> float:
    """Return the output's distance to the style over the content's, averaged over layers."""
    layers = zip(output, content, style, strict=True)
    return fmean(float(torch.dist(end, target) / torch.dist(start, target)) for end, start, target in layers)
