"""The images that measurements run on, as HxWx3 uint8 RGB."""

from collections.abc import Iterator, Sequence
from itertools import count, cycle, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from brushcam.core.frame import Size
from brushcam.imaging.resize import resize_image
from brushcam.imaging.scene import draw_scene
from brushcam.media.images.files import read_image
from brushcam.media.reader import VideoReader

EVALUATION_SIDE = 512
_LOOP_FRAME_COUNT = 50
_PAN_SPEED = 3  # pixels per frame
_SENSOR_NOISE_STD = 2  # 8-bit levels


class TimingOptions(NamedTuple):
    sizes: Sequence[Size]
    seconds: float  # for each candidate at each size
    footage: Path | None  # None is the demo scene

    @property
    def command_sizes(self) -> Sequence[Size]:
        """Only 720p, if that is among the sizes."""
        return [size for size in self.sizes if size == (1280, 720)] or self.sizes


def format_size(size: Size) -> str:
    return "{}x{}".format(*size)


def read_center_square(path: Path, side: int = EVALUATION_SIDE) -> np.ndarray:
    return np.array(ImageOps.fit(Image.fromarray(read_image(path)), (side, side), Image.Resampling.LANCZOS))


def read_clip(path: Path, max_frame_count: int, size: Size | None = None) -> list[np.ndarray]:
    with VideoReader(path) as reader:
        frames = islice(reader.read_frames(), max_frame_count)
        return [resize_image(frame.image, size or frame.size) for frame in frames]


def generate_frames(size: Size, footage: Path | None) -> Iterator[np.ndarray]:
    """Loop `footage` forward and backward; or pan over the demo scene, so that every pixel has to be warped."""
    if footage:
        frames = read_clip(footage, _LOOP_FRAME_COUNT, size)
        yield from cycle(frames + frames[-2:0:-1])
    width, height = size
    for index in count():
        left = _PAN_SPEED * abs(index % (2 * _LOOP_FRAME_COUNT) - _LOOP_FRAME_COUNT)
        yield draw_scene(index / 25, (width + _PAN_SPEED * _LOOP_FRAME_COUNT, height))[:, left : left + width].copy()


def generate_fixed_frames(size: Size, footage: Path | None) -> Iterator[np.ndarray]:
    """Add sensor noise to `footage`, or to the demo scene without a pan."""
    generator = np.random.default_rng(0)
    for frame in generate_frames(size, footage) if footage else (draw_scene(index / 25, size) for index in count()):
        yield cv2.add(frame, _SENSOR_NOISE_STD * generator.standard_normal(frame.shape, np.float32), dtype=cv2.CV_8U)
