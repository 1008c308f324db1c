"""Running the models on an image: every region with its own running statistics."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from brushcam.core.frame import Size
from brushcam.engine.regions import Region, RegionKey
from brushcam.engine.scheduling import BOX_MARGIN, can_crop
from brushcam.engine.temporal import TemporalPlan
from brushcam.imaging.boxes import Box, blend_by_mask, crop_map, find_bounding_box, intersect_boxes
from brushcam.imaging.noise import NoiseTransform
from brushcam.imaging.resize import get_size, resize_image, restore_size, scale_size
from brushcam.models.protocol import PreparedStyle, StepInputs
from brushcam.styles.color_matching import ColorState, match_colors
from brushcam.styles.style import Style

MIN_COVERAGE = np.float32(1e-6)
_MIN_VISIBILITY = np.float32(1e-4)  # the ratios of the masks also select the styles, so they must survive
MAX_PREPARED_STYLES = 8


@dataclass(frozen=True, eq=False)
class InferenceState:
    statistics: dict[tuple[RegionKey, ...], ArrayLike] = field(default_factory=dict)  # for the regions of each step
    colors: dict[RegionKey, ColorState] = field(default_factory=dict)


class PendingPatch(NamedTuple):
    """The output of one step, which may still be running."""

    box: Box
    get_image: Callable[[], np.ndarray]
    step_input: np.ndarray


class PendingLayer(NamedTuple):
    """The regions that share a step, and the parts of the image that were stylized for them."""

    mask: np.ndarray | None
    patches: list[PendingPatch]


class RegionRenderer:
    """Holds only a cache of prepared styles, so the output does not depend on earlier calls."""

    def __init__(self) -> None:
        self._prepare_cached = lru_cache(MAX_PREPARED_STYLES)(_prepare_styles)

    def submit_regions(
        self,
        image: np.ndarray,
        regions: Mapping[RegionKey, Region],
        plan: TemporalPlan,
        state: InferenceState,
        visibility: np.ndarray | None = None,
    ) -> tuple[list[PendingLayer], InferenceState]:
        """`visibility` is each pixel's weight in the statistics: float32 in 0..1 at any size, or None if all are 1."""
        layers, next_state, size = [], InferenceState(), get_size(image)
        for group in group_regions(regions):
            first, keys = next(iter(group.values())), tuple(group)
            model, noise = first.style.model, plan.noise_transform.scale_offset(first.scale)
            region_masks = [region.mask for region in group.values() if region.mask is not None]
            layer = PendingLayer(reduce(np.add, region_masks) if region_masks else None, [])
            layers.append(layer)
            boxes = [Box.from_size(size)] if plan.boxes is None else plan.boxes
            if layer.mask is not None and first.scale == 1 and can_crop(model, size):
                boxes = _fit_boxes(boxes, layer.mask, size, model.manifest.spec.stride)
            if not boxes:
                continue
            masks = [weight_mask(region.mask, visibility) for region in group.values()]
            scaled = resize_image(image, scale_size(size, first.scale))
            if first.match_color:
                vectors = []
                for (key, region), mask in zip(group.items(), masks, strict=True):
                    vector, next_state.colors[key] = match_colors(
                        region.style, scaled, mask, noise, state.colors.get(key), plan.update_rate
                    )
                    vectors.append(model.manifest.interpolate_style(vector, region.strength))
                style = model.prepare_style(np.stack(vectors))
            else:
                style = self._prepare_cached(tuple((region.style, region.strength) for region in group.values()))
            statistics = find_statistics(state, keys) if plan.update_rate < 1 else None
            inputs = StepInputs(
                scaled, style, noise, masks, statistics, plan.update_rate, first.strength, first.match_color
            )
            for box in boxes:
                cropped = inputs if box.size == size else _crop_inputs(inputs, noise, box)
                outputs = model.run_step(cropped)
                next_state.statistics[keys] = outputs.statistics
                layer.patches.append(PendingPatch(box, outputs.get_image, cropped.image))
        return layers, next_state if plan.boxes is None else state


def composite_layers(layers: list[PendingLayer], image: np.ndarray) -> np.ndarray:
    """Wait for the layers of `image`, and return their blend at its size. What no patch covers is `image`."""
    result, size = image, get_size(image)
    coverage: np.ndarray | np.float32 = MIN_COVERAGE
    for layer in layers:
        coverage = coverage if layer.mask is None else coverage + layer.mask
        for box, get_image, step_input in layer.patches:
            stylized = restore_size(get_image(), step_input, image[box.slices])
            if layer is not layers[0] and layer.mask is not None:
                stylized = blend_by_mask(stylized, result[box.slices], crop_map(layer.mask / coverage, box, size))
            if box.size == size:
                result = np.ascontiguousarray(stylized)
            else:
                result = image.copy() if result is image else result
                result[box.slices] = stylized
    return result


def _fit_boxes(boxes: list[Box], mask: np.ndarray, size: Size, stride: int) -> list[Box]:
    """Return the parts of `boxes` that are needed to stylize where `mask` is not 0."""
    # A mask is interpolated, so it reaches into the samples beside its own.
    support = cv2.dilate((mask > 0).view(np.uint8), np.ones((3, 3), np.uint8))
    bounds = find_bounding_box(support, size, BOX_MARGIN, stride)
    return [part for box in boxes if bounds and (part := intersect_boxes(box, bounds))]


def _crop_inputs(inputs: StepInputs, noise: NoiseTransform, box: Box) -> StepInputs:
    size = get_size(inputs.image)
    masks = [None if mask is None else crop_map(mask, box, size) for mask in inputs.region_masks]
    image = np.ascontiguousarray(inputs.image[box.slices])
    return replace(inputs, image=image, noise=noise.crop_field(box, size), region_masks=masks)


def weight_mask(mask: np.ndarray | None, visibility: np.ndarray | None) -> np.ndarray | None:
    if visibility is None:
        return mask
    weights = np.maximum(visibility, _MIN_VISIBILITY)
    return weights if mask is None else weights * cv2.resize(mask, get_size(weights))


def group_regions(regions: Mapping[RegionKey, Region]) -> list[dict[RegionKey, Region]]:
    """Return the regions of each step."""
    groups: dict[Hashable, dict[RegionKey, Region]] = defaultdict(dict)
    for key, region in regions.items():
        groups[region.style.model_id if region.style.model.manifest.spec.joins_regions else key][key] = region
    return list(groups.values())


def stack_style_vectors(styles: tuple[tuple[Style, float], ...]) -> np.ndarray:
    """`styles` are pairs of a style and its strength."""
    return np.stack([style.model.manifest.interpolate_style(style.vector, strength) for style, strength in styles])


def _prepare_styles(styles: tuple[tuple[Style, float], ...]) -> PreparedStyle:
    return styles[0][0].model.prepare_style(stack_style_vectors(styles))


def find_statistics(state: InferenceState, keys: tuple[RegionKey, ...]) -> ArrayLike | None:
    """Return the previous frame's statistics, if it had all of these regions. Only regrouping waits for a GPU."""
    if keys in state.statistics:
        return state.statistics[keys]
    rows = {
        key: row
        for step_keys, statistics in state.statistics.items()
        for key, row in zip(step_keys, np.asarray(statistics), strict=True)
    }
    return np.stack([rows[key] for key in keys]) if rows.keys() >= set(keys) else None
