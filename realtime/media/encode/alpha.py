"""Removing the alpha channel for outputs that cannot store it."""

import logging
from dataclasses import replace
from functools import cache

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
        self._background = "white" if isinstance(source, VideoReader) and source.codec == "gif" else "black"
        message = "%s: transparency is composited on %s (ProRes 4444, FFV1, WebM, GIF, WebP and PNG files keep it)"
        self._warn_once = cache(lambda: logger.warning(message, name, self._background))

    def flatten_frame(self, frame: Frame) -> Frame:
        if frame.alpha is None:
            return frame
        if frame.alpha.min() < 255:
            self._warn_once()
        return replace(frame, image=flatten_alpha(frame.to_array(), self._background), alpha=None)
