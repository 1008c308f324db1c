"""The one frame type that sources, the engine and sinks exchange."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple, Self

import cv2
import numpy as np

Size = tuple[int, int]  # width, height, in pixels


class FramePosition(NamedTuple):
    """Where a frame is in its file, whichever range is read and however it is retimed."""

    seconds: Fraction  # after the first frame, which may follow the start of the audio
    frame_rate: Fraction  # nominal


@dataclass(frozen=True, eq=False)
class Frame:
    """One image of a stream. Times are in seconds, and exact so that a container's timestamps survive."""

    image: np.ndarray  # HxWx3 uint8 sRGB
    timestamp: Fraction = Fraction(0)
    duration: Fraction = Fraction(0)
    alpha: np.ndarray | None = None  # HxW uint8; None is opaque
    clipped_seconds: Fraction = Fraction(0)  # how long before `timestamp` a frame that was trimmed began
    position: FramePosition | None = None  # None unless a reader decoded it

    @property
    def size(self) -> Size:
        return self.image.shape[1], self.image.shape[0]

    @classmethod
    def from_array(cls, array: np.ndarray, timestamp: Fraction = Fraction(0), duration: Fraction = Fraction(0)) -> Self:
        """`array` is HxWx3 or HxWx4 uint8."""
        if array.shape[2] == 3:
            return cls(np.ascontiguousarray(array), timestamp, duration)
        # OpenCV, because NumPy is about ten times slower at interleaved channels.
        return cls(cv2.cvtColor(array, cv2.COLOR_RGBA2RGB), timestamp, duration, cv2.extractChannel(array, 3))

    def to_source_time(self, start: Fraction) -> Self:
        """Return this frame of a range that begins at `start`, with the timestamp that it has in the whole source."""
        return replace(self, timestamp=start + self.timestamp - self.clipped_seconds, clipped_seconds=Fraction(0))

    def mirror(self) -> Self:
        """Return this frame flipped horizontally."""
        alpha = None if self.alpha is None else cv2.flip(self.alpha, 1)
        return replace(self, image=cv2.flip(self.image, 1), alpha=alpha)

    def to_array(self) -> np.ndarray:
        """Return HxWx3 uint8, or HxWx4 if the frame has an alpha channel."""
        if self.alpha is None:
            return self.image
        return cv2.insertChannel(self.alpha, cv2.cvtColor(self.image, cv2.COLOR_RGB2RGBA), 3)
