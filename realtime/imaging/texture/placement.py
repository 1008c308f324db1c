"""Keeping a frame covered with sprites as they move.

A new sprite fades in under the others, so nothing pops. One whose surroundings have changed color fades out over its
replacement.
"""

from dataclasses import replace

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.color import compute_color_statistics
from brushcam.imaging.noise import NOISE_STRIDE
from brushcam.imaging.resize import get_size, resize_image, scale_size
from brushcam.imaging.texture.atlas import whiten_colors
from brushcam.imaging.texture.constants import CELL_SIDE, GRID_SIDE, OPAQUE_RADIUS
from brushcam.imaging.texture.sprites import RADIUS, Sprites, compute_alpha, compute_visibility

_STRIDE = 8  # pixels for each cell of the coverage map
_MARGIN = 16  # pixels around the frame that are covered too, so that a pan brings in finished sprites
_LATTICE_PITCH, _LATTICE_JITTER = 62, 7
_MAX_UNCOVERED = 0.3
_MIN_VISIBLE_FRACTION = 0.03
_FADE_IN_SECONDS, _FADE_OUT_SECONDS = 0.1, 0.5
# A sprite is replaced when the color under it has changed by both: absolutely, and relative to the scene's contrast.
_MIN_COLOR_CHANGE, _MIN_RELATIVE_CHANGE = 0.12, 0.55


