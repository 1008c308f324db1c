"""Drawing sprites as a texture layer."""

from collections.abc import Callable
from itertools import product
from math import ceil
from typing import Any, NamedTuple

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.interpolation import quantize_weights
from brushcam.imaging.kernels import (
    LEVEL_COUNT,
    UNIT_FACTOR,
    compile_kernel,
    load_levels,
    mix_levels,
    run_in_bands,
    store_levels,
)
from brushcam.imaging.texture.atlas import Atlas, get_patch_centers
from brushcam.imaging.texture.constants import ATLAS_SIDE, NEUTRAL_LEVEL
from brushcam.imaging.texture.sprites import RADIUS, Sprites, compute_alpha, find_visible_bounds
from brushcam.imaging.vectors import prefetch_line

_MARGIN = 4  # pixels around the atlas, since a disc's square reaches past its patch
_PREFETCH_ROWS = 5
_TAIL_LIMITS = np.array([UNIT_FACTOR, 0], np.uint8).repeat(LEVEL_COUNT)  # for the lanes beyond a row's end
_STRIP_HEIGHT = 48  # rows of the layer that stay in the cache
_FILTER_BITS = 6


class SpriteSheet(NamedTuple):
    """An atlas at one zoom, shifted once by each fraction of a pixel, so that a sprite is always equally sharp."""

    size: Size  # of the layer
    sprite_size: Size  # the same, in the sprites' pixels
    phase_count: int  # along each axis
    details: Any  # uint8 RGB images, one for each phase; on a device if `upload_array` put them there
    alphas: Any  # likewise, a disc's opacity, up to `UNIT_FACTOR`


class Placements(NamedTuple):
    """Integers for each sprite that shows, from the bottom one up. Pairs are (x, y) in the layer."""

    starts: np.ndarray  # of the visible part
    stops: np.ndarray
    corners: np.ndarray  # of the disc's square
    shifts: np.ndarray  # from the layer to the atlas
    phases: np.ndarray
    opacities: np.ndarray  # up to `UNIT_FACTOR`


def create_sheet(
    atlas: Atlas, sprite_size: Size, size: Size, is_still: bool, upload_array: Callable[[np.ndarray], Any]
) -> SpriteSheet:
    """With `is_still`, sprites are placed at whole pixels."""
    zoom = max(size) / max(sprite_size)
    phase_count = 1 if is_still or zoom >= 2.9 else 4 if zoom < 1.4 else 2
    detail = atlas.extract_detail(ceil(ATLAS_SIDE * zoom))
    detail = cv2.copyMakeBorder(detail, _MARGIN, _MARGIN, _MARGIN, _MARGIN, cv2.BORDER_REFLECT)
    side = 2 * ceil(RADIUS * zoom + 1)
    details, alphas = (np.empty((phase_count**2, *shape, 3), np.uint8) for shape in (detail.shape[:2], (side, side)))
    fractions = np.arange(phase_count, dtype=np.float32)[:, None] / phase_count
    distances, offsets = np.arange(-3, 3) + fractions, np.arange(side, dtype=np.float32) + 0.5 - side / 2 - fractions
    kernels = np.sinc(distances) * np.sinc(distances / 3)  # Lanczos
    kernels = quantize_weights(kernels / kernels.sum(1, keepdims=True), 1 << _FILTER_BITS)
    for phase, (y, x) in enumerate(product(range(phase_count), repeat=2)):
        if y:
            _filter_levels(details[phase].ravel(), details[x].ravel(), detail.strides[0], kernels[y])
        elif x:
            _filter_levels(details[phase].ravel(), detail.ravel(), 3, kernels[x])
        else:
            details[phase] = detail
        alpha = compute_alpha(offsets[x], offsets[y, :, None], RADIUS * zoom)
        cv2.cvtColor(cv2.convertScaleAbs(alpha, alpha=UNIT_FACTOR), cv2.COLOR_GRAY2RGB, alphas[phase])
    return SpriteSheet(size, sprite_size, phase_count, upload_array(details), upload_array(alphas))


