"""`Sprites`: overlapping rigid discs that cover a frame, and the noise field that they carry."""

from dataclasses import dataclass, field, replace
from math import ceil
from typing import Self

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.boxes import Box
from brushcam.imaging.noise import NOISE_STRIDE, NoiseTransform, sample_noise_field
from brushcam.imaging.texture.constants import OPAQUE_RADIUS, PATCH_SIDE

RADIUS = PATCH_SIDE / 2
_STRIDE, _MIN_WEIGHT = 8, 0.02  # of the samples that decide what shows


@dataclass(frozen=True, eq=False)
class Sprites:
    """Each array has a row for each sprite, from the top one down."""

    centers: np.ndarray  # float32 (x, y) in pixels, from the frame's corner
    opacities: np.ndarray
    is_fading: np.ndarray  # out; any other becomes opaque
    noise_offsets: np.ndarray  # as `NoiseTransform.offset`
    colors: np.ndarray  # of the scene, when the sprite was created
    seeds: np.ndarray
    patches: dict[str, np.ndarray] = field(default_factory=dict)  # by `StyleEmbedding.digest`; -1 is not chosen yet

    def select_rows(self, rows: np.ndarray) -> Sprites:
        patches = {digest: indices[rows] for digest, indices in self.patches.items()}
        return Sprites(**{name: array[rows] for name, array in self._get_arrays().items()}, patches=patches)

    def append_rows(self, other: Sprites) -> Sprites:
        """Put `other`, which has no patches yet, below these."""
        arrays = {name: np.concatenate([array, vars(other)[name]]) for name, array in self._get_arrays().items()}
        patches = {digest: np.append(old, np.full(len(other.seeds), -1)) for digest, old in self.patches.items()}
        return Sprites(**arrays, patches=patches)

    def _get_arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if name != "patches"}


def compute_alpha(x: np.ndarray, y: np.ndarray, radius: float = RADIUS) -> np.ndarray:
    """Return a disc's opacity at float32 offsets from its center."""
    ramp = np.clip((1 - np.sqrt(x * x + y * y) / radius) / (1 - OPAQUE_RADIUS), 0, 1)
    return ramp * ramp * (3 - 2 * ramp)


def compute_visibility(
    centers: np.ndarray, opacities: np.ndarray, radius: float, size: Size
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stack discs on a grid of `size`, in whose cells `centers` and `radius` are measured.

    Returns each disc's weight in a square of cells, that square's corner (x, y), and how uncovered each cell remains.
    """
    side = ceil(2 * radius) + 1
    corners = np.floor(centers - radius).astype(int).clip(-side, size)
    offsets = (corners - centers).astype(np.float32)[..., None] + np.arange(0.5, side, dtype=np.float32)
    weights = compute_alpha(offsets[:, 0, None], offsets[:, 1, :, None], radius) * opacities[:, None, None]
    uncovered = np.zeros((size[1] + 2 * side, size[0] + 2 * side), np.float32)
    uncovered[side:-side, side:-side] = 1
    for weight, (left, top) in zip(weights, (corners + side).tolist(), strict=True):
        window = uncovered[top : top + side, left : left + side]
        weight *= window
        window -= weight
    return weights, corners, uncovered[side:-side, side:-side]


def find_visible_bounds(sprites: Sprites, size: Size) -> np.ndarray:
    """Return 2xNx2: the (x, y) where the part of each sprite that shows starts, and where it stops."""
    grid_size = ceil(size[0] / _STRIDE), ceil(size[1] / _STRIDE)
    weights, corners, _ = compute_visibility(sprites.centers / _STRIDE, sprites.opacities, RADIUS / _STRIDE, grid_size)
    is_visible = weights > _MIN_WEIGHT
    lines = np.stack([is_visible.any(1), is_visible.any(2)], 1)
    # Up to the centers of the next cells, where the weight is negligible.
    starts, stops = lines.argmax(2) - 0.5, lines.shape[2] + 0.5 - lines[..., ::-1].argmax(2)
    return _STRIDE * (corners + np.stack([starts, np.where(lines.any(2), stops, starts)]))


@dataclass(frozen=True, eq=False)
class SpriteNoise:
    """A `NoiseSource` in which each sprite shifts the field, so that the network's own strokes move with the scene."""

    sprites: Sprites
    zoom: float = 1.0  # the image's pixels for each of the sprites'
    origin: tuple[int, int] = (0, 0)  # the image's corner, if it is a crop

    def scale_offset(self, factor: float) -> Self:
        return replace(self, zoom=self.zoom * factor)

    def crop_field(self, box: Box) -> Self:
        return replace(self, origin=(box.left, box.top))

    def sample_field(self, height: int, width: int) -> np.ndarray:
        origin, zoom = np.array(self.origin, np.float32) / NOISE_STRIDE, self.zoom / NOISE_STRIDE
        size, radius = (width // NOISE_STRIDE, height // NOISE_STRIDE), RADIUS * zoom
        centers = self.sprites.centers * zoom - origin
        is_near = ((centers > -radius) & (centers < np.add(size, radius))).all(1)
        offsets = self.sprites.noise_offsets[is_near] * self.zoom + origin
        if (offsets == offsets[0]).all():
            return NoiseTransform(tuple(offsets[0])).sample_field(height, width)
        weights, corners, uncovered = compute_visibility(
            centers[is_near], self.sprites.opacities[is_near], radius, size
        )
        indices, rows, columns = np.nonzero(weights)
        x, y = corners[indices, 0] + columns, corners[indices, 1] + rows
        positions = np.column_stack([x, y]).astype(np.float32) + offsets[indices]
        # As rows of 256, since OpenCV remaps no side of 32,767 or more.
        padded = np.pad(positions, ((0, -len(positions) % 256), (0, 0))).reshape(-1, 256, 2)
        samples = sample_noise_field(padded).reshape(-1, 4)[: len(positions)].T * weights[indices, rows, columns]
        sums = [np.bincount(y * size[0] + x, channel, uncovered.size).reshape(uncovered.shape) for channel in samples]
        return cv2.merge(sums).astype(np.float32) / np.maximum(1 - uncovered, 0.5)[..., None]
