"""Frames that are torch tensors. One on the model's GPU stays there."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from brushcam.backends.cuda.arrays import Array, CudaArray
from brushcam.backends.cuda.driver import Event, lock_streams
from brushcam.core.errors import InvalidArgumentError
from brushcam.core.frame import Frame, Size
from brushcam.engine.canvas import create_canvas, get_transparency
from brushcam.imaging.boxes import Box
from brushcam.imaging.letterbox import MAX_BLACK_LEVEL, Letterbox, detect_empty_bars
from brushcam.imaging.resize import get_size


class _CopiedImage:
    pixels: Tensor

    @cached_property
    def image(self) -> np.ndarray:
        return self.pixels.contiguous().cpu().numpy()


@dataclass(frozen=True, eq=False)
class TensorFrame(_CopiedImage, Frame):
    """Reading `image`, as a segmenter does, copies `pixels` to the host."""

    image: np.ndarray = field(init=False, repr=False)
    pixels: Tensor = field(kw_only=True)  # HxWx3 uint8

    @property
    def size(self) -> Size:
        return get_size(self.pixels)


def unpack_tensor(
    tensor: Tensor, is_bgr: bool, device: str | None
) -> tuple[list[Callable[[Fraction], Frame]], Callable[[list[Frame]], Tensor]]:
    """As `unpack_frames`."""
    batch = _convert_to_levels(tensor).reshape(-1, *tensor.shape[-3:]).movedim(-3, -1)
    colors, alphas = batch[..., :3].flip(-1) if is_bgr else batch[..., :3], batch[..., 3:]

    def create_frame(index: int, timestamp: Fraction) -> Frame:
        alpha = alphas[index, ..., 0].contiguous().cpu().numpy() if alphas.numel() else None  # masks are on the host
        frame = TensorFrame(timestamp, alpha=alpha, pixels=colors[index])
        return frame if tensor.device.type == device else Frame(frame.image, timestamp, alpha=alpha)

    def pack_frames(frames: list[Frame]) -> Tensor:
        images = [frame.pixels if isinstance(frame, TensorFrame) else torch.as_tensor(frame.image) for frame in frames]
        results = torch.stack([image.to(tensor.device) for image in images]).movedim(-1, -3)
        results = torch.cat([results.flip(1) if is_bgr else results, alphas.movedim(-1, -3)], 1).reshape(tensor.shape)
        return (results / 255 if tensor.is_floating_point() else results).to(tensor.dtype).contiguous()

    return [partial(create_frame, index) for index in range(len(batch))], pack_frames


def _convert_to_levels(tensor: Tensor) -> Tensor:
    has_valid_shape = tensor.ndim in (3, 4) and tensor.shape[-3] in (3, 4) and tensor.numel()
    if not (has_valid_shape and (tensor.is_floating_point() or tensor.dtype == torch.uint8)):
        description = f"{tensor.dtype} {tuple(tensor.shape)}"
        raise InvalidArgumentError(f"a frame must be a float or uint8 tensor of shape CHW or NCHW, not {description}")
    if not tensor.is_floating_point():
        return tensor
    # Resampling overshoots a little; 0..255 and -1..1 are mistakes.
    minimum, maximum = (float(limit) for limit in tensor.detach().aminmax())
    if not -0.5 <= minimum <= maximum <= 1.5:
        raise InvalidArgumentError(f"a frame of floats must be in 0..1, not {minimum:g}..{maximum:g}")
    return (tensor.detach().float().clamp(0, 1) * 255).round().byte()


@create_canvas.register(TensorFrame)
class TensorCanvas:
    """Only a preview, and each line's peak level and lit fraction, reach the host."""

    def __init__(self, frame: TensorFrame, previous: Letterbox | None) -> None:
        self._frame, self._pixels = frame, frame.pixels
        if (alpha := get_transparency(frame)) is not None:
            is_visible = torch.as_tensor(alpha, device=frame.pixels.device)[..., None] > 0
            mean_color = (frame.pixels * is_visible).sum((0, 1)) / is_visible.sum().clamp_min(1)
            self._pixels = torch.where(is_visible, frame.pixels, mean_color.round().byte())
        levels = self._pixels.amax(2)
        is_lit = (levels > MAX_BLACK_LEVEL).float()
        profiles = torch.cat([is_lit.mean(1), levels.amax(1), is_lit.mean(0), levels.amax(0)]).cpu().numpy()
        rows, columns = (part.reshape(2, -1) for part in np.split(profiles, [2 * len(levels)]))
        self.letterbox = detect_empty_bars(rows, columns, previous)

    def read_area(self, box: Box) -> Array:
        pixels = self._pixels[box.slices]
        if not pixels.is_cuda:
            return pixels.contiguous().numpy()
        with lock_streams():
            array = CudaArray(pixels.shape, np.uint8)
            torch.as_tensor(array, device="cuda:0").copy_(pixels)
            array.mark_written(Event(torch.cuda.current_stream(0).cuda_stream))
        return array

    def read_preview(self, box: Box, size: Size) -> np.ndarray:
        planes = self._pixels[box.slices].permute(2, 0, 1)[None].float()
        while planes.shape[3] >= 2 * size[0] and planes.shape[2] >= 2 * size[1]:  # as `resize_image`
            planes = functional.interpolate(planes, [side // 2 for side in planes.shape[2:]], mode="bilinear")
        reduced = functional.interpolate(planes, size[::-1], mode="bilinear")
        return reduced[0].round().byte().permute(1, 2, 0).contiguous().cpu().numpy()

    def start_output(self, image: Array) -> None:
        """Nothing is copied before it is needed."""

    def create_frame(self, images: dict[Box, Array]) -> Frame:
        frame, box = self._frame, self.letterbox.active_area
        pixels = frame.pixels.clone()
        if box in images:
            if self.letterbox.has_bars:
                pixels.fill_(self.letterbox.black_level)
            _copy_to_tensor(pixels[box.slices], images[box])
        return replace(frame, pixels=pixels)


def _copy_to_tensor(target: Tensor, image: Array) -> None:
    if not isinstance(image, CudaArray):
        target.copy_(torch.as_tensor(image))
        return
    with lock_streams():
        stream = torch.cuda.current_stream(0).cuda_stream
        image.write_event.wait_on_stream(stream)
        target.copy_(torch.as_tensor(image, device="cuda:0"))
        image.mark_used(Event(stream))
