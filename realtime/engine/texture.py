"""The texture layers of one area's regions: as the network takes them, and as they are added to its output."""

from collections.abc import Mapping
from math import prod

import numpy as np

from brushcam.engine.areas import AreaPlan
from brushcam.engine.regions import Region, RegionKey, stack_mask
from brushcam.imaging.color import COLOR_STATISTICS_SIZE, compute_color_mapping, convert_moments_to_statistics
from brushcam.imaging.operations import HOST_OPERATIONS, Pixels
from brushcam.imaging.resize import scale_size
from brushcam.imaging.texture.drawing import SpriteSheet, create_sheet, place_sprites
from brushcam.imaging.texture.sprites import Sprites
from brushcam.styles.color_matching import ColorState

_MAX_ZOOM = 8  # of the atlas, which then takes 100 MB; a larger layer is enlarged afterwards
_MAX_DEVICE_PIXELS = 4096 * 2160

type Layers = Mapping[str, Pixels]  # by `StyleEmbedding.digest`, all of one size


class LayerRenderer:
    """For one area of a stream. It holds only caches, so a layer does not depend on earlier calls."""

    def __init__(self) -> None:
        self._sheets: dict[tuple, SpriteSheet] = {}
        self._sprites: Sprites | None = None
        self._layers: dict[tuple, tuple[Pixels, Pixels]] = {}  # of `_sprites`

    def draw_layers(self, area: AreaPlan, sprites: Sprites, is_still: bool) -> tuple[Layers, Layers]:
        """Return the layer of each style that shows: at the output's size or larger, and at the inference size."""
        operations, size = area.operations, max(area.size, area.box.size)
        drawn_size = min(size, scale_size(area.sprite_size, _MAX_ZOOM))
        # A device takes about 200 bytes for each pixel that it draws, and a still image would use its sheet only once.
        drawer = HOST_OPERATIONS if is_still or prod(drawn_size) > _MAX_DEVICE_PIXELS else operations
        old_sheets, old_layers = self._sheets, self._layers if sprites is self._sprites else {}
        self._sheets, self._sprites, self._layers, layers, reduced_layers = {}, sprites, {}, {}, {}
        for embedding in area.list_textured_styles():
            assert embedding.atlas
            digest, arguments = embedding.digest, (embedding.atlas, area.sprite_size, drawn_size, is_still)
            key = (*arguments, operations)
            sheet = self._sheets[key] = old_sheets.get(key) or create_sheet(*arguments, drawer.upload_array)
            if not (pair := old_layers.get((key, size, area.size))):
                placements = place_sprites(sheet, sprites, sprites.patches[digest])
                layer = operations.upload_array(drawer.draw_sprites(sheet, placements))
                pair = operations.resize_image(layer, size), operations.resize_image(layer, area.size)
            layers[digest], reduced_layers[digest] = self._layers[key, size, area.size] = pair
        return layers, reduced_layers


def mix_components(layers: Layers, region: Region, area: AreaPlan, colors: ColorState | None = None) -> Pixels | None:
    """Return the layer of one region, or None if it has none. `colors` are the scene's, if it is to match those."""
    result = None
    for embedding, fraction in region.style.components.items():
        if (layer := layers.get(embedding.digest)) is not None:
            gain: np.ndarray | float = area.texture * region.strength * fraction
            if colors:
                own_statistics = embedding.vector[-COLOR_STATISTICS_SIZE:]
                gain = gain * compute_color_mapping(own_statistics, convert_moments_to_statistics(colors.moments))[0]
            result = area.operations.add_layer(result, layer, gain)
    return result


def mix_regions(layers: Layers, area: AreaPlan, colors: Mapping[RegionKey, ColorState]) -> Pixels:
    """Return the layer of the whole area. `layers` is not empty."""
    result, masks = next(iter(layers.values())), list[np.ndarray]()
    for key, region in area.regions.items():
        layer = mix_components(layers, region, area, colors.get(key))
        layer = area.operations.add_layer(None, result, 0) if layer is None else layer
        result = area.operations.blend_by_mask(layer, result, stack_mask(masks, region.mask))
    return result