def place_sprites(sheet: SpriteSheet, sprites: Sprites, patches: np.ndarray) -> Placements:
    zooms, side, phase_count = np.divide(sheet.size, sheet.sprite_size), sheet.alphas.shape[1], sheet.phase_count
    positions = np.round(sprites.centers * zooms * phase_count).astype(int)
    corners, phases = np.divmod(positions - side // 2 * phase_count, phase_count)
    atlas_zoom = (sheet.details.shape[1] - 2 * _MARGIN) / ATLAS_SIDE
    origins = np.round(get_patch_centers(patches) * atlas_zoom) - side // 2 + _MARGIN
    bounds = find_visible_bounds(sprites, sheet.sprite_size) * zooms
    starts, stops = bounds.round().clip(corners, corners + side - 1).clip(0, sheet.size)  # vectors read ahead
    columns = starts, stops, corners, origins - corners, phases @ (1, phase_count), UNIT_FACTOR * sprites.opacities
    rows = np.flatnonzero((starts < stops).all(1))[::-1]
    return Placements(*(column[rows].astype(np.int64) for column in columns))


def draw_sprites(sheet: SpriteSheet, placements: Placements) -> np.ndarray:
    layer = np.empty((sheet.size[1], sheet.size[0], 3), np.uint8)
    run_in_bands(_draw_rows, layer, sheet.details, sheet.alphas, np.column_stack(placements))
    return layer


def add_layer(total: np.ndarray | None, layer: np.ndarray, gain: np.ndarray | float) -> np.ndarray:
    """Return the layer `total`, if there is one, plus `layer` times a scalar or a 3x3 color matrix."""
    if isinstance(gain, np.ndarray):
        layer, gain = cv2.transform(layer, np.column_stack([gain, NEUTRAL_LEVEL * (1 - gain.sum(1))])), 1
    if total is not None:
        return cv2.addWeighted(layer, gain, total, 1, -gain * NEUTRAL_LEVEL)
    return layer if gain == 1 else cv2.convertScaleAbs(layer, None, gain, (1 - gain) * NEUTRAL_LEVEL)


@compile_kernel
def _filter_levels(result: np.ndarray, levels: np.ndarray, step: int, kernel: np.ndarray) -> None:
    """Apply six taps that are `step` apart, except at the ends. OpenCV's filters take several times as long."""
    for index in range(3 * step):
        result[index], result[-1 - index] = levels[index], levels[-1 - index]
    last = len(levels) - 6 * step - LEVEL_COUNT
    for block in range(0, last + LEVEL_COUNT, LEVEL_COUNT):
        start = min(block, last)
        sums = load_levels(levels, start) * kernel[0] + 2 ** (_FILTER_BITS - 1)
        for tap in range(1, 6):
            sums = sums + load_levels(levels, start + tap * step) * kernel[tap]
        store_levels(result, start + 3 * step, sums >> _FILTER_BITS)


@compile_kernel
def _draw_rows(
    top: int, bottom: int, layer: np.ndarray, details: np.ndarray, alphas: np.ndarray, placements: np.ndarray
) -> None:
    (_, atlas_height, atlas_width, _), side, width = details.shape, alphas.shape[1], layer.shape[1]
    levels = layer.reshape(len(layer), -1)
    strip = np.empty((_STRIP_HEIGHT, 3 * width + LEVEL_COUNT), np.uint8)
    for start in range(top, bottom, _STRIP_HEIGHT):
        stop = min(start + _STRIP_HEIGHT, bottom)
        strip.fill(NEUTRAL_LEVEL)
        for row in range(len(placements)):
            x0, y0, x1, y1, corner_x, corner_y, shift_x, shift_y, phase, opacity = placements[row]
            for y in range(max(y0, start), min(y1, stop)):
                target = (y - start) * strip.shape[1]
                patch = 3 * ((phase * atlas_height + y + shift_y) * atlas_width + shift_x)
                disc = 3 * ((phase * side + y - corner_y) * alphas.shape[2] - corner_x)
                for x in range(3 * x0, 3 * x1, 64):  # or else most of the time is spent waiting for memory
                    prefetch_line(details, patch + x + _PREFETCH_ROWS * 3 * atlas_width)
                for x in range(3 * x0, 3 * x1, LEVEL_COUNT):
                    alpha = load_levels(alphas, disc + x)
                    if x + LEVEL_COUNT > 3 * x1:
                        alpha = np.minimum(alpha, load_levels(_TAIL_LIMITS, x + LEVEL_COUNT - 3 * x1))
                    if opacity < UNIT_FACTOR:
                        alpha = mix_levels(alpha * 0, alpha, opacity)
                    mixed = mix_levels(load_levels(strip, target + x), load_levels(details, patch + x), alpha)
                    store_levels(strip, target + x, mixed)
        for y in range(start, stop):
            for x in range(3 * width):
                levels[y, x] = strip[y - start, x]
