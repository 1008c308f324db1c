"""`MaskProvider`, and its implementations for images and videos."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, runtime_checkable

import cv2
import numpy as np
from PIL import Image

from brushcam.core.errors import InvalidArgumentError
from brushcam.core.files import PathLike
from brushcam.core.frame import Frame
from brushcam.media.images.animation import is_animation
from brushcam.media.images.files import IMAGE_SUFFIXES, read_image_with_alpha, to_array
from brushcam.media.reader import VideoReader, has_transparent_frame

_TIMESTAMP_TOLERANCE = 0.002  # seconds; containers round their timestamps


@runtime_checkable
class MaskProvider(Protocol):
    files: tuple[Path, ...]  # that it reads, which no output may replace

    def get_mask(self, frame: Frame) -> np.ndarray:
        """Return uint8 levels of any size, stretched over `frame`. 255 is the first region, and 0 the last."""


type MaskSource = PathLike | np.ndarray | Image.Image | MaskProvider


def create_mask_provider(source: MaskSource) -> MaskProvider:
    """Raises `BrushcamError` if `source` cannot be read as a mask."""
    if isinstance(source, MaskProvider):
        return _CustomMask(source)
    if not isinstance(source, str | os.PathLike):
        return ImageMask(source)
    path = Path(os.path.expanduser(source))  # noqa: PTH111, as Path.expanduser raises on a name such as ~draft.png
    is_still_image = path.suffix.lower() in IMAGE_SUFFIXES and not is_animation(path)
    return ImageMask(read_image_with_alpha(path), (path,)) if is_still_image else VideoMask(path)


class ImageMask:
    """The same mask on every frame."""

    def __init__(self, image: np.ndarray | Image.Image, files: tuple[Path, ...] = ()) -> None:
        levels = _convert_to_levels(image)
        # Segmenters return zeros and ones. A probability near 0 also rounds to level 1, and must stay there.
        is_boolean = levels.max() == 1 and np.asarray(image).dtype.kind != "f"
        self._levels = levels * np.uint8(255) if is_boolean else levels
        self.files = files

    def get_mask(self, frame: Frame) -> np.ndarray:
        return self._levels


class _CustomMask:
    """Lets a user's provider return any array that `ImageMask` takes."""

    def __init__(self, provider: MaskProvider) -> None:
        self._provider, self.files = provider, provider.files

    def get_mask(self, frame: Frame) -> np.ndarray:
        return ImageMask(self._provider.get_mask(frame)).get_mask(frame)


class VideoMask:
    """A video that is matched by timestamp, and loops. Its opacity is the mask if any frame is transparent."""

    _first: Frame
    _current: Frame
    _next: Frame | None

    def __init__(self, path: Path) -> None:
        self.files: tuple[Path, ...] = (path,)
        self._duration: float | None = None  # known after one pass
        self._uses_alpha = path.is_file() and has_transparent_frame(path)
        self._rewind_video()

    def get_mask(self, frame: Frame) -> np.ndarray:
        timestamp = max(0.0, float(frame.timestamp)) + _TIMESTAMP_TOLERANCE
        self._seek_frame(timestamp % self._duration if self._duration else timestamp)
        end = float(self._current.timestamp + self._current.duration)
        if self._next is None and self._duration is None and end > 0:
            self._duration = end
            self._seek_frame(timestamp % end)
        if self._current.alpha is not None:
            return self._current.alpha
        image = self._current.image
        return np.full(image.shape[:2], 255, np.uint8) if self._uses_alpha else _convert_to_levels(image)

    def _seek_frame(self, timestamp: float) -> None:
        if timestamp < self._current.timestamp and self._current is not self._first:
            self._rewind_video()
        while self._next and timestamp >= self._next.timestamp:
            self._current, self._next = self._next, next(self._frames, None)

    def _rewind_video(self) -> None:
        self._frames = _read_frames(self.files[0])
        self._first = self._current = next(self._frames)
        self._next = next(self._frames, None)


def _read_frames(path: Path) -> Iterator[Frame]:
    with VideoReader(path) as reader:
        yield from reader.read_frames()


def _convert_to_levels(mask: object) -> np.ndarray:
    """Return HxW uint8 gray levels; or the opacity of an image with transparency, as editors save a cut-out."""
    mask = to_array(mask) if isinstance(mask, Image.Image) else mask
    if not isinstance(mask, np.ndarray):
        raise InvalidArgumentError(f"mask must be a path, an array or a PIL image, not {mask!r:.60}", "mask")
    if not mask.size or mask.ndim < 2 or mask.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InvalidArgumentError(f"a mask array must be HxW, RGB or RGBA, not of shape {mask.shape}", "mask")
    if mask.dtype != np.uint8:
        if mask.dtype.kind not in "biuf":
            raise InvalidArgumentError(f"a mask array must hold booleans or real numbers, not {mask.dtype}", "mask")
        if not 0 <= mask.min() <= mask.max() <= 1:
            raise InvalidArgumentError(
                f"a mask of {mask.dtype} must be in 0..1 (uint8 in 0..255), not {mask.min():g}..{mask.max():g}", "mask"
            )
        mask = cv2.convertScaleAbs(mask.astype(np.float32), alpha=255)
    if mask.shape[2:] == (4,) and mask[..., 3].min() < 255:
        return np.ascontiguousarray(mask[..., 3])
    return cv2.cvtColor(mask, cv2.COLOR_RGB2GRAY) if mask.shape[2:] > (1,) else mask.reshape(mask.shape[:2])
