"""The texture layers of one area's regions: as the network takes them, and as they are added to its output."""

from collections.abc import Mapping

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.engine.areas import AreaPlan
from brushcam.engine.regions import Region, RegionKey, stack_mask
from brushcam.imaging.boxes import blend_by_mask
from brushcam.imaging.color import COLOR_STATISTICS_SIZE, compute_color_mapping, convert_moments_to_statistics
from brushcam.imaging.resize import resize_image
from brushcam.imaging.texture.constants import NEUTRAL_LEVEL
from brushcam.imaging.texture.drawing import LayerCanvas
from brushcam.imaging.texture.sprites import Sprites
from brushcam.styles.color_matching import ColorState

type Layers = Mapping[str, np.ndarray]  # by `StyleEmbedding.digest`, all of one size


class LayerRenderer:
    """For one area of a stream. It holds only caches, so a layer does not depend on earlier calls."""

    def __init__(self) -> None:
        self._canvases: dict[tuple[str, Size, Size], LayerCanvas] = {}

    def draw_layers(self, area: AreaPlan, sprites: Sprites) -> Layers:
        """Return the layer of each style that shows, at the larger of the output's size and the inference size."""
        size, canvases = max(area.size, area.box.size), {}
        for embedding in area.list_textured_styles():
            assert embedding.atlas
            key = embedding.digest, area.sprite_size, size
            canvases[key] = self._canvases.get(key) or LayerCanvas(embedding.atlas, area.sprite_size, size)
        self._canvases = canvases
        return {
            digest: canvas.draw_layer(sprites, sprites.patches[digest]) for (digest, *_), canvas in canvases.items()
        }


def mix_components(
    layers: Layers, region: Region, amount: float, colors: ColorState | None = None
) -> np.ndarray | None:
    """Return the layer of one region, or None if it has none. `colors` are the scene's, if it is to match those."""
    result = None
    for embedding, fraction in region.style.components.items():
        if (layer := layers.get(embedding.digest)) is not None:
            weight = amount * region.strength * fraction
            if colors:
                own_statistics = embedding.vector[-COLOR_STATISTICS_SIZE:]
                matrix, _ = compute_color_mapping(own_statistics, convert_moments_to_statistics(colors.moments))
                layer = cv2.transform(layer, np.column_stack([matrix, NEUTRAL_LEVEL * (1 - matrix.sum(1))]))
            if result is not None:
                result = cv2.addWeighted(layer, weight, result, 1, -weight * NEUTRAL_LEVEL)
            else:
                result = (
                    layer if weight == 1 else cv2.convertScaleAbs(layer, None, weight, (1 - weight) * NEUTRAL_LEVEL)
                )
    return result


def mix_regions(layers: Layers, area: AreaPlan, colors: Mapping[RegionKey, ColorState]) -> np.ndarray:
    """Return the layer of the whole area. `layers` is not empty."""
    result, masks = next(iter(layers.values())), list[np.ndarray]()
    for key, region in area.regions.items():
        layer = mix_components(layers, region, area.texture, colors.get(key))
        layer = np.full_like(result, NEUTRAL_LEVEL) if layer is None else layer
        result = blend_by_mask(layer, result, stack_mask(masks, region.mask))
    return result


def reduce_layers(layers: Layers, size: Size) -> Layers:
    return {digest: resize_image(layer, size) for digest, layer in layers.items()}
