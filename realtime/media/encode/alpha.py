"""Removing the alpha channel for outputs that cannot store it."""

import logging
from dataclasses import replace

import cv2

from brushcam.core.frame import Frame
from brushcam.media.images.files import flatten_alpha
from brushcam.media.protocols import MediaSource
from brushcam.media.reader import VideoReader

logger = logging.getLogger(__name__)


class AlphaFlattener:
    """Composites the frames of `source` on black, and logs one warning if any is transparent. Messages use `name`.

    A GIF is composited on white, as FFmpeg does: its 1-bit alpha leaves edges already blended with a page's color.
    """

    def __init__(self, name: str, source: MediaSource | None = None) -> None:
        self._name = name
        is_gif = isinstance(source, VideoReader) and source.codec == "gif"
        self._background = "white" if is_gif else "black"
        self._has_warned = False

    def flatten_frame(self, frame: Frame) -> Frame:
        if frame.alpha is None:
            return frame
        if not self._has_warned and frame.alpha.min() < 255:
            logger.warning(
                "%s: transparency is composited on %s (ProRes 4444, FFV1, WebM, GIF, WebP and PNG files keep it)",
                self._name,
                self._background,
            )
            self._has_warned = True
        if self._background == "white":
            return replace(frame, image=flatten_alpha(frame.to_array()), alpha=None)
        image = cv2.multiply(frame.image, cv2.cvtColor(frame.alpha, cv2.COLOR_GRAY2RGB), scale=1 / 255)
        return replace(frame, image=image, alpha=None)