class SceneColors:
    """The mean colors of a frame of `size`, in 0..1, from a thumbnail of it."""

    def __init__(self, thumbnail: np.ndarray, size: Size) -> None:
        self.size, self._statistics = size, compute_color_statistics(thumbnail, 4)
        self._cells = cv2.blur(resize_image(thumbnail, scale_size(size, 2 / CELL_SIDE)), (3, 3)) / np.float32(255)
        self._surroundings = cv2.GaussianBlur(self._cells, (13, 13), 2)

    def sample_colors(self, centers: np.ndarray) -> np.ndarray:
        """Return Nx2x3: the color around each center, and the same relative to the scene's mean and contrast."""
        colors = self._sample_map(self._surroundings, centers[:, None])[:, 0]
        relative = (colors - self._statistics[9:]) / (np.linalg.norm(self._statistics[:9]) + 0.02)
        return np.stack([colors, relative], 1).astype(np.float32)

    def sample_cells(self, centers: np.ndarray) -> np.ndarray:
        """Return what `Atlas.choose_patches` takes."""
        offsets = CELL_SIDE * (np.indices((GRID_SIDE, GRID_SIDE))[::-1].reshape(2, -1).T - (GRID_SIDE - 1) / 2)
        cells = self._sample_map(self._cells, centers[:, None] + offsets)
        return whiten_colors(cells.reshape(-1, GRID_SIDE, GRID_SIDE, 3), self._statistics)

    def _sample_map(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        positions = (positions * np.divide(get_size(values), self.size) - 0.5).astype(np.float32)
        return cv2.remap(values, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def create_sprites(scene: SceneColors) -> Sprites:
    """Return sprites on a jittered hexagonal lattice, in a random order that depends only on the frame's size."""
    random, (width, height) = np.random.RandomState(0), scene.size
    x, y = np.meshgrid(
        np.arange(-_LATTICE_PITCH / 2, width + _LATTICE_PITCH / 2, _LATTICE_PITCH),
        np.arange(0, height + _LATTICE_PITCH * 0.7, round(_LATTICE_PITCH * 0.87)),
    )
    x[1::2] += _LATTICE_PITCH / 2
    lattice = random.permutation(np.column_stack([x.ravel(), y.ravel()]))
    centers = (lattice + random.randint(-_LATTICE_JITTER, _LATTICE_JITTER + 1, lattice.shape)).astype(np.float32)
    sprites = _cover_frame(_create_rows(centers, np.zeros_like(centers), scene, random), scene)
    sprites = sprites.select_rows(~sprites.is_fading)
    return replace(sprites, opacities=np.ones_like(sprites.opacities))


def advance_sprites(sprites: Sprites, shifts: np.ndarray, scene: SceneColors, elapsed_seconds: float) -> Sprites:
    """Move each sprite by its row of `shifts`. Returns `sprites` itself if nothing has changed."""
    centers = sprites.centers + shifts
    color_changes = np.linalg.norm(scene.sample_colors(centers) - sprites.colors, axis=2)
    is_fading = sprites.is_fading | (color_changes > (_MIN_COLOR_CHANGE, _MIN_RELATIVE_CHANGE)).all(1)
    if not (shifts.any() or is_fading.any() or (sprites.opacities < 1).any()):
        return sprites
    noise_offsets = sprites.noise_offsets - shifts / NOISE_STRIDE
    sprites = _cover_frame(replace(sprites, centers=centers, is_fading=is_fading, noise_offsets=noise_offsets), scene)
    # A fast pan uncovers more than the margin in one frame, and its motion hides a sprite that appears at once.
    fade_in_step = max(elapsed_seconds / _FADE_IN_SECONDS, np.abs(np.median(shifts, 0)).max() / _MARGIN)
    steps = np.where(sprites.is_fading, -elapsed_seconds / _FADE_OUT_SECONDS, fade_in_step)
    sprites = replace(sprites, opacities=np.minimum(sprites.opacities + steps, 1).astype(np.float32))
    return sprites.select_rows(sprites.opacities > 0)


def _create_rows(
    centers: np.ndarray, noise_offsets: np.ndarray, scene: SceneColors, random: np.random.RandomState
) -> Sprites:
    opacities, seeds = np.zeros(len(centers), np.float32), random.randint(1 << 30, size=len(centers))
    return Sprites(centers, opacities, opacities > 0, noise_offsets, scene.sample_colors(centers), seeds)


def _cover_frame(sprites: Sprites, scene: SceneColors) -> Sprites:
    """Drop the sprites that have left, fade those that are nearly hidden, and add sprites under the holes."""
    centers, radius = (sprites.centers + _MARGIN) / _STRIDE, RADIUS / _STRIDE
    width, height = (-(-(side + 2 * _MARGIN) // _STRIDE) for side in scene.size)
    weights, _, uncovered = compute_visibility(
        centers, (~sprites.is_fading).astype(np.float32), radius, (width, height)
    )
    distances = np.linalg.norm(centers - centers.clip(0, (width, height)), axis=1)  # from the covered area
    is_hidden = (weights.sum((1, 2)) < _MIN_VISIBLE_FRACTION * np.pi * radius**2) & (
        weights.max((1, 2)) < _MAX_UNCOVERED / 2
    )
    kept = replace(sprites, is_fading=sprites.is_fading | is_hidden).select_rows(distances < radius)
    rows, columns = np.divmod(np.flatnonzero(uncovered > _MAX_UNCOVERED), width)
    if not len(rows):
        return kept
    holes, new_centers = np.column_stack([columns, rows]).astype(np.float32) + np.float32(0.5), []
    random = np.random.RandomState(np.random.PCG64(sprites.seeds[-1]))  # its own generator is slow to seed
    while len(holes):
        # Among the holes within reach of the first, so that few sprites cover them all.
        center = holes[np.square(holes - holes[0]).sum(1) < (1.3 * OPAQUE_RADIUS * radius) ** 2].mean(0)
        center += random.uniform(-0.4, 0.4, 2).astype(np.float32)
        new_centers.append(np.round(center * _STRIDE) - _MARGIN)
        offsets = holes - center
        is_open = compute_alpha(offsets[:, 0], offsets[:, 1], radius) < 1 - _MAX_UNCOVERED / 2
        holes = holes[1:][is_open[1:]]
    centers = random.permutation(np.array(new_centers))
    nearest = np.square(centers[:, None] - sprites.centers).sum(2).argmin(1)  # its noise then joins without a seam
    return kept.append_rows(_create_rows(centers, sprites.noise_offsets[nearest], scene, random))
