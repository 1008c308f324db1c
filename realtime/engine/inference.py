"""Running the models on an image: every region with its own running statistics."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from brushcam.core.frame import Size
from brushcam.engine.areas import AreaPlan
from brushcam.engine.regions import Region, RegionKey, stack_mask
from brushcam.engine.skipping import BOX_MARGIN, can_crop
from brushcam.engine.temporal import TemporalPlan
from brushcam.engine.texture import Layers, mix_components
from brushcam.imaging.boxes import Box, crop_map, find_bounding_box, intersect_boxes
from brushcam.imaging.detail import GATE_STRIDE, compute_gate_box, compute_gate_size
from brushcam.imaging.operations import HOST_OPERATIONS, PixelOperations, Pixels, Weight
from brushcam.imaging.resize import get_size, resize_image, scale_size
from brushcam.models.protocol import NoiseSource, PreparedStyle, StepInputs
from brushcam.styles.color_matching import ColorState, match_colors
from brushcam.styles.style import Style

_MIN_VISIBILITY = np.float32(1e-4)  # the ratios of the masks also select the styles, so they must survive
_MAX_PREPARED_STYLES = 8

type Group = dict[RegionKey, Region]  # the regions that share a step


@dataclass(frozen=True, eq=False)
class InferenceState:
    statistics: dict[tuple[RegionKey, ...], ArrayLike] = field(default_factory=dict)  # for each group
    colors: dict[RegionKey, ColorState] = field(default_factory=dict)
    # Those of the last whole frame alone.
    measured_statistics: dict[tuple[RegionKey, ...], np.ndarray] = field(default_factory=dict)

    def measure_drift(self) -> float:
        """Return how far the statistics have yet to move, relative to their size."""
        pairs = ((np.asarray(self.statistics[keys]), values) for keys, values in self.measured_statistics.items())
        return max((float(np.abs(new - old).sum() / (np.abs(new).sum() or 1)) for old, new in pairs), default=0)


class Scene(NamedTuple):
    """What the models are given, with the exposure normalized."""

    image: Pixels  # at the inference size
    host_image: np.ndarray  # the same, or a preview of it
    noise: NoiseSource
    layers: Layers  # at the inference size


class RegionRenderer:
    """Holds only a cache of prepared styles, so the output does not depend on earlier calls."""

    def __init__(self) -> None:
        self._prepare_cached = lru_cache(_MAX_PREPARED_STYLES)(_prepare_styles)

    def render_regions(
        self, scene: Scene, area: AreaPlan, plan: TemporalPlan, state: InferenceState
    ) -> tuple[tuple[Pixels, ...], InferenceState]:
        """Return the blend of the regions' base images, and of their gates if the area has one; and the next state.

        What no step covers is the scene's image.
        """
        next_state, operations, update = InferenceState(), area.operations, plan.partial_update
        results = [scene.image] + [np.zeros((*compute_gate_size(area.size)[::-1], 3), np.uint8)] * area.has_gate
        is_measuring = not update or update.is_whole
        base_masks: list[np.ndarray] = []
        gate_masks: list[np.ndarray] = []  # only of regions with a layer, since the others already dilute the layer
        for group in _group_regions(area.regions):
            model, keys = next(iter(group.values())).style.model, tuple(group)
            masks = [region.mask for region in group.values() if region.mask is not None]
            mask = reduce(np.add, masks) if masks else None
            inputs = self._create_inputs(scene, area, group, plan, state, next_state)
            weights = stack_mask(base_masks, mask)
            gate_weights = 0 if inputs.layer is None else stack_mask(gate_masks, mask)
            boxes = [Box.from_size(area.size)] if is_measuring or not update else update.boxes
            is_croppable = operations is HOST_OPERATIONS and inputs.image is scene.image and can_crop(model, area.size)
            if mask is not None and is_croppable:
                boxes = _fit_boxes(boxes, mask, area.size)
            for inner_box in boxes:
                box = inner_box.add_margin(BOX_MARGIN, area.size, model.manifest.spec.stride)
                is_whole = box.size == area.size
                outputs = model.run_step(cropped := inputs if is_whole else _crop_inputs(inputs, box))
                next_state.statistics[keys] = outputs.statistics
                if is_croppable and is_measuring:
                    next_state.measured_statistics[keys] = _recover_statistics(inputs, outputs.statistics)
                base = operations.upload_array(outputs.image)
                base = operations.restore_size(base, cropped.image, scene.image if is_whole else cropped.image)
                if results[0] is scene.image and inner_box.size != area.size:
                    results[0] = scene.image.copy()
                results[0] = _paste_image(base, results[0], box, inner_box, weights, operations)
                if inputs.layer is not None and outputs.gate is not None:
                    gate_box, inner_gate_box = map(compute_gate_box, (box, inner_box))
                    gate = operations.resize_image(operations.upload_array(outputs.gate), gate_box.size)
                    results[1] = _paste_image(gate, results[1], gate_box, inner_gate_box, gate_weights, operations)
        if update:  # the parts that are skipped would not follow a change of the statistics
            next_state = replace(state, measured_statistics=state.measured_statistics | next_state.measured_statistics)
        return tuple(results), next_state

    def _create_inputs(
        self,
        scene: Scene,
        area: AreaPlan,
        group: Group,
        plan: TemporalPlan,
        state: InferenceState,
        next_state: InferenceState,
    ) -> StepInputs:
        """Adds the group's colors to `next_state`."""
        first, keys, update_rate = next(iter(group.values())), tuple(group), plan.update_rate
        model, noise = first.style.model, scene.noise.scale_offset(first.scale)
        masks = [_weight_mask(region.mask, area.visibility) for region in group.values()]
        if first.match_color:
            vectors, image = [], resize_image(scene.host_image, scale_size(get_size(scene.host_image), first.scale))
            for (key, region), mask in zip(group.items(), masks, strict=True):
                vector, next_state.colors[key] = match_colors(
                    region.style, image, mask, noise, state.colors.get(key), update_rate
                )
                vectors.append(model.manifest.interpolate_style(vector, region.strength))
            style = model.prepare_style(np.stack(vectors))
        else:
            style = self._prepare_cached(tuple((region.style, region.strength) for region in group.values()))
        statistics = _find_statistics(state, keys) if update_rate < 1 else None
        if plan.partial_update and not plan.partial_update.is_whole:
            update_rate = 0.0
        image = area.operations.resize_image(scene.image, scale_size(area.size, first.scale))
        layer = mix_components(scene.layers, first, area)
        layer = None if layer is None else area.operations.resize_image(layer, get_size(image))
        return StepInputs(image, style, noise, masks, statistics, update_rate, first.strength, first.match_color, layer)


