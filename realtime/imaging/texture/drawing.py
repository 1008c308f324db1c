"""Drawing sprites as a texture layer, and adding a layer to the network's base image."""

from functools import cache, partial
from math import ceil

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.resize import get_size, resize_image, scale_size
from brushcam.imaging.texture.atlas import Atlas, get_patch_centers
from brushcam.imaging.texture.constants import ATLAS_SIDE, NEUTRAL_LEVEL
from brushcam.imaging.texture.sprites import RADIUS, Sprites, compute_alpha, find_visible_bounds

GATE_UNIT = 168  # the level of a gate of 1, in the uint8 image that holds it
_MAX_ZOOM = 8  # of the atlas, which then takes 100 MB; a larger layer is enlarged afterwards
_MARGIN = 4  # pixels around the atlas, since a disc's square reaches past its patch


class LayerCanvas:
    """Draws one atlas at one size. It keeps its last layer, and draws again only where a sprite has changed.

    The atlas is shifted once by each fraction of a pixel, so a sprite is a plain slice and is always equally sharp.
    """

    def __init__(self, atlas: Atlas, sprite_size: Size, size: Size) -> None:
        self._output_size = size
        size = min(size, scale_size(sprite_size, _MAX_ZOOM))
        zoom = max(size) / max(sprite_size)
        self._zooms, self._atlas_zoom = np.divide(size, sprite_size), ceil(ATLAS_SIDE * zoom) / ATLAS_SIDE
        self._phase_count = 4 if zoom < 1.4 else 2 if zoom < 3.5 else 1
        self._sprite_size = sprite_size
        self._side = 2 * ceil(RADIUS * zoom + 1)
        detail = atlas.extract_detail(ceil(ATLAS_SIDE * zoom))
        padded = cv2.copyMakeBorder(detail, _MARGIN, _MARGIN, _MARGIN, _MARGIN, cv2.BORDER_REFLECT)
        self._get_detail = cache(partial(_shift_image, padded, self._phase_count))
        self._get_alphas = cache(partial(_create_alphas, self._side, RADIUS * zoom, self._phase_count))
        self._drawn_rows: set[tuple[int, ...]] = set()
        self._layer = np.full((size[1], size[0], 3), NEUTRAL_LEVEL, np.uint8)

    def draw_layer(self, sprites: Sprites, patches: np.ndarray) -> np.ndarray:
        """Return uint8 that is never modified. It does not depend on earlier calls."""
        placements = self._compute_placements(sprites, patches)
        rows = set(map(tuple, placements.tolist()))
        if not len(changed := np.array(list(rows ^ self._drawn_rows))):
            return resize_image(self._layer, self._output_size)
        layer, start, stop = self._layer.copy(), changed[:, :2].min(0), changed[:, 2:4].max(0)
        layer[start[1] : stop[1], start[0] : stop[0]] = NEUTRAL_LEVEL
        placements[:, :4] = placements[:, :4].clip(np.tile(start, 2), np.tile(stop, 2))
        placements = placements[(placements[:, :2] < placements[:, 2:4]).all(1)]
        for x0, y0, x1, y1, left, top, phase_x, phase_y, shift_x, shift_y, opacity in placements[::-1].tolist():
            window = np.s_[y0 - top : y1 - top, x0 - left : x1 - left]
            alpha, complement = self._get_alphas(phase_x, phase_y)
            alpha, complement = alpha[window], complement[window]
            if opacity < 255:
                complement = 255 - (alpha := cv2.convertScaleAbs(alpha, alpha=opacity / 255))
            patch = self._get_detail(phase_x, phase_y)[y0 + shift_y : y1 + shift_y, x0 + shift_x : x1 + shift_x]
            target = layer[y0:y1, x0:x1]
            # Half of the time of cv2.blendLinear.
            cv2.multiply(target, complement, target, 1 / 255)
            cv2.add(target, cv2.multiply(patch, alpha, None, 1 / 255), target)
        self._layer, self._drawn_rows = layer, rows
        return resize_image(layer, self._output_size)

    def _compute_placements(self, sprites: Sprites, patches: np.ndarray) -> np.ndarray:
        """Return an integer row for each sprite that shows.

        Its pairs of (x, y) are the start and the stop of its visible part, its corner, its phase, and the shift from
        the layer to the atlas. The opacity follows, in 0..255.
        """
        positions = np.round(sprites.centers * self._zooms * self._phase_count).astype(int)
        corners, phases = np.divmod(positions - self._side // 2 * self._phase_count, self._phase_count)
        origins = np.round(get_patch_centers(patches) * self._atlas_zoom) - self._side // 2 + _MARGIN
        bounds = find_visible_bounds(sprites, self._sprite_size) * self._zooms
        starts, stops = bounds.round().clip(corners, corners + self._side).clip(0, get_size(self._layer))
        placements = np.column_stack([starts, stops, corners, phases, origins - corners, 255 * sprites.opacities])
        return placements[(starts < stops).all(1)].astype(int)


def _shift_image(image: np.ndarray, phase_count: int, phase_x: int, phase_y: int) -> np.ndarray:
    if not (phase_x or phase_y):
        return image
    distances = np.arange(-3, 3) + np.array([[phase_x], [phase_y]]) / phase_count
    kernels = np.sinc(distances) * np.sinc(distances / 3)  # Lanczos
    return cv2.sepFilter2D(image, -1, *(kernels / kernels.sum(1, keepdims=True)).astype(np.float32))


def _create_alphas(side: int, radius: float, phase_count: int, *phases: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = (np.arange(side, dtype=np.float32) + (0.5 - side / 2 - phase / phase_count) for phase in phases)
    alpha = cv2.cvtColor(cv2.convertScaleAbs(compute_alpha(x, y[:, None], radius), alpha=255), cv2.COLOR_GRAY2RGB)
    return alpha, 255 - alpha


def compute_gate_size(size: Size) -> Size:
    return ceil(size[0] / 4), ceil(size[1] / 4)


def convert_gate(gate: np.ndarray) -> np.ndarray:
    """Return the network's float32 gate as an image, which is warped and blended like any other."""
    return cv2.cvtColor(cv2.convertScaleAbs(gate, alpha=GATE_UNIT), cv2.COLOR_GRAY2RGB)


def add_texture(
    image: np.ndarray, gate: np.ndarray, layer: np.ndarray, gain: np.ndarray | float, min_gate: float, is_excess: bool
) -> np.ndarray:
    """Return `image` + `gain` * max(`gate`, `min_gate`) * `layer`. `gate` and a map `gain` are stretched to fit.

    With `is_excess`, subtract only what `min_gate` adds to that.
    """
    levels = np.minimum(cv2.extractChannel(gate, 0), 254, dtype=np.float32)
    weights = np.maximum(levels, min_gate * GATE_UNIT) - (levels if is_excess else 0)
    weights *= cv2.resize(gain, get_size(weights)) if isinstance(gain, np.ndarray) else gain
    # As signed bytes, which OpenCV multiplies and adds several times faster than mixed types.
    factors = cv2.cvtColor(cv2.resize(cv2.convertScaleAbs(weights, alpha=0.5), get_size(image)), cv2.COLOR_GRAY2RGB)
    scale = (-2 if is_excess else 2) / GATE_UNIT
    detail = cv2.multiply((layer ^ NEUTRAL_LEVEL).view(np.int8), factors.view(np.int8), factors.view(np.int8), scale)
    result = cv2.add((image ^ 128).view(np.int8), detail, detail).view(np.uint8)
    result ^= 128
    return result
