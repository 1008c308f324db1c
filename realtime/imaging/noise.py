"""A fixed, periodic field of smooth noise, from which the network generates strokes in flat regions.

Without it the only source of texture on a wall or a sky would be the sensor's noise, which flickers.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np

from brushcam.imaging.boxes import Box

NOISE_CHANNELS = 4
NOISE_STRIDE = 8  # pixels of the frame for each sample of the field
NOISE_PERIOD = 256
NOISE_SIGMA = 0.7  # of the blur, in samples


@cache
def get_noise_tile() -> np.ndarray:
    # RandomState, unlike Generator, promises the same numbers in every NumPy release.
    white = np.random.RandomState(0).standard_normal((NOISE_PERIOD, NOISE_PERIOD, NOISE_CHANNELS)).astype(np.float32)
    smooth = cv2.GaussianBlur(np.pad(white, ((4, 4), (4, 4), (0, 0)), "wrap"), (7, 7), NOISE_SIGMA)[4:-4, 4:-4]
    return smooth / smooth.std()


@lru_cache(6)
def get_pixel_grid(height: int, width: int) -> np.ndarray:
    """Return each position's own (x, y), as `cv2.remap` takes them. The array is shared: do not write to it."""
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))


@dataclass(frozen=True)
class NoiseTransform:
    """The position of the field on a frame."""

    offset: tuple[float, float] = (0, 0)  # in cells

    def scale_offset(self, factor: float) -> NoiseTransform:
        """Return the transform for the same frame at another size."""
        return NoiseTransform((self.offset[0] * factor, self.offset[1] * factor))

    def crop_field(self, box: Box) -> NoiseTransform:
        """Return the transform for a part of the frame."""
        return NoiseTransform((self.offset[0] + box.left / NOISE_STRIDE, self.offset[1] + box.top / NOISE_STRIDE))

    def sample_field(self, height: int, width: int) -> np.ndarray:
        """Return the network's input for a frame of that size: float32, (height / 8) x (width / 8) x 4."""
        grid = get_pixel_grid(height // NOISE_STRIDE, width // NOISE_STRIDE)
        positions = grid + np.array(self.offset, np.float32)
        positions -= np.floor(positions / NOISE_PERIOD) * NOISE_PERIOD
        return cv2.remap(get_noise_tile(), positions, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)
