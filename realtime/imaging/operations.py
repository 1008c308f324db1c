"""`PixelOperations`: the frame path's work on whole images, which runs where the network does."""

from typing import Any, Protocol

import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.blending import blend_by_mask
from brushcam.imaging.color_preservation import preserve_colors
from brushcam.imaging.detail import GatedLayer, add_texture, restore_size
from brushcam.imaging.exposure import Exposure, normalize_exposure, restore_exposure
from brushcam.imaging.reduction import resize_rgb
from brushcam.imaging.texture.drawing import Placements, SpriteSheet, add_layer, draw_sprites
from brushcam.imaging.warp import blend_warped

type Pixels = Any  # HxWx3 uint8 that is never modified: a NumPy array, or a device's array, which `np.asarray` copies
type Weight = np.ndarray | float  # in 0..1; a float32 map is stretched over the image


class PixelOperations(Protocol):
    """Each takes images from the host too. The host function of the same name documents it."""

    def upload_array(self, array: Pixels, /) -> Pixels:
        """For an array that several operations read."""

    def resize_image(self, image: Pixels, size: Size, /) -> Pixels: ...
    def normalize_exposure(self, image: Pixels, exposure: Exposure, /) -> Pixels: ...
    def blend_by_mask(self, foreground: Pixels, background: Pixels, weight: Weight, /) -> Pixels: ...
    def blend_warped(self, previous: Pixels, current: Pixels, flow: np.ndarray, retention: np.ndarray, /) -> Pixels: ...
    def restore_exposure(self, image: Pixels, exposure: Exposure, /) -> Pixels: ...
    def restore_size(
        self, stylized: Pixels, reduced: Pixels, source: Pixels, texture: GatedLayer | None = None, /
    ) -> Pixels: ...
    def draw_sprites(self, sheet: SpriteSheet, placements: Placements, /) -> Pixels: ...
    def add_layer(self, total: Pixels | None, layer: Pixels, gain: np.ndarray | float, /) -> Pixels: ...
    def add_texture(self, image: Pixels, texture: GatedLayer, is_excess: bool, /) -> Pixels: ...
    def preserve_colors(self, stylized: Pixels, source: Pixels, weights: np.ndarray, /) -> Pixels: ...


class _HostOperations:
    upload_array = staticmethod(np.ascontiguousarray)
    resize_image = staticmethod(resize_rgb)
    normalize_exposure = staticmethod(normalize_exposure)
    blend_by_mask = staticmethod(blend_by_mask)
    blend_warped = staticmethod(blend_warped)
    restore_exposure = staticmethod(restore_exposure)
    restore_size = staticmethod(restore_size)
    draw_sprites = staticmethod(draw_sprites)
    add_layer = staticmethod(add_layer)
    add_texture = staticmethod(add_texture)
    preserve_colors = staticmethod(preserve_colors)


HOST_OPERATIONS: PixelOperations = _HostOperations()
