"""`MaskProvider`, and its implementations for images, videos and image sequences."""

import os
from bisect import bisect_right
from collections.abc import Generator
from compression import zstd
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol, runtime_checkable

import cv2
import numpy as np
from PIL import Image

from brushcam.core.errors import BrushcamError
from brushcam.core.files import PathLike, expand_path
from brushcam.core.frame import Frame
from brushcam.masks.levels import convert_to_levels, is_alpha_mask, read_levels
from brushcam.media.images.animation import is_animation
from brushcam.media.images.files import IMAGE_SUFFIXES
from brushcam.media.reader import VideoReader
from brushcam.media.sequence_pattern import SequencePattern, parse_pattern

_TIMESTAMP_TOLERANCE = 0.002  # seconds; containers round their timestamps
_DEFAULT_FRAME_RATE = 25  # of frames that come from no file; `Stylizer` times its calls likewise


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
    path = expand_path(source)
    if pattern := parse_pattern(path):
        return SequenceMask(pattern)
    return ImageFileMask(path) if path.suffix.lower() in IMAGE_SUFFIXES and not is_animation(path) else VideoMask(path)


class ImageMask:
    """The same mask on every frame."""

    files: tuple[Path, ...] = ()

    def __init__(self, image: np.ndarray | Image.Image) -> None:
        self._levels = convert_to_levels(image)

    def get_mask(self, frame: Frame) -> np.ndarray:
        return self._levels


class ImageFileMask(ImageMask):
    """Kept compressed, because a timeline may name hundreds."""

    def __init__(self, path: Path) -> None:
        levels = read_levels(path)
        self._shape, self._data, self.files = levels.shape, zstd.compress(levels.tobytes(), 1), (path,)

    def get_mask(self, frame: Frame) -> np.ndarray:
        return np.frombuffer(_decompress_levels(self._data), np.uint8).reshape(self._shape)


_decompress_levels = lru_cache(4)(zstd.decompress)


class _CustomMask:
    """Lets a user's provider return any array that `ImageMask` takes."""

    def __init__(self, provider: MaskProvider) -> None:
        self._provider, self.files = provider, provider.files

    def get_mask(self, frame: Frame) -> np.ndarray:
        return convert_to_levels(self._provider.get_mask(frame))


class VideoMask:
    """A video whose first frame goes with the source's first. It is then matched by time, and loops.

    Its file is open from the first `get_mask` until `close`.
    """

    def __init__(self, path: Path) -> None:
        self.files: tuple[Path, ...] = (path,)
        self._duration: float | None = None  # known after one pass
        self._uses_alpha = False  # for every frame, since a cut-out may fill some
        self._frames = _read_from_zero(self.files[0])
        self._current: Frame | None = None
        self._next: Frame | None = None
        if path.is_file():
            with VideoReader(path) as reader:
                arrays = (frame.to_array() for frame in reader.read_frames())
                self._uses_alpha = reader.has_alpha_channel and any(map(is_alpha_mask, arrays))
        else:  # a pipe can be opened only once
            self._uses_alpha = is_alpha_mask(self._seek_frame(0).to_array())

    def get_mask(self, frame: Frame) -> np.ndarray:
        seconds = max(0.0, float(frame.position.seconds if frame.position else frame.timestamp)) + _TIMESTAMP_TOLERANCE
        current = self._seek_frame(seconds % self._duration if self._duration else seconds)
        if self._next is None and self._duration is None:
            self._duration = float(current.timestamp + current.duration)
            current = self._seek_frame(seconds % self._duration)
        if not self._uses_alpha:
            return cv2.cvtColor(current.image, cv2.COLOR_RGB2GRAY)
        return np.full(current.size[::-1], 255, np.uint8) if current.alpha is None else current.alpha

    def close(self) -> None:
        self._frames.close()
        self._frames = _read_from_zero(self.files[0])
        self._current = self._next = None

    def _seek_frame(self, seconds: float) -> Frame:
        if self._current is None or seconds < self._current.timestamp:
            self.close()
            self._current, self._next = next(self._frames), next(self._frames, None)
        while self._next and seconds >= self._next.timestamp:
            self._current, self._next = self._next, next(self._frames, None)
        return self._current


class SequenceMask(VideoMask):
    """One numbered image for each of the source's frames. A missing number repeats the image before it."""

    def __init__(self, pattern: SequencePattern) -> None:
        if not (files := pattern.find_files()):
            raise BrushcamError(f"no files match {pattern.path}")
        self._numbers, self.files = list(files), tuple(files.values())
        read_levels(self.files[0])

    def get_mask(self, frame: Frame) -> np.ndarray:
        seconds, frame_rate = frame.position or (frame.timestamp, _DEFAULT_FRAME_RATE)
        first_number, last_number = self._numbers[0], self._numbers[-1]
        number = first_number + max(0, round(seconds * frame_rate)) % (last_number + 1 - first_number)
        return read_levels(self.files[bisect_right(self._numbers, number) - 1])

    def close(self) -> None:
        """No file stays open between frames."""


def _read_from_zero(path: Path) -> Generator[Frame]:
    with VideoReader(path) as reader:
        origin = None
        for frame in reader.read_frames():
            origin = frame.timestamp if origin is None else origin
            yield replace(frame, timestamp=frame.timestamp - origin)
