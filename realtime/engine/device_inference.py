"""Running the models on an image that is on their device."""

from functools import lru_cache
from typing import Any

import numpy as np

from brushcam.backends.cuda.arrays import Array
from brushcam.backends.device_graphs import DeviceGraphs, create_size_array
from brushcam.backends.step_arrays import compute_padding, compute_region_weights, sample_region_weights
from brushcam.core.frame import Size
from brushcam.engine.areas import AreaPlan
from brushcam.engine.device_temporal import FULL_RATE, DeviceTemporalPlan
from brushcam.engine.inference import (
    MAX_PREPARED_STYLES,
    MIN_COVERAGE,
    InferenceState,
    find_statistics,
    group_regions,
    stack_style_vectors,
    weight_mask,
)
from brushcam.engine.regions import Region, RegionKey
from brushcam.imaging.noise import NOISE_STRIDE, NOISE_TILE_MARGIN, get_noise_tile
from brushcam.imaging.resize import get_size, scale_size
from brushcam.models.spec import ModelSpec
from brushcam.styles.color_matching import match_moments


class DeviceRenderer:
    """As `RegionRenderer`. It holds only caches of arrays on the device."""

    def __init__(self) -> None:
        self._get_style = lru_cache(MAX_PREPARED_STYLES)(
            lambda graphs, styles: graphs.upload_array(stack_style_vectors(styles))
        )
        self._get_constants = lru_cache(8)(_upload_constants)

    def submit_regions(
        self, graphs: DeviceGraphs, image: Array, area: AreaPlan, plan: DeviceTemporalPlan, state: InferenceState
    ) -> tuple[Array, InferenceState]:
        """Return the blend of the regions, which may be padded at the bottom and the right; and the next state."""
        groups, next_state = group_regions(area.regions), InferenceState()
        result: Any = None
        coverage: Any = MIN_COVERAGE
        for group in groups:
            step_input = graphs.resize_image(image, scale_size(area.size, next(iter(group.values())).scale))
            stylized = self._submit_step(graphs, step_input, group, area.visibility, plan, state, next_state)
            if len(groups) > 1 or step_input is not image:
                stylized = graphs.restore_size(graphs.crop_image(stylized, get_size(step_input)), step_input, image)
            if len(groups) > 1:
                mask = np.sum([region.mask for region in group.values() if region.mask is not None], 0)
                coverage = coverage + mask
                stylized = stylized if result is None else graphs.blend_images(stylized, result, mask / coverage)
            result = stylized
        return result, next_state

    def _submit_step(
        self,
        graphs: DeviceGraphs,
        image: Array,
        group: dict[RegionKey, Region],
        visibility: np.ndarray | None,
        plan: DeviceTemporalPlan,
        state: InferenceState,
        next_state: InferenceState,
    ) -> Array:
        """Adds the group's statistics and colors to `next_state`."""
        first, keys, size = next(iter(group.values())), tuple(group), get_size(image)
        model: Any = first.style.model
        masks = [weight_mask(region.mask, visibility) for region in group.values()]
        if first.match_color:  # the style vector depends on the moments, so this waits for them
            vectors, rate = [], float(np.asarray(plan.update_rate))
            for (key, region), mask in zip(group.items(), masks, strict=True):
                (moments,) = graphs.run_graph("compute_color_moments", image, sample_region_weights(mask, size))
                vector, next_state.colors[key] = match_moments(
                    region.style, np.asarray(moments).astype(float), state.colors.get(key), rate
                )
                vectors.append(model.manifest.interpolate_style(vector, region.strength))
            style = np.stack(vectors)
        else:
            style = self._get_style(graphs, tuple((region.style, region.strength) for region in group.values()))
        tile, weights, row_indices, column_indices = self._get_constants(graphs, model.manifest.spec, size)
        field_size = weights.shape[2], weights.shape[1]
        if any(mask is not None for mask in masks):
            weights = np.stack([compute_region_weights(mask, size, field_size) for mask in masks])
        if (column_indices.shape[0], row_indices.shape[0]) != size:
            (image,) = graphs.run_graph("pad_image", image, row_indices, column_indices)
        scale = np.array(first.scale, np.float32)
        (noise_field,) = graphs.run_graph(
            "sample_noise", tile, create_size_array(field_size), plan.noise_offset, plan.noise_gain, scale
        )
        statistics, update_rate = find_statistics(state, keys) if plan.state else None, plan.update_rate
        if statistics is None:
            statistics = np.zeros((len(keys), 2, model.manifest.spec.statistics_size), np.float32)
            update_rate = FULL_RATE
        stylized, next_state.statistics[keys] = model.device_graphs.run_step(
            image, style, noise_field, weights, statistics, update_rate
        )
        return stylized


def _upload_constants(graphs: DeviceGraphs, spec: ModelSpec, size: Size) -> list[Array]:
    """Return the noise tile, the weights of an unmasked region, and the row and column indices that pad an image."""
    tile = np.pad(get_noise_tile().transpose(2, 0, 1), [(0, 0), *[(NOISE_TILE_MARGIN,) * 2] * 2], "wrap")[None]
    sides = zip(size[::-1], compute_padding(size[::-1], spec.stride, spec.min_side), strict=True)
    indices = [np.pad(np.arange(side, dtype=np.int64), (0, padding), "symmetric") for side, padding in sides]
    weights = np.ones((1, *(len(side_indices) // NOISE_STRIDE for side_indices in indices)), np.float32)
    return [graphs.upload_array(array) for array in (np.ascontiguousarray(tile), weights, *indices)]
