"""Between the image types that `Stylizer` accepts and `Frame`s."""

import sys
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import cv2
import numpy as np
from PIL import Image

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.frame import Frame
from brushcam.media.images.files import to_array

type FrameFactory = Callable[[Fraction], Frame]  # takes the timestamp
type Packer = Callable[[list[Frame]], Any]


def unpack_frames(value: Any, is_bgr: bool, device: str | None = None) -> tuple[list[FrameFactory], Packer]:
    """Return a factory for each frame of `value`, and the function that turns such frames into `value`'s type.

    `is_bgr` is the channel order of an array or a tensor. A tensor on a `device`, such as "cuda", stays there.
    Raises `InvalidArgumentError` for any other type or shape.
    """
    if isinstance(value, Image.Image):
        array = _check_array(to_array(value))
        mode = "RGBA" if value.mode == "RGBA" or array.shape[2] == 4 else "RGB"  # `to_array` drops an opaque alpha
        return [partial(Frame.from_array, array)], lambda frames: Image.fromarray(frames[0].to_array()).convert(mode)
    torch = sys.modules.get("torch")  # a tensor cannot exist before torch is imported
    if torch and isinstance(value, torch.Tensor):
        from brushcam.engine.tensor_frames import unpack_tensor

        return unpack_tensor(value, is_bgr, device)
    array = _convert_order(_check_array(value), is_bgr)
    return [partial(Frame.from_array, array)], lambda frames: _convert_order(frames[0].to_array(), is_bgr)


def _check_array(array: object) -> np.ndarray:
    if not isinstance(array, np.ndarray):
        raise InvalidArgumentError(f"a frame must be a NumPy array, a PIL image or a torch tensor, not {array!r:.60}")
    if array.dtype != np.uint8 or array.shape[2:] not in ((3,), (4,)) or not array.size:
        raise InvalidArgumentError(f"a frame must be uint8 of shape HxWx3 or HxWx4, not {array.dtype} {array.shape}")
    return array


def _convert_order(image: np.ndarray, is_bgr: bool) -> np.ndarray:
    if not is_bgr:
        return image
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB if image.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)
