"""FFmpeg filter graphs as linear chains."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from av.filter import Graph


class FilterChain:
    """Runs frames through filters, each in FFmpeg's syntax: `name=options`."""

    def __init__(self, *filters: str) -> None:
        self.graph = Graph()
        self.graph.link_nodes(*(self.graph.add(*text.split("=", 1)) for text in filters))

    def __call__(self, frame: Any) -> Iterator[Any]:
        """Push `frame` and yield the available output frames. None flushes the chain."""
        self.graph.push(frame)
        while True:
            try:
                yield self.graph.pull()
            except av.BlockingIOError, av.EOFError:
                return


def format_video_source(frame: av.VideoFrame, time_base: object) -> str:
    return (
        f"buffer=video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base={time_base}"
        f":colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
    )


def wrap_image(image: np.ndarray) -> av.VideoFrame:
    """`image` is HxWx3 or HxWx4, uint8 or uint16."""
    formats = ("rgb24", "rgba") if image.dtype == np.uint8 else ("rgb48le", "rgba64le")
    return av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image), formats[image.shape[2] == 4])
