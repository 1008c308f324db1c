"""How close an output is to its style image, and how much of its content image it keeps."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

import cv2
import numpy as np
import torch
from skimage.metrics import structural_similarity
from torch import Tensor

from brushcam.benchmarks import Pairs, Row, StylizerFactory
from brushcam.benchmarks.evaluators import FeatureExtractor
from brushcam.benchmarks.inputs import read_center_square, read_clip

_LATE_FRAME_COUNT = 100


def measure_quality(factories: Mapping[str, StylizerFactory], image_pairs: Pairs, clip_pairs: Pairs) -> dict[str, Row]:
    """A gap is 1 for the content image and 0 for the style image. The other scores are 1 for the content image."""
    extractor = FeatureExtractor()
    scores: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in factories}
    for content_path, style_path in image_pairs:
        images = read_center_square(content_path), read_center_square(style_path)
        statistics = [extractor.extract_statistics(image) for image in images]
        tokens = [extractor.extract_tokens(image) for image in images]
        for name, factory in factories.items():
            output = factory(str(style_path))(images[0].copy())
            output_tokens = extractor.extract_tokens(output)
            scores[name]["style_gap"].append(_compute_gap(extractor.extract_statistics(output), *statistics))
            scores[name]["structure"].append(compute_ssim(output, images[0]))
            scores[name]["dino_gap"].append(_compute_gap(*(layers.mean(1) for layers in (output_tokens, *tokens))))
            scores[name]["dino_content"].append(float(torch.cosine_similarity(output_tokens[-1], tokens[0][-1]).mean()))
    rows = {name: {key: fmean(values) for key, values in row.items()} for name, row in scores.items()}
    # How much higher the last frame's `style_gap` is at the end of a stream than as a first frame.
    for clip_path, style_path in clip_pairs:
        frames = read_clip(clip_path, _LATE_FRAME_COUNT)
        statistics = [extractor.extract_statistics(image) for image in (frames[-1], read_center_square(style_path))]
        for name, factory in factories.items():
            stylize = factory(str(style_path))
            outputs = [stylize(frame.copy()) for frame in frames][-1], factory(str(style_path))(frames[-1].copy())
            late_gap, first_gap = (_compute_gap(extractor.extract_statistics(image), *statistics) for image in outputs)
            rows[name]["late_gap"] = max(late_gap - first_gap, rows[name].get("late_gap", -np.inf))
    return rows


def compute_ssim(first: np.ndarray, second: np.ndarray) -> float:
    """Return the structural similarity of the luminance of two uint8 RGB images (Wang et al., 2004)."""
    gray_images = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (first, second))
    _, similarities = structural_similarity(*gray_images, gaussian_weights=True, use_sample_covariance=False, full=True)
    return float(similarities.mean())


def _compute_gap(output: Iterable[Tensor], content: Iterable[Tensor], style: Iterable[Tensor]) -> float:
    """Return the output's distance to the style over the content's, averaged over layers."""
    layers = zip(output, content, style, strict=True)
    return fmean(float(torch.dist(end, target) / torch.dist(start, target)) for end, start, target in layers)
