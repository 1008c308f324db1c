"""Distances between the patch tokens of a frozen DeiT-S (Touvron et al., 2021).

VGG's statistics accept a blotch anywhere. A token depends on its whole window, so these terms also judge its context.
"""

from math import ceil

import torch
from torch import Tensor
from torch.nn import functional

from brushcam.core.errors import BrushcamError
from brushcam.networks.layers import select_weights
from brushcam.networks.pretrained import load_pretrained_weights
from brushcam.networks.transformer import TOKEN_WIDTH, create_transformer_block
from brushcam.networks.vgg import IMAGENET_MEAN, IMAGENET_STD

_PATCH_SIDE = 16
_NATIVE_GRID_SIDE = 14  # patches
_TAP_INDICES = (1, 3, 5)  # deeper taps cost more, and did not lower the DINO gap
# A linear content term is too weak for a mosaic at the weight that turns a smooth painting back into the photograph.
_CONTENT_MARGIN = 0.4
_DOWNLOAD_MEGABYTES = 88


class TokenLoss:
    """Not an `nn.Module`, so that checkpoints leave it out. `crop_side` is that of the outputs."""

    def __init__(self, source: str, crop_side: int, device: torch.device, dtype: torch.dtype) -> None:
        weights = load_pretrained_weights(source, _DOWNLOAD_MEGABYTES)
        positions = weights.get("pos_embed")
        if positions is None or positions.shape != (1, 1 + _NATIVE_GRID_SIDE**2, TOKEN_WIDTH):
            raise BrushcamError(f"{source} does not hold DeiT-S for 224-pixel images, in timm's layout")
        self._kernel, self._bias = (
            weights[f"patch_embed.proj.{kind}"].to(device, dtype) for kind in ("weight", "bias")
        )
        self._blocks = [
            create_transformer_block(select_weights(weights, f"blocks.{index}.")).to(device, dtype)
            for index in range(_TAP_INDICES[-1] + 1)
        ]
        # A patch smaller than the crop, so that the window can move and no pixel keeps its position in a patch.
        grid_side = min(crop_side // _PATCH_SIDE - 1, _NATIVE_GRID_SIDE)
        self._window_side = grid_side * _PATCH_SIDE
        grid = positions[:, 1:].float().mT.unflatten(2, (_NATIVE_GRID_SIDE, -1))
        self._positions = functional.interpolate(grid, grid_side, mode="bicubic").to(device, dtype)
        self._class_token = (weights["cls_token"] + positions[:, :1]).to(device, dtype)
        self._mean, self._std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)[:, :, None, None]

    @torch.no_grad()
    def compute_targets(self, style_images: Tensor) -> Tensor:
        """Return the S x taps x N x C tokens of windows that cover each of the square `style_images`."""
        window_side, side = self._window_side, style_images.shape[2]
        stride = max(1, (side - window_side) // max(1, ceil(side / window_side) - 1))
        windows = style_images.unfold(2, window_side, stride).unfold(3, window_side, stride)
        return _pool_tokens(self._extract_tokens(windows.flatten(2, 3).transpose(1, 2)))

    def compare_tokens(self, outputs: Tensor, sources: Tensor, targets: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Return the terms on the style and the term on the content, each with one value for each of S styles.

        `outputs` is SxRx3xHxW. `sources` is KxRx3xHxW, each for S / K adjacent styles.
        """
        offsets = torch.randint(outputs.shape[-1] - self._window_side + 1, (2, 1), device=outputs.device)
        rows, columns = offsets + torch.arange(self._window_side, device=outputs.device)
        tokens, source_tokens = (
            self._extract_tokens(images.index_select(3, rows).index_select(4, columns)) for images in (outputs, sources)
        )
        expected = source_tokens[:, :, -1].repeat_interleave(len(outputs) // len(sources), 0)
        pooled = _pool_tokens(tokens)
        similarity = pooled @ targets.mT
        style_terms = {
            "token_mean": (pooled.mean(2) - targets.mean(2)).norm(dim=2).mean(1),
            "token_nearest": 1 - (similarity.amax(3).mean((1, 2)) + similarity.amax(2).mean((1, 2))) / 2,
        }
        content_distance = 1 - (tokens[:, :, -1] * expected).sum(3).mean((1, 2))
        return style_terms, (content_distance - _CONTENT_MARGIN).relu().square()

    def _extract_tokens(self, windows: Tensor) -> Tensor:
        """Map SxRx3xHxW windows in 0..1 to S x R x taps x N x C tokens of norm 1."""
        normalized = ((windows.flatten(0, 1) - self._mean) / self._std).to(self._positions.dtype)
        patches = functional.conv2d(normalized, self._kernel, self._bias, _PATCH_SIDE)
        class_tokens = self._class_token.expand(len(patches), -1, -1)
        tokens, taps = torch.cat([class_tokens, (patches + self._positions).flatten(2).mT], 1), []
        for index, block in enumerate(self._blocks):
            tokens = block(tokens)
            if index in _TAP_INDICES:
                taps.append(tokens[:, 1:])
        return functional.normalize(torch.stack(taps, 1).float(), dim=3).unflatten(0, windows.shape[:2])


def _pool_tokens(tokens: Tensor) -> Tensor:
    """Join the R windows of S x R x taps x N x C tokens."""
    return tokens.transpose(1, 2).flatten(2, 3)