def _paste_image(
    image: Pixels, background: Pixels, box: Box, inner_box: Box, weights: Weight, operations: PixelOperations
) -> Pixels:
    """Paste the `inner_box` of an `image` that covers `box`. A map of `weights` is stretched over `background`.

    Unless `inner_box` is all of `background`, that is modified.
    """
    size = get_size(background)
    if inner_box.size == size:
        return operations.blend_by_mask(image, background, weights)
    weights = crop_map(weights, inner_box, size) if isinstance(weights, np.ndarray) else weights
    image = image[inner_box.shift_origin(box).slices]
    background[inner_box.slices] = operations.blend_by_mask(image, background[inner_box.slices], weights)
    return background


def _recover_statistics(inputs: StepInputs, statistics: ArrayLike) -> np.ndarray:
    """Return the image's own statistics, from the running ones before and after its step."""
    if inputs.statistics is None or not inputs.update_rate:
        return np.asarray(statistics)
    previous = np.asarray(inputs.statistics)
    return previous + (np.asarray(statistics) - previous) / inputs.update_rate


def _fit_boxes(boxes: list[Box], mask: np.ndarray, size: Size) -> list[Box]:
    """Return the parts of `boxes` that are needed to stylize where `mask` is not 0."""
    # A mask is interpolated, so it reaches into the samples beside its own.
    support = cv2.dilate((mask > 0).view(np.uint8), np.ones((3, 3), np.uint8))
    bounds = find_bounding_box(support, size, alignment=GATE_STRIDE)
    return [part for box in boxes if bounds and (part := intersect_boxes(box, bounds))]


def _crop_inputs(inputs: StepInputs, box: Box) -> StepInputs:
    size = get_size(inputs.image)
    masks = [None if mask is None else crop_map(mask, box, size) for mask in inputs.region_masks]
    image = np.ascontiguousarray(inputs.image[box.slices])
    layer = None if inputs.layer is None else np.ascontiguousarray(inputs.layer[box.slices])
    return replace(inputs, image=image, layer=layer, noise=inputs.noise.crop_field(box), region_masks=masks)


def _weight_mask(mask: np.ndarray | None, visibility: np.ndarray | None) -> np.ndarray | None:
    if visibility is None:
        return mask
    weights = np.maximum(visibility, _MIN_VISIBILITY)
    return weights if mask is None else weights * cv2.resize(mask, get_size(weights))


def _group_regions(regions: Mapping[RegionKey, Region]) -> list[Group]:
    groups: dict[Hashable, Group] = defaultdict(dict)
    for key, region in regions.items():
        groups[region.style.model_id if region.style.model.manifest.spec.joins_regions else key][key] = region
    return list(groups.values())


def _prepare_styles(styles: tuple[tuple[Style, float], ...]) -> PreparedStyle:
    """`styles` are pairs of a style and its strength."""
    model = styles[0][0].model
    vectors = [model.manifest.interpolate_style(style.vector, strength) for style, strength in styles]
    return model.prepare_style(np.stack(vectors))


def _find_statistics(state: InferenceState, keys: tuple[RegionKey, ...]) -> ArrayLike | None:
    """Return the previous frame's statistics, if it had all of these regions. Only regrouping waits for a GPU."""
    if keys in state.statistics:
        return state.statistics[keys]
    rows = {
        key: row
        for step_keys, statistics in state.statistics.items()
        for key, row in zip(step_keys, np.asarray(statistics), strict=True)
    }
    return np.stack([rows[key] for key in keys]) if rows.keys() >= set(keys) else None
