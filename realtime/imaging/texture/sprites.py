"""`Sprites`: overlapping rigid discs that cover a frame, and the noise field that they carry."""

from dataclasses import dataclass, field, replace
from functools import cache
from math import ceil
from typing import Any, Self

import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.boxes import Box
from brushcam.imaging.interpolation import compute_cubic_weights
from brushcam.imaging.kernels import allow_in_kernels, compile_kernel
from brushcam.imaging.noise import NOISE_CHANNELS, NOISE_PERIOD, NOISE_STRIDE, NoiseTransform, get_noise_tile
from brushcam.imaging.texture.constants import OPAQUE_RADIUS, PATCH_SIDE
from brushcam.imaging.vectors import load_vector, store_vector

RADIUS = PATCH_SIDE / 2
_STRIDE, _MIN_WEIGHT = 8, 0.02  # of the samples that decide what shows
_MIN_NOISE_WEIGHT = 1e-3
_LANE_COUNT = 8
_LANE_OFFSETS = np.arange(_LANE_COUNT, dtype=np.float32)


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


@allow_in_kernels
def compute_alpha(x: Any, y: Any, radius: Any) -> Any:
    """Return a disc's opacity at offsets from its center: float32 arrays, or in a kernel, scalars or a vector `x`."""
    ramp = (np.sqrt(x * x + y * y) * (1 / radius) - 1) * (-1 / (1 - OPAQUE_RADIUS))
    ramp = np.minimum(np.maximum(ramp, 0), 1)
    return ramp * ramp * (ramp * -2 + 3)


def compute_visibility(
    centers: np.ndarray, opacities: np.ndarray, radius: float, size: Size
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stack discs on a grid of `size`, in whose cells `centers` and `radius` are measured.

    Returns each disc's weight in a square of cells, that square's corner (x, y), and how uncovered each cell remains.
    """
    side = ceil((2 * radius + 1) / _LANE_COUNT) * _LANE_COUNT
    corners = np.floor(centers - radius).astype(np.int64).clip(-side, size)
    weights = np.zeros((len(centers), side, side), np.float32)
    uncovered = np.zeros((size[1] + 2 * side, size[0] + 2 * side), np.float32)
    uncovered[side:-side, side:-side] = 1
    offsets = (corners + 0.5 - centers).astype(np.float32)
    _stack_discs(weights, uncovered, corners + side, offsets, opacities.astype(np.float32), np.float32(radius))
    return weights, corners, uncovered[side:-side, side:-side]


@compile_kernel
def _stack_discs(
    weights: np.ndarray,
    uncovered: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    opacities: np.ndarray,
    radius: np.float32,
) -> None:
    side, lanes = weights.shape[1], load_vector(_LANE_OFFSETS, 0, _LANE_COUNT)
    for index in range(len(weights)):
        for row in range(min(int(radius - offsets[index, 1]) + 1, side)):
            for column in range(0, side, _LANE_COUNT):
                alpha = compute_alpha(lanes + (offsets[index, 0] + column), offsets[index, 1] + np.float32(row), radius)
                source = (corners[index, 1] + row) * uncovered.shape[1] + corners[index, 0] + column
                line = load_vector(uncovered, source, _LANE_COUNT)
                weight = alpha * opacities[index] * line
                store_vector(weights, (index * side + row) * side + column, weight)
                store_vector(uncovered, source, line - weight)


def find_visible_bounds(sprites: Sprites, size: Size) -> np.ndarray:
    """Return 2xNx2: the (x, y) where the part of each sprite that shows starts, and where it stops."""
    grid_size = ceil(size[0] / _STRIDE), ceil(size[1] / _STRIDE)
    weights, corners, _ = compute_visibility(sprites.centers / _STRIDE, sprites.opacities, RADIUS / _STRIDE, grid_size)
    is_visible = (weights > _MIN_WEIGHT).view(np.uint8)
    lines = np.stack([np.einsum("nyx->nx", is_visible), np.einsum("nyx->ny", is_visible)], 1) > 0  # faster than any()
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
        shifts, sums = np.floor(offsets).astype(np.int64), np.zeros((*uncovered.shape, NOISE_CHANNELS), np.float32)
        _add_noise(sums, _get_wrapped_tile(), weights, corners, shifts, compute_cubic_weights(offsets - shifts))
        return sums / np.maximum(1 - uncovered, 0.5)[..., None]


@cache
def _get_wrapped_tile() -> np.ndarray:
    return np.pad(get_noise_tile(), ((0, 3), (0, 3), (0, 0)), "wrap")


@compile_kernel
def _add_noise(
    sums: np.ndarray, tile: np.ndarray, weights: np.ndarray, corners: np.ndarray, shifts: np.ndarray, taps: np.ndarray
) -> None:
    """`taps` are each sprite's cubic weights along x and along y. A vector holds the channels of one sample."""
    stride, zero = NOISE_CHANNELS * tile.shape[1], load_vector(tile, 0, NOISE_CHANNELS) * 0
    for index in range(len(weights)):
        for row in range(weights.shape[1]):
            for column in range(weights.shape[2]):
                if weights[index, row, column] > _MIN_NOISE_WEIGHT:
                    x, y = corners[index, 0] + column, corners[index, 1] + row
                    tile_x, tile_y = (
                        (x + shifts[index, 0] - 1) % NOISE_PERIOD,
                        (y + shifts[index, 1] - 1) % NOISE_PERIOD,
                    )
                    sample, target = zero, NOISE_CHANNELS * (y * sums.shape[1] + x)
                    for tap_y in range(4):
                        line, offset = zero, (tile_y + tap_y) * stride + NOISE_CHANNELS * tile_x
                        for tap_x in range(4):
                            line = (
                                line
                                + load_vector(tile, offset + NOISE_CHANNELS * tap_x, NOISE_CHANNELS)
                                * taps[index, 0, tap_x]
                            )
                        sample = sample + line * taps[index, 1, tap_y]
                    store_vector(
                        sums, target, load_vector(sums, target, NOISE_CHANNELS) + sample * weights[index, row, column]
                    )
