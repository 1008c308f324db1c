"""`Canvas`: where a frame's areas are read from, and how their results become a frame again."""

from dataclasses import replace
from functools import singledispatch
from typing import Protocol

import numpy as np

from brushcam.backends.cuda.arrays import start_download
from brushcam.core.frame import Frame, Size
from brushcam.imaging.boxes import Box
from brushcam.imaging.letterbox import Letterbox, detect_letterbox, render_bars
from brushcam.imaging.operations import Pixels
from brushcam.imaging.reduction import resize_rgb
from brushcam.imaging.transparency import fill_transparent_pixels


class Canvas(Protocol):
    letterbox: Letterbox

    def read_area(self, box: Box) -> Pixels: ...

    def read_preview(self, box: Box, size: Size) -> np.ndarray:
        """Return an area on the host, reduced to `size`."""

    def start_output(self, image: Pixels) -> None:
        """Start to move an area's result to where `create_frame` needs it."""

    def create_frame(self, images: dict[Box, Pixels]) -> Frame:
        """An area that is not in `images` shows the source."""


class HostCanvas:
    def __init__(self, frame: Frame, previous: Letterbox | None) -> None:
        alpha = get_transparency(frame)
        self._frame, self._image = frame, frame.image if alpha is None else fill_transparent_pixels(frame.image, alpha)
        if alpha is not None and not alpha.any():  # nothing is stylized, and the source must not stay hidden in it
            self._frame = replace(frame, image=self._image)
        self.letterbox = detect_letterbox(self._image, previous)

    def read_area(self, box: Box) -> Pixels:
        return self._image[box.slices]

    def read_preview(self, box: Box, size: Size) -> np.ndarray:
        return resize_rgb(self.read_area(box), size)

    def start_output(self, image: Pixels) -> None:
        start_download(image)

    def create_frame(self, images: dict[Box, Pixels]) -> Frame:
        source, letterbox = self._frame.image, self.letterbox
        if images and not letterbox.has_bars:
            return replace(self._frame, image=np.asarray(images[letterbox.active_area]))
        image = render_bars(source, letterbox) if images else source.copy()
        for box in (letterbox.active_area, *letterbox.insets):
            image[box.slices] = np.asarray(images[box]) if box in images else source[box.slices]
        return replace(self._frame, image=image)


@singledispatch
def create_canvas(frame: Frame, previous: Letterbox | None) -> Canvas:
    """`tensor_frames` registers its own, because importing it needs torch."""
    return HostCanvas(frame, previous)


def get_transparency(frame: Frame) -> np.ndarray | None:
    """Return the alpha channel, or None if no pixel is transparent."""
    return None if frame.alpha is None or frame.alpha.all() else np.ascontiguousarray(frame.alpha)
