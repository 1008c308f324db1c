"""Between image arrays and batches."""

import numpy as np
import torch
from torch import Tensor


def convert_to_batch(images: np.ndarray, device: torch.device) -> Tensor:
    """From HxWxC or NxHxWxC to NxCxHxW, channels last in memory. uint8 becomes 0..1."""
    batch = (
        torch.tensor(np.ascontiguousarray(images), device=device).reshape(-1, *images.shape[-3:]).permute(0, 3, 1, 2)
    )
    return batch / 255 if images.dtype == np.uint8 else batch


def convert_to_images(batch: Tensor) -> np.ndarray:
    """From NxCxHxW in about 0..1 to NxHxWxC uint8."""
    return (batch.detach().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
