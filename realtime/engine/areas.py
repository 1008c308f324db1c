"""Which parts of a frame are stylized, and at what size."""

from typing import NamedTuple

import numpy as np

from brushcam.core.frame import Frame, Size
from brushcam.engine.regions import FrameMasks, Region, RegionKey, list_layers, plan_regions
from brushcam.imaging.boxes import Box
from brushcam.imaging.letterbox import Letterbox
from brushcam.imaging.operations import HOST_OPERATIONS, PixelOperations
from brushcam.imaging.resize import DEFAULT_SHORT_EDGE, STREAM_SHORT_EDGE, compute_inference_size, scale_size
from brushcam.imaging.transparency import compute_visibility
from brushcam.styles.settings import RenderSettings
from brushcam.styles.style import StyleEmbedding

DEFAULT_FRAME_INTERVAL = 1 / 25
_MASK_SCALE = 1 / 4  # of the inference size

type AreaKey = Box | None  # an inset in a letterbox bar is a stream of its own; None is the active area


class AreaPlan(NamedTuple):
    box: Box
    size: Size  # its inference size
    sprite_size: Size  # its size in the sprites' pixels, which no style changes, so that a fade keeps them
    coarse_size: Size  # its inference size without a refinement network, which no style changes either
    regions: dict[RegionKey, Region]  # empty if there is nothing to stylize
    opacity: np.ndarray | float  # of the result over the source
    visibility: np.ndarray | None  # the weights of the statistics; None if no pixel is transparent
    operations: PixelOperations
    texture: float
    smoothing: float
    color_preservation: np.ndarray | float  # how much of the source's color is kept

    @property
    def has_gate(self) -> bool:
        """Also while no layer shows, so that one can fade in."""
        return any(region.style.model.manifest.spec.has_texture_layer for region in self.regions.values())

    def list_textured_styles(self) -> list[StyleEmbedding]:
        """Return the styles whose texture layers show."""
        embeddings = (embedding for region in self.regions.values() for embedding in region.style.components)
        return [embedding for embedding in embeddings if embedding.atlas and self.texture]


def compute_elapsed_seconds(frame: Frame, previous_timestamp: float | None) -> float:
    """A clock that stands still or runs backward must not freeze the output."""
    return max(0.0, float(frame.timestamp) - (previous_timestamp or 0.0)) or DEFAULT_FRAME_INTERVAL


def plan_inference_size(frame_size: Size, settings: RenderSettings) -> Size:
    return max(_list_layer_sizes(frame_size, settings))


def plan_area_sizes(letterbox: Letterbox, settings: RenderSettings) -> dict[AreaKey, tuple[Box, Size, Size]]:
    """Return each area's box, inference size and `AreaPlan.sprite_size`."""
    frame_size = letterbox.frame_size
    sizes = plan_inference_size(frame_size, settings), compute_inference_size(frame_size, settings.short_edge)
    scale, sprite_scale = (min(size) / min(frame_size) for size in sizes)
    boxes: dict[AreaKey, Box] = {None: letterbox.active_area} | {inset: inset for inset in letterbox.insets}
    return {key: (box, scale_size(box.size, scale), scale_size(box.size, sprite_scale)) for key, box in boxes.items()}


def plan_areas(
    letterbox: Letterbox, alpha: np.ndarray | None, settings: RenderSettings, masks: FrameMasks
) -> dict[AreaKey, AreaPlan]:
    layers = list_layers(settings)
    layer_sizes = _list_layer_sizes(letterbox.frame_size, settings)
    layer_scales = [min(size) / min(max(layer_sizes)) for size in layer_sizes]
    models = [layer.style.model for layer in layers]
    is_on_host = any(model.operations is HOST_OPERATIONS for model in models)
    operations = HOST_OPERATIONS if is_on_host else models[0].operations
    coarse_edge = DEFAULT_SHORT_EDGE if settings.is_still else STREAM_SHORT_EDGE
    coarse_size, areas = _limit_size(letterbox.frame_size, settings, coarse_edge), {}
    for key, (box, size, sprite_size) in plan_area_sizes(letterbox, settings).items():
        mask_size = scale_size(size, _MASK_SCALE)
        area_masks = masks.crop_to_box(box, letterbox.frame_size) if letterbox.has_bars else masks
        regions, opacity = plan_regions(layers, layer_scales, area_masks, mask_size, settings)
        visibility = None if alpha is None else compute_visibility(alpha[box.slices], mask_size)
        is_visible = visibility is None or visibility.any()
        regions = regions if is_visible else {}
        areas[key] = AreaPlan(
            box,
            size,
            sprite_size,
            scale_size(box.size, min(coarse_size) / min(letterbox.frame_size)),
            regions,
            opacity,
            visibility,
            operations,
            settings.texture,
            settings.temporal_smoothing,
            _plan_color_preservation(settings, area_masks.person_matte),
        )
    return areas


def _plan_color_preservation(settings: RenderSettings, person_matte: np.ndarray | None) -> np.ndarray | float:
    amount = float(settings.preserve_color)
    if person_matte is None or settings.person_color <= amount:
        return amount
    return person_matte * np.float32((settings.person_color - amount) / 255) + np.float32(amount)


def _list_layer_sizes(frame_size: Size, settings: RenderSettings) -> list[Size]:
    specs = (layer.style.model.manifest.spec for layer in list_layers(settings))
    edges = (spec.default_short_edge if settings.is_still else spec.stream_short_edge for spec in specs)
    return [_limit_size(frame_size, settings, edge) for edge in edges]


def _limit_size(frame_size: Size, settings: RenderSettings, default_edge: int) -> Size:
    limit = min(default_edge, settings.max_short_edge or default_edge)
    return compute_inference_size(frame_size, settings.short_edge, limit)
