"""Images held on the training device, and random crops of them that need no host synchronization."""

import logging
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from math import pi

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from brushcam.styles.style import STYLE_IMAGE_SIDE, prepare_style_image
from brushcam.training.data.sources import ImageSource, create_unreadable_error, load_image

_MAX_IMAGE_COUNT = 8000  # 6 GB at STYLE_IMAGE_SIDE

logger = logging.getLogger(__name__)


def _load_center_square(source: ImageSource) -> np.ndarray | None:
    """Never enlarged: a soft style image teaches soft strokes."""
    image = load_image(source, 2 * STYLE_IMAGE_SIDE)
    return None if image is None else prepare_style_image(image, min(*image.shape[:2], STYLE_IMAGE_SIDE))


class ImageBank:
    """The center squares of `sources`, at most `STYLE_IMAGE_SIDE` wide."""

    def __init__(self, sources: Sequence[ImageSource], device: torch.device) -> None:
        if len(sources) > _MAX_IMAGE_COUNT:
            logger.warning("using %d of the %d images, which is the limit", _MAX_IMAGE_COUNT, len(sources))
            sources = random.Random(0).sample(list(sources), _MAX_IMAGE_COUNT)
        with ThreadPoolExecutor() as pool:
            squares = [square for square in pool.map(_load_center_square, sources) if square is not None]
        if not squares:
            raise create_unreadable_error(sources)
        self.device, self._canvas_side = device, max(map(len, squares))
        self._sides = torch.tensor(list(map(len, squares)), device=device)
        canvases = np.empty((len(squares), self._canvas_side, self._canvas_side, 3), np.uint8)
        for canvas in canvases[::-1]:
            square = squares.pop()  # frees it
            padding = self._canvas_side - len(square)
            cv2.copyMakeBorder(square, 0, padding, 0, padding, cv2.BORDER_REFLECT, dst=canvas)
        self._canvases = torch.from_numpy(canvases).to(device)

    def sample_uniform(self, count: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        """Return count x 1 x 1 x 1 values."""
        return low + (high - low) * torch.rand(count, 1, 1, 1, device=self.device)

    def sample_crops(self, spans: Tensor, side: int, rotation_probability: float = 0.0) -> Tensor:
        """Return NCHW squares of `spans` source pixels, randomly mirrored and rotated, and resampled to `side`."""
        count, device = len(spans), self.device
        indices = torch.randint(len(self._canvases), (count,), device=device)
        available = self._sides.index_select(0, indices)[:, None, None].float()
        span = torch.minimum(spans.reshape(count, 1, 1), available)
        origin = (torch.rand(count, 2, 1, device=device) * (available - span)).floor()
        centers = (origin + (torch.arange(side, device=device) + 0.5) * span / side) * (2 / self._canvas_side) - 1
        x = torch.where(self.sample_uniform(count)[:, 0, 0] < 0.5, centers[:, 0], centers[:, 0].flip(1))
        grid = torch.stack(torch.broadcast_tensors(x[:, None, :], centers[:, 1, :, None]), 3)
        angle = self.sample_uniform(count, -pi, pi) * (self.sample_uniform(count) < rotation_probability)
        pivot = grid.mean((1, 2), keepdim=True)
        dx, dy = (grid - pivot).split(1, 3)
        grid = pivot + torch.cat([angle.cos() * dx - angle.sin() * dy, angle.sin() * dx + angle.cos() * dy], 3)
        images = self._canvases.index_select(0, indices).permute(0, 3, 1, 2) / 255
        return functional.grid_sample(images, grid, "bicubic", "reflection", align_corners=False)
