"""The features that quality is scored on. No training uses these networks, so a model cannot overfit their scores."""

import logging
from collections.abc import Mapping

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from brushcam.networks.layers import select_weights
from brushcam.networks.pretrained import load_pretrained_weights
from brushcam.networks.transformer import create_transformer_block
from brushcam.networks.vgg import IMAGENET_MEAN, IMAGENET_STD

_RESNET, _DINO = "timm/resnet18.a1_in1k", "facebook/dinov2-small"
_DINO_SIDE, _PATCH_SIDE = 518, 14  # the position embeddings are stored for this size
_TAPPED_DEPTHS = (3, 6, 9)

logger = logging.getLogger(__name__)


class FeatureExtractor:
    """Takes HxWx3 uint8 RGB images. Raises `BrushcamError` if the weights are not cached and cannot be downloaded."""

    def __init__(self) -> None:
        logger.info("scoring with %s and %s", _RESNET, _DINO)
        self._resnet, self._dino = load_pretrained_weights(_RESNET, 47), load_pretrained_weights(_DINO, 88)
        layers = (select_weights(self._dino, f"encoder.layer.{index}.") for index in range(_TAPPED_DEPTHS[-1]))
        self._blocks = [create_transformer_block(_convert_block_weights(weights)) for weights in layers]

    @torch.inference_mode()
    def extract_statistics(self, image: np.ndarray) -> list[Tensor]:
        """Return, for four depths of ResNet-18 at full and half size, the covariance root above a row of means."""
        batch, statistics = _normalize_image(image), []
        for x in (batch, functional.avg_pool2d(batch, 2)):
            feature_maps = [x := self._convolve_features(x, "conv1", "bn1", 2).relu()]
            x = functional.max_pool2d(x, 3, 2, 1)
            for stage, stride in (("layer1", 1), ("layer2", 2), ("layer3", 2)):
                x = self._run_residual_block(self._run_residual_block(x, f"{stage}.0", stride), f"{stage}.1", 1)
                feature_maps.append(x)
            for samples in (feature_map[0].flatten(1) for feature_map in feature_maps):
                directions, variances, _ = torch.linalg.svd(samples.cov())
                statistics.append(torch.vstack([directions * variances.sqrt() @ directions.T, samples.mean(1)]))
        return statistics

    @torch.inference_mode()
    def extract_tokens(self, image: np.ndarray) -> Tensor:
        """Return DINOv2-small's unit-length patch tokens after blocks 3, 6 and 9: 3x1369x384."""
        batch = _normalize_image(cv2.resize(image, (_DINO_SIDE, _DINO_SIDE), interpolation=cv2.INTER_CUBIC))
        embeddings = select_weights(self._dino, "embeddings.")
        projection = select_weights(embeddings, "patch_embeddings.projection.")
        patches = functional.conv2d(batch, projection["weight"], projection["bias"], _PATCH_SIDE).flatten(2).mT
        tokens = torch.cat([embeddings["cls_token"], patches], 1) + embeddings["position_embeddings"]
        outputs = [tokens := block(tokens) for block in self._blocks]
        return functional.normalize(torch.stack([outputs[depth - 1][0, 1:] for depth in _TAPPED_DEPTHS]), dim=-1)

    def _run_residual_block(self, x: Tensor, name: str, stride: int) -> Tensor:
        shortcut = self._convolve_features(x, f"{name}.downsample.0", f"{name}.downsample.1", 2) if stride > 1 else x
        x = self._convolve_features(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        return (shortcut + self._convolve_features(x, f"{name}.conv2", f"{name}.bn2", 1)).relu()

    def _convolve_features(self, x: Tensor, convolution_name: str, norm_name: str, stride: int) -> Tensor:
        kernel, norm = self._resnet[f"{convolution_name}.weight"], select_weights(self._resnet, f"{norm_name}.")
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        return functional.batch_norm(x, norm["running_mean"], norm["running_var"], norm["weight"], norm["bias"])


def _normalize_image(image: np.ndarray) -> Tensor:
    return torch.tensor((image / 255 - IMAGENET_MEAN) / IMAGENET_STD).float().permute(2, 0, 1)[None]


def _convert_block_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return a DINOv2 block's weights under timm's names, with each LayerScale folded into the layer before it."""
    converted = dict(weights)
    for kind, shape in (("weight", (-1, 1)), ("bias", (-1,))):
        attention_scale, mlp_scale = (weights[f"layer_scale{index}.lambda1"].view(shape) for index in (1, 2))
        projections = [weights[f"attention.attention.{name}.{kind}"] for name in ("query", "key", "value")]
        converted[f"attn.qkv.{kind}"] = torch.cat(projections)
        converted[f"attn.proj.{kind}"] = attention_scale * weights[f"attention.output.dense.{kind}"]
        converted[f"mlp.fc2.{kind}"] = mlp_scale * weights[f"mlp.fc2.{kind}"]
    return converted
