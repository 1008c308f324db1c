"""Loading the kernels before a live stream starts, whose first frames would otherwise freeze."""

from functools import cache

import numpy as np

from brushcam.imaging.blending import blend_images
from brushcam.imaging.detail import GatedLayer, add_texture, restore_size
from brushcam.imaging.flow import measure_motion
from brushcam.imaging.reduction import resize_rgb
from brushcam.imaging.scene import draw_scene
from brushcam.imaging.texture.atlas import Atlas
from brushcam.imaging.texture.drawing import create_sheet, draw_sprites, place_sprites
from brushcam.imaging.texture.motion import interpolate_flow, track_points
from brushcam.imaging.texture.placement import SceneColors, advance_sprites, create_sprites
from brushcam.imaging.texture.sprites import SpriteNoise

_SIDE = 64


@cache
def load_kernels() -> None:
    """Call each kernel of the host's frame path once, on a small image."""
    size = _SIDE, _SIDE
    image, reduced = draw_scene(0, size), resize_rgb(draw_scene(0, size), (_SIDE // 2,) * 2)
    scene, atlas, gray = SceneColors(image, size), Atlas(image), image[..., 0].copy()
    sprites = create_sprites(scene)
    track_points(gray, gray, sprites.centers)
    measure_motion(image, image, interpolate_flow(sprites.centers, sprites.centers / _SIDE, size))
    sprites = advance_sprites(sprites, sprites.centers / _SIDE, scene, 0.04)
    SpriteNoise(sprites).sample_field(*size)
    patches = atlas.choose_patches(np.full(len(sprites.seeds), -1), scene.sample_cells(sprites.centers), sprites.seeds)
    sheet = create_sheet(atlas, size, size, False, np.asarray)
    layer = draw_sprites(sheet, place_sprites(sheet, sprites, patches))
    texture = GatedLayer(reduced, layer, 1)
    restore_size(reduced, reduced, blend_images(image, add_texture(image, texture), gray / np.float32(255)), texture)
