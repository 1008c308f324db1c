"""The before-and-after comparison of the window and the studio."""

import numpy as np

from brushcam.media.protocols import Chunk


def compose_split_view(chunk: Chunk, source_fraction: float) -> np.ndarray:
    """Return HxWx3 uint8: the source for the left `source_fraction` of the width, and then the stylized frame.

    At 0 this is the stylized frame's own array.
    """
    assert chunk.frame is not None and chunk.source_frame is not None
    if not source_fraction:
        return chunk.frame.image
    column = round(source_fraction * chunk.frame.size[0])
    return np.hstack([chunk.source_frame.image[:, :column], chunk.frame.image[:, column:]])
