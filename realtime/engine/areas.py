"""Which parts of a frame are stylized, and at what size. The host path and the device path both start here."""

from typing import NamedTuple

import numpy as np

from brushcam.core.frame import Frame, Size
from brushcam.engine.regions import FrameMasks, Region, RegionKey, list_layers, plan_regions
from brushcam.imaging.boxes import Box
from brushcam.imaging.letterbox import Letterbox, render_bars
from brushcam.imaging.resize import compute_inference_size, scale_size
from brushcam.imaging.transparency import compute_visibility
from brushcam.styles.settings import RenderSettings

DEFAULT_FRAME_INTERVAL = 1 / 25
_MASK_SCALE = 1 / 4  # of the inference size

type AreaKey = Box | None  # an inset in a letterbox bar is a stream of its own; None is the active area


class AreaPlan(NamedTuple):
    box: Box
    size: Size  # its inference size
    regions: dict[RegionKey, Region]
    opacity: np.ndarray | float  # of the result over the source
    visibility: np.ndarray | None  # the weights of the statistics; None if no pixel is transparent


def compute_elapsed_seconds(frame: Frame, previous_timestamp: float | None) -> float:
    """A clock that stands still or runs backward must not freeze the output."""
    return max(0.0, float(frame.timestamp) - (previous_timestamp or 0.0)) or DEFAULT_FRAME_INTERVAL


def get_transparency(frame: Frame) -> np.ndarray | None:
    """Return the alpha channel, or None if no pixel is transparent."""
    return None if frame.alpha is None or frame.alpha.all() else np.ascontiguousarray(frame.alpha)


def plan_areas(
    letterbox: Letterbox, alpha: np.ndarray | None, settings: RenderSettings, masks: FrameMasks
) -> tuple[Size, dict[AreaKey, AreaPlan]]:
    """Return the inference size of the whole frame, and the areas that have something to stylize."""
    frame_size = letterbox.frame_shape[1], letterbox.frame_shape[0]
    layers = list_layers(settings)
    default_limits = [layer.style.model.manifest.spec.default_short_edge for layer in layers]
    layer_sizes = [compute_inference_size(frame_size, settings.short_edge, limit) for limit in default_limits]
    inference_size = max(layer_sizes)
    layer_scales = [min(size) / min(inference_size) for size in layer_sizes]
    boxes: dict[AreaKey, Box] = {None: letterbox.active_area} | {inset: inset for inset in letterbox.insets}
    areas = {}
    for key, box in boxes.items():
        size = scale_size(box.size, min(inference_size) / min(frame_size))
        mask_size = scale_size(size, _MASK_SCALE)
        area_masks = masks.crop_to_box(box, frame_size) if letterbox.has_bars else masks
        regions, opacity = plan_regions(layers, layer_scales, area_masks, mask_size, settings)
        visibility = None if alpha is None else compute_visibility(alpha[box.slices], mask_size)
        if regions and (visibility is None or visibility.any()):
            areas[key] = AreaPlan(box, size, regions, opacity, visibility)
    return inference_size, areas


def assemble_areas(source: np.ndarray, letterbox: Letterbox, images: dict[Box, np.ndarray]) -> np.ndarray:
    """Return the whole frame. An area that is not in `images` shows `source`."""
    if not images:
        return source.copy()
    if not letterbox.has_bars:
        return images[letterbox.active_area]
    image = render_bars(source, letterbox)
    for box in (letterbox.active_area, *letterbox.insets):
        image[box.slices] = images[box] if box in images else source[box.slices]
    return image
